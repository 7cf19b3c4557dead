"""Finds the header and the first data row of a table, below any titles and rows of units."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise, takewhile, zip_longest
from typing import NamedTuple

from v2x_sim.errors import InputError
from v2x_sim.formats.tables.value_parsing import is_number, is_numeric, is_text

Row = tuple[int, list[str]]
"""A 1-based line number, and the fields of that line."""

MAX_HEAD_ROWS = 200
_MAX_HEAD_FIELDS = 60_000

_COMMENT_PREFIX = re.compile(r"\s*(#(?!N/A|DIV/0|VALUE!|NUM!|REF!|NAME\?|NULL!)|%|//|```)\s*")
_UNDERLINE_CHARACTERS = "-–—=:+ "
_UNIT = re.compile(
    rf"[\[(]?([{_UNDERLINE_CHARACTERS}]*"
    r"|[mnuµμ]?s|sec|min|h|[ck]?m|ft|deg|°|rad|m/s|km/h|mph|db[a-z]?|m?w|%)[\])]?",
    re.IGNORECASE,
)


class TableLayout(NamedTuple):
    """The result of header detection."""

    names: tuple[str, ...]
    """The header of each column, or an empty string where it has none."""
    first_data_line: int
    """Rows with a lower line number are not data."""


def read_head(rows: Iterable[Row]) -> list[Row]:
    """Consume enough rows to detect the layout, and return the non-empty ones, stripped."""
    head: list[Row] = []
    field_count = 0
    for line_number, fields in rows:
        field_count += len(fields) + 1
        if "".join(fields).strip():
            head.append((line_number, [field.strip() for field in fields]))
        if len(head) == MAX_HEAD_ROWS or field_count > _MAX_HEAD_FIELDS:
            break
    return head


def is_comment(fields: list[str]) -> bool:
    """Return whether a row starts with a comment marker. Excel's error values are not comments."""
    return bool(_COMMENT_PREFIX.match(fields[0]))


def detect_layout(head: list[Row], location_prefix: str, has_header: bool | None) -> TableLayout:
    """Detect the header. Data start at the first row with numbers in most numeric columns.

    Args:
        head: The result of `read_head`.
        location_prefix: Precedes a line number in error messages, such as "a.csv, line".
        has_header: The option `header`, or None to detect it.
    """
    rows = [row for row in head if not is_comment(row[1])] or head
    numeric_indices_by_row = [
        {index for index, field in enumerate(fields) if is_numeric(field)} for _, fields in rows
    ]
    counts = Counter(chain.from_iterable(numeric_indices_by_row))
    max_count = max(counts.values(), default=0)
    numeric_columns = {index for index, count in counts.items() if 2 * count > max_count}

    def is_majority(column_count: int) -> bool:
        return 2 * column_count > len(numeric_columns)

    is_data = [is_majority(len(indices & numeric_columns)) for indices in numeric_indices_by_row]
    start_index = is_data.index(True) if any(is_data) else 0
    line_number, fields = rows[start_index]
    header_candidates = [
        row for row in rows[:start_index] if is_majority(len(_get_names(row[1], numeric_columns)))
    ]
    if has_header is not False and header_candidates:
        return _select_header(header_candidates, rows, numeric_columns)

    # With no header to mark the start, a sparse row of numbers is data and not a title.
    while (
        start_index
        and numeric_indices_by_row[start_index - 1]
        and not any(map(is_text, rows[start_index - 1][1]))
    ):
        start_index -= 1
    column_count = _count_columns([fields for _, fields in rows[start_index:]])
    headerless_layout = TableLayout(("",) * column_count, rows[start_index][0])
    if has_header is False:
        return headerless_layout
    previous_fields = next((row[1] for row in reversed(head) if row[0] < line_number), None)
    if previous_fields and is_comment(previous_fields):
        names = _parse_comment_header(previous_fields, column_count)
        if len(names) == column_count and any(map(is_text, names)):
            return headerless_layout._replace(names=names)
    later_rows = [row[1] for row in rows if row[0] > line_number]
    location = f"{location_prefix} {line_number}"
    if has_header or _is_numeric_header(fields, later_rows, numeric_columns, location):
        return TableLayout(_trim_fields(fields), line_number + 1)
    if previous_fields and not is_comment(previous_fields):
        names = _trim_fields(previous_fields)
        if len(names) == column_count > 1:  # a header that mixes text and numbers
            return TableLayout(names, line_number)
    return headerless_layout


