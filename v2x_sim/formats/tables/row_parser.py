"""Converts rows of text to tables, skipping comments, empty rows and footers."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_SKIPPED_ROWS, check_count, check_shape
from v2x_sim.formats.options import TableOptions
from v2x_sim.formats.tables.header_detection import Row, detect_layout, is_comment, read_head
from v2x_sim.formats.tables.table import SourceTable, make_text_columns
from v2x_sim.formats.tables.value_parsing import detect_decimal_mark, is_missing, is_numeric

_SUMMARY_LABEL = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average|avg|median|std(ev)?|(min|max)(imum)?)\s*:?", re.I
)
_SPLIT_LIST = re.compile(r"^\[[-+.\deE]+\n([-+.\deE]+\n)*[-+.\deE]+\]$", re.MULTILINE)


class RowParser:
    """Detects a file's layout from its first rows, and then parses its chunks in order.

    Args:
        head: The result of `read_head`.
        source: The file and sheet, for messages.
        row_noun: "line" or "row", for messages.
        options: Overrides of the detected header and decimal mark.
    """

    def __init__(self, head: list[Row], source: str, row_noun: str, options: TableOptions) -> None:
        check_shape(source, 1, max((len(fields) for _, fields in head), default=0))
        if not any(is_numeric(field) for _, fields in head for field in fields):
            raise InputError(
                f"{source} has no rows of numbers; write one number without a unit in each field, "
                'or set delimiter = "…" if the fields were not separated'
            )
        self._location_prefix = f"{source}, {row_noun}"
        for line_number, fields in head:
            if _SPLIT_LIST.search("\n".join(fields)) and not is_comment(fields):
                raise InputError(
                    f"{self._location_prefix} {line_number}: the delimiter splits a list of "
                    "numbers; put each list in double quotation marks"
                )
        names, first_data_line = detect_layout(head, self._location_prefix, options.header)
        data_rows = [fields for line_number, fields in head if line_number >= first_data_line]
        preamble = [fields for line_number, fields in head if line_number < first_data_line]
        header_row_count = 1 if any(names) else 0
        notes = []
        if sum(not is_comment(fields) for fields in preamble) > header_row_count:
            notes.append(f"Titles before {row_noun} {first_data_line} were skipped.")
        decimal = options.decimal or detect_decimal_mark(chain.from_iterable(data_rows))
        self.column_count = len(names)
        self._template = SourceTable(
            source, names, [], np.arange(0), row_noun, decimal, tuple(notes)
        )
        self._first_data_line = first_data_line
        self._skipped_row_count = 0
        self._footer_line: int | None = None

    def parse_rows(self, rows: Iterable[Row]) -> SourceTable:
        """Build a table from `rows`. Raises InputError if data follow a footer."""
        line_numbers = []
        row_major_fields: list[str | None] = []
        for line_number, fields in rows:
            if line_number < self._first_data_line or _is_blank_or_comment(fields):
                self._skipped_row_count += 1
            elif self.column_count > 1 and _is_footer(fields):
                self._skipped_row_count += 1
                self._footer_line = self._footer_line or line_number
            else:
                self._validate_row(line_number, fields)
                line_numbers.append(line_number)
                row_major_fields += [field or None for field in fields[: self.column_count]]
        template = self._template
        check_count(
            template.source, self._skipped_row_count, MAX_SKIPPED_ROWS, "unused rows", "delete them"
        )
        notes = template.notes
        if self._footer_line:
            notes += (f"The footer from {template.row_noun} {self._footer_line} was skipped.",)
        return replace(
            template,
            columns=make_text_columns(row_major_fields, self.column_count),
            line_numbers=np.array(line_numbers, np.int64),
            notes=notes,
        )

    def parse_columns(self, columns: list[Any], first_line_number: int) -> SourceTable | None:
        """Fast path for Arrow columns. Returns None if some row may need to be skipped."""
        if self._footer_line or first_line_number < self._first_data_line or columns[0].null_count:
            return None
        line_numbers = first_line_number + np.arange(len(columns[0]))
        table = replace(self._template, columns=columns, line_numbers=line_numbers)
        for text in table.get_distinct_values(0)[0]:
            if not text[:1].isdigit() and (_is_blank_or_comment([text]) or _is_footer([text])):
                return None
        return table

    def _validate_row(self, line_number: int, fields: list[str]) -> None:
        if self._footer_line:
            raise InputError(
                f"{self._location_prefix} {self._footer_line}: a remark or a total interrupts the "
                "data; delete it, or start it with #. To divide the data into passes, add a column "
                "named pass"
            )
        if len(fields) < self.column_count or "".join(fields[self.column_count :]).strip():
            raise InputError(
                f"{self._location_prefix} {line_number}: {len(fields)} fields where the table has "
                f"{self.column_count} columns; give every row the same number, with an empty field "
                "for a missing value, or set delimiter"
            )


def transpose_rows(
    rows: Iterable[Row], source: str, row_noun: str, options: TableOptions
) -> SourceTable:
    """Parse a file in which each row holds one table column, starting with its header if any."""
    columns: list[list[str]] = []
    for line_number, fields in rows:
        if _is_blank_or_comment(fields):
            continue
        columns.append(fields)
        check_shape(source, len(fields), len(columns))
        if len(fields) != len(columns[0]):
            raise InputError(
                f"{source}, {row_noun} {line_number}: {len(fields)} fields where the first row has "
                f"{len(columns[0])}; with transpose = true, give every row the same number, "
                "and start titles with #"
            )
    transposed_rows = list(enumerate(map(list, zip(*columns, strict=True)), 1))
    parser = RowParser(read_head(transposed_rows), f"{source} (transposed)", "row", options)
    return parser.parse_rows(transposed_rows)


def _is_blank_or_comment(fields: list[str]) -> bool:
    return not "".join(fields).strip() or is_comment(fields)


def _is_footer(fields: list[str]) -> bool:
    """Return whether a row is a summary such as `Mean,…`, or a remark in its first field only."""
    first_field = fields[0].strip()
    if not first_field[:1].isalpha() or is_missing(first_field):
        return False
    is_remark = " " in first_field and not "".join(fields[1:]).strip()
    return is_remark or bool(_SUMMARY_LABEL.fullmatch(first_field))
