"""Streams the elements of an XML file in constant memory."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from xml.parsers import expat

from v2x_sim.errors import InputError
from v2x_sim.formats.file_io import open_bytes, translate_read_errors
from v2x_sim.formats.limits import MAX_LINE_BYTES, MAX_XML_DEPTH, check_count

BLOCK_BYTES = 1 << 15  # small enough for one block's elements to fit in the CPU cache
_MAX_TEXT_LENGTH = 1000
_FORMAT_HINT = "check that it is SUMO or GPX output"
Element = tuple[int, str, dict[str, str]]
"""The line number, the tag and the attributes."""
TEXT = "#text"  # not a valid attribute name


def iter_elements(path: Path, include_text: bool = False) -> Iterator[Element]:
    """Yield the start tags in document order. There is at least one.

    With `include_text`, the attribute TEXT collects the text up to the next start tag. It is
    complete once that tag has been yielded.
    """
    return chain.from_iterable(_iter_element_blocks(path, include_text))


def _iter_element_blocks(path: Path, include_text: bool) -> Iterator[list[Element]]:
    elements: list[Element] = []
    previous_elements: list[Element] = []
    end_tags: list[str] = []
    parser = expat.ParserCreate()

    def append_element(tag: str, attributes: dict[str, str]) -> None:
        elements.append((parser.CurrentLineNumber, tag, attributes))

    def append_text(text: str) -> None:
        attributes = (elements or previous_elements)[-1][2]
        attributes[TEXT] = (attributes.get(TEXT, "") + text)[:_MAX_TEXT_LENGTH]

    def reject_doctype(*_: object) -> None:
        raise InputError(
            f"{path}, line {parser.CurrentLineNumber}: a DOCTYPE can define entities that expand "
            "without bound, and SUMO writes none; delete it"
        )

    parser.StartElementHandler = append_element
    parser.EndElementHandler = end_tags.append
    parser.StartDoctypeDeclHandler = reject_doctype
    if include_text:
        parser.CharacterDataHandler = append_text
    depth = 0
    with translate_read_errors(path, "XML"), open_bytes(path) as stream:
        while True:
            block = stream.read(BLOCK_BYTES)
            try:
                parser.Parse(block, not block)
            except expat.ExpatError as error:
                raise InputError(
                    f"{path}, line {error.lineno}: {expat.ErrorString(error.code)}; "
                    "the XML is corrupt or truncated, so write it again"
                ) from None
            depth += len(elements) - len(end_tags)
            check_count(path, depth, MAX_XML_DEPTH, "nested elements", _FORMAT_HINT)
            unparsed_bytes = stream.tell() - parser.CurrentByteIndex
            check_count(path, unparsed_bytes, MAX_LINE_BYTES, "bytes in one tag", _FORMAT_HINT)
            yield elements
            previous_elements, elements = elements or previous_elements, []
            end_tags.clear()
            if not block:
                return