def _get_names(fields: list[str], columns: set[int]) -> list[str]:
    """Return the fields in `columns` that are neither numeric nor missing."""
    return [fields[index] for index in columns if index < len(fields) and is_text(fields[index])]


def _parse_comment_header(fields: list[str], column_count: int) -> tuple[str, ...]:
    """Parse a header in a comment, as `numpy.savetxt` writes it."""
    names = [_COMMENT_PREFIX.sub("", fields[0], count=1), *fields[1:]]
    return _trim_fields(names[1:] if not names[0] and len(names) > column_count else names)


def _select_header(
    candidates: list[Row], rows: list[Row], numeric_columns: set[int]
) -> TableLayout:
    """Select the last candidate with valid names. Later rows of text are units or invalid data."""

    def has_valid_names(fields: list[str]) -> bool:
        names = _get_names(fields, numeric_columns)
        are_unique = len(set(names)) == len(names)
        return are_unique and all(name[0].isalpha() for name in names) and not _is_unit_row(fields)

    valid_candidates = [row for row in candidates if has_valid_names(row[1])]
    line_number, names = valid_candidates[-1] if valid_candidates else candidates[0]
    next_rows = [row for row in rows if row[0] > line_number][:2]
    for unit_line_number, fields in takewhile(lambda row: _is_unit_row(row[1]), next_rows):
        units = [field.strip(f"[](){_UNDERLINE_CHARACTERS}") for field in fields]
        pairs = zip_longest(names, units, fillvalue="")
        names = [f"{name} ({unit})" if name and unit else name for name, unit in pairs]
        line_number = unit_line_number
    return TableLayout(_trim_fields(names), line_number + 1)


def _is_unit_row(fields: list[str]) -> bool:
    """Dashes are accepted as units: they mean dimensionless, or underline the header."""
    return all(map(_UNIT.fullmatch, fields))


def _is_numeric_header(
    fields: list[str], later_rows: list[list[str]], numeric_columns: set[int], location: str
) -> bool:
    """Return whether a first row such as `0,1,2` or `time,-30,0,30` is a header.

    Raises InputError if the row could be either a header or data.
    """
    texts = [field for field in fields if is_number(field)]
    if len(texts) < 2 or not all(re.fullmatch(r"-?\d{1,9}([.,]\d+)?", text) for text in texts):
        return False
    values = [float(text.replace(",", ".")) for text in texts]
    increments = {round(upper - lower, 6) for lower, upper in pairwise(sorted(values))}
    is_consecutive = increments == {1} and not {"0", "1"}.isdisjoint(texts) and min(values) >= 0
    is_evenly_spaced = len(increments) == 1 and min(increments) > 0
    is_monotonic = min(increments) > 0 and values in (sorted(values), sorted(values, reverse=True))
    other_fields = [
        field
        for index, field in enumerate(fields)
        if index in numeric_columns and not is_number(field)
    ]
    if any(map(is_text, other_fields)):
        return is_consecutive or is_monotonic
    are_integers = all(text.lstrip("-").isdigit() for text in texts)
    precedes_decimals = are_integers and any(
        re.search(r"\d[.,]\d*[1-9]", field) for field in chain.from_iterable(later_rows)
    )
    if is_consecutive and (other_fields or (precedes_decimals and len(values) > 2)):
        return True
    may_be_angles = is_evenly_spaced and values[0] == -values[-1]
    may_be_ids = are_integers and (
        (is_evenly_spaced and precedes_decimals)
        or (len(values) > 3 and (is_evenly_spaced or precedes_decimals))
    )
    if is_consecutive or (is_monotonic and len(values) > 2 and (may_be_angles or may_be_ids)):
        raise InputError(
            f"{location}: {', '.join(texts[:4])} could be column names or data; "
            "set header = true or header = false"
        )
    return False


def _trim_fields(fields: list[str]) -> tuple[str, ...]:
    """Drop trailing empty fields, and collapse the whitespace within the others."""
    last_index = max((index for index, field in enumerate(fields) if field.strip()), default=0)
    return tuple(" ".join(field.split()) for field in fields[: last_index + 1])


def _count_columns(rows: list[list[str]]) -> int:
    """Return the most common field count, excluding fields that a trailing delimiter adds."""
    modal_count = Counter(map(len, rows)).most_common(1)[0][0]
    return min(modal_count, max(len(_trim_fields(fields)) for fields in rows))
