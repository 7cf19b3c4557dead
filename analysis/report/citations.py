"""Finds the entries of sources.bib that a docstring cites, as in "Garivier and Cappé 2011"."""

import re
import unicodedata
from functools import cache
from importlib.resources import files

from v2x_sim.analysis import formatting


@cache
def load_bibliography() -> dict[str, str]:
    """Return the BibTeX entries of sources.bib, by citation key."""
    text = files(__package__).joinpath("sources.bib").read_text(encoding="utf-8")
    matches = re.finditer(r"^@\w+\{(\w+),.*?^\}", text, re.MULTILINE | re.DOTALL)
    return {match[1]: match[0] for match in matches}


def find_citations(docstring: str) -> list[str]:
    """Return the keys of the works that `docstring` cites, in order of appearance."""
    text = " ".join(_strip_accents(docstring).split())
    offsets = {
        key: text.find(phrase) for phrase, key in _get_citation_phrases().items() if phrase in text
    }
    return sorted(offsets, key=offsets.__getitem__)


@cache
def _get_citation_phrases() -> dict[str, str]:
    """Map author-year phrases to keys. An ambiguous "et al." refers to the earlier entry."""
    phrases: dict[str, str] = {}
    for key, entry in load_bibliography().items():
        fields = dict(re.findall(r"^ *(\w+) = \{(.*)\},$", entry, re.MULTILINE))
        surnames = [
            _strip_accents(name.partition(",")[0]) for name in fields["author"].split(" and ")
        ]
        phrases[f"{formatting.format_list(surnames, len(surnames))} {fields['year']}"] = key
        if len(surnames) > 2:
            phrases.setdefault(f"{surnames[0]} et al. {fields['year']}", key)
    return phrases


def _strip_accents(text: str) -> str:
    """Remove Unicode and TeX accents."""
    return re.sub(r"[\u0300-\u036f{}]|\\\W", "", unicodedata.normalize("NFD", text))
