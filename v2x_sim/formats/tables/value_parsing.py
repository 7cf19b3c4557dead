"""Parses the text of one table field as a number, a list, a timestamp or a missing value."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime

MISSING_TOKENS = frozenset(
    {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "–", "—"}
)

_ASCII_TRANSLATION = str.maketrans("−–\u00a0\u202f’", "--  '")
_PLAIN_NUMBER = {
    mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)
    for mark in ".,"
}
# A lone 1,234 or 1.234 is never parsed as thousands: an error would be a factor of 1000.
_GROUPED_NUMBER = {
    mark: re.compile(
        rf"[-+]?[1-9]\d?\d?(([ ']\d{{3}})+([{mark}]\d+)?|([{separator}]\d{{3}})+[{mark}]\d+)",
        re.ASCII,
    )
    for mark, separator in (".,", ",.")
}
_AMBIGUOUS_THOUSANDS = re.compile(r"[-+]?[1-9]\d?\d?,\d{3}")
_CLOCK_TIME = re.compile(r"(?:(\d{1,5}):)??(?:(\d{1,5}):)?(\d\d?):(\d\d(?:[.,]\d+)?)", re.ASCII)
_DOTTED_CLOCK_TIME = re.compile(r"([01]?\d|2[0-3])[.-]([0-5]\d)[.-]([0-5]\d(?:[.,]\d+)?)", re.ASCII)
# A date with the year first is unambiguous, whatever separates its fields.
_YEAR_FIRST_DATETIME = re.compile(
    r"(\d{4})[-./_]?(\d\d)[-./_]?(\d\d)(?:[-_T]|(?<=-\d\d-\d\d) )"
    r"(\d\d)[-.:_]?(\d\d)[-.:_]?(\d\d)(?:[.,](\d+)|[-:_](\d{3}|\d{6}))?(Z|[-+]\d\d:?\d\d)?",
    re.ASCII,
)

LIST_WRAPPERS = r"""np\.\w+\(|^(array|tensor)\(|,\s*dtype=[\w.]+|['"()]"""
"""Matches the text that Python's `repr` adds around a list or its items."""
_BRACKETED = re.compile(r"(array\(|tensor\()?[\[({].*[\])}]", re.DOTALL)


def is_missing(field: str) -> bool:
    """Return whether the field is empty or a token such as `NaN` or `n/a`."""
    return field.strip().lower() in MISSING_TOKENS


def parse_number(field: str, decimal: str) -> float | None:
    """Parse with the `decimal` mark. Returns NaN for a missing value, and None for other text."""
    text = field.translate(_ASCII_TRANSLATION).strip()
    if _PLAIN_NUMBER[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    if _GROUPED_NUMBER[decimal].fullmatch(text):
        return float(re.sub(rf"[^-\d{decimal}]", "", text).replace(",", "."))
    if text.endswith("%") and _PLAIN_NUMBER[decimal].fullmatch(digits := text[:-1].strip()):
        return float(digits.replace(",", ".")) / 100
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return math.inf
    return math.nan if is_missing(text) else None


def is_number(field: str) -> bool:
    """Return whether the field is a number with either decimal mark."""
    return not is_missing(field) and any(parse_number(field, mark) is not None for mark in ".,")


def is_list(field: str) -> bool:
    """Return whether the field holds two or more numbers in brackets, such as `[0.1, 0.5]`."""
    if not _BRACKETED.fullmatch(field.strip()):
        return False
    items = re.findall(r"[^\s,;\[\]{}]+", re.sub(LIST_WRAPPERS, "", field.strip()))
    return len(items) > 1 and all(
        item == "..." or parse_number(item, ".") is not None for item in items
    )


def is_numeric(field: str) -> bool:
    """Return whether the field is a number or a list of numbers."""
    return is_number(field) or is_list(field)


def is_text(field: str) -> bool:
    """Return whether the field is neither missing nor numeric."""
    return not is_missing(field) and not is_numeric(field)


def detect_decimal_mark(fields: Iterable[str]) -> str:
    """Return "," if some field can be parsed only with a decimal comma, and otherwise "."."""
    for field in fields:
        if "," in field and not _AMBIGUOUS_THOUSANDS.fullmatch(
            field.translate(_ASCII_TRANSLATION).strip()
        ):
            requires_comma = (
                parse_number(field, ".") is None and parse_number(field, ",") is not None
            )
            if requires_comma:
                return ","
    return "."


def parse_timestamp_s(field: str) -> float | None:
    """Parse `[[days:]hours:]minutes:seconds` to seconds, or a year-first date to Unix time.

    Returns None for any other text. A date with no time zone is in UTC.
    """
    if re.fullmatch(r"\d+:\d+", field):  # 10:05 could be hours:minutes or minutes:seconds
        return None
    if match := _DOTTED_CLOCK_TIME.fullmatch(field):
        field = ":".join(match.groups())
    elif match := _YEAR_FIRST_DATETIME.fullmatch(field):
        field = match.expand(r"\1-\2-\3T\4:\5:\6.\7\g<8>0\9")
    if match := _CLOCK_TIME.fullmatch(field):
        days, hours, minutes, seconds = (
            float(group.replace(",", ".")) for group in match.groups("0")
        )
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    try:
        timestamp = datetime.fromisoformat(field)
    except ValueError:
        return None
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()
