"""An in-memory table that parses its columns on demand and reports errors by file location."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_MAGNITUDE
from v2x_sim.formats.tables.value_parsing import (
    is_list,
    is_missing,
    is_number,
    parse_number,
    parse_timestamp_s,
)

CHUNK_FIELD_COUNT = 200_000
"""The approximate number of fields in one chunk of a streamed table."""
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\u200b\ufeff]")  # ANSI colours, NUL, zero-width spaces


def normalize_label(text: str) -> str:
    """Return a comparison key that ignores case, whitespace variants and a trailing full stop."""
    text = _INVISIBLE.sub("", text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())


class CategoricalColumn(NamedTuple):
    """A dictionary-encoded column of labels, such as the names of passes."""

    names: tuple[str, ...]
    """The distinct labels, in order of first appearance."""
    codes: IntArray
    """Shape (row,): each row's index into `names`."""

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Self:
        """Encode `texts`. Those with equal `normalize_label` keys share the first spelling."""
        names: list[str] = []
        codes_by_key: dict[str, int] = {}
        codes = []
        for text in texts:
            code = codes_by_key.setdefault(normalize_label(text), len(names))
            if code == len(names):
                names.append(text)
            codes.append(code)
        return cls(tuple(names), np.array(codes, np.int64))

    def select_rows(self, row_indices: IntArray) -> Self:
        """Return the column at `row_indices`, with the same `names`."""
        return self._replace(codes=self.codes[row_indices])


@dataclass(frozen=True)
class SourceTable:
    """A file's table, or a chunk of its rows. `row` and `column` arguments are 0-based indices."""

    source: str
    """The file, with the sheet or variable if it has several."""
    names: tuple[str, ...]
    """The header of each column, or an empty string where it has none."""
    columns: list[Any]
    """Arrow arrays or chunked arrays, of numbers or strings. An empty field is null."""
    line_numbers: IntArray
    """Shape (row,): each row's 1-based line or row number in the file."""
    row_noun: str = "row"
    """The word that precedes a line number in messages: "line" or "row"."""
    decimal: str = "."
    notes: tuple[str, ...] = ()
    has_column_numbers: bool = True
    """False if the columns do not correspond to the file's, so that numbers would mislead."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    def select_rows(self, mask: BoolArray) -> Self:
        """Return the rows where `mask`, of shape (row,), is true."""
        if mask.all():
            return self
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, line_numbers=self.line_numbers[mask])

    def describe_column(self, column: int) -> str:
        """Format a column for a message, as in `column 3 (rsrp)`."""
        name = self.names[column]
        if not self.has_column_numbers:
            return name
        return f"column {column + 1}" + (f" ({name})" if name else "")

    def locate_row(self, row: int, column: int | None = None) -> str:
        """Format the file location of a row or a field, as in `a.csv, line 7, column 3 (rsrp)`."""
        location = f"{self.source}, {self.row_noun} {self.line_numbers[row]}"
        return location if column is None else f"{location}, {self.describe_column(column)}"

    def get_field(self, row: int, column: int) -> str:
        """Return one field as text, which is empty for a null."""
        return _format_field(self.columns[column][row].as_py())

    def reject_rows(self, is_invalid: BoolArray, column: int, problem: str) -> None:
        """Raise InputError for the first invalid row, as "<location>: '<field>' <problem>"."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            field = self.get_field(row, column)[:60]
            raise InputError(f"{self.locate_row(row, column)}: {field!r} {problem}")

    def has_numbers(self, column: int) -> bool:
        """Return whether any of the column's first 1,000 distinct values is a number."""

        def has_number(values: Any) -> bool:
            return any(is_number(str(value)) for value in values)

        values = self.columns[column]
        return has_number(values[:10]) or has_number(values.unique()[:1000])

    def has_lists(self, column: int) -> bool:
        """Return whether any of the first ten non-empty fields is a bracketed list of numbers."""
        values = self.columns[column]
        return values.type == "string" and any(map(is_list, values.drop_null()[:10].to_pylist()))

    def is_blank(self, column: int) -> bool:
        """Return whether every field of the column is a missing value."""
        return all(map(is_missing, self.get_distinct_values(column)[0]))

    def get_distinct_values(self, column: int) -> tuple[list[str], IntArray]:
        """Return the distinct texts in order of appearance, and each row's index into them."""
        import pyarrow.compute as pc

        values = self.columns[column]
        distinct_values = values.unique()
        indices = pc.index_in(values, distinct_values).to_numpy().astype(np.int64)
        return [_format_field(value) for value in distinct_values.to_pylist()], indices

    def get_filled_mask(self, column: int) -> BoolArray:
        """Return shape (row,): whether each field is non-empty."""
        import pyarrow.compute as pc

        values = self.columns[column]
        if values.type != "string":
            return ~np.asarray(values.is_null(nan_is_null=True))
        return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(values), "").fill_null(False))

    def read_texts(self, column: int) -> list[str]:
        """Return every field of the column as text."""
        return [_format_field(value) for value in self.columns[column].to_pylist()]

    def read_categories(self, column: int) -> CategoricalColumn:
        """Return the column as labels. Raises InputError if a field is empty."""
        texts, indices = self.get_distinct_values(column)
        if "" in texts:
            is_empty = ~self.get_filled_mask(column)
            self.reject_rows(is_empty, column, "has no value; fill it in on every row")
        return CategoricalColumn.from_texts(texts).select_rows(indices)

    def read_matrix(self, columns: Sequence[int], *, is_required: bool = False) -> FloatArray:
        """Return `read_numbers` of each of `columns`, with shape (row, column)."""
        matrix = np.empty((len(columns), len(self)))
        for values, column in zip(matrix, columns, strict=True):
            values[:] = self.read_numbers(column, is_required=is_required)
        return matrix.T

    def read_numbers(self, column: int, *, is_required: bool = False) -> FloatArray:
        """Return finite numbers. A missing value gives NaN, or InputError if `is_required`."""
        other_mark = "," if self.decimal == "." else "."
        problem = (
            "is not a number; correct it or leave it empty. "
            f'If "{other_mark}" is the decimal mark, set decimal = "{other_mark}"; '
            "if it is a thousands separator, save the file without it"
        )
        parse_field = partial(parse_number, decimal=self.decimal)
        return self._parse_column(column, parse_field, problem, is_required)

    def read_seconds(self, column: int, unit_s: float) -> FloatArray:
        """Return times in seconds, from multiples of `unit_s`, times of day or ISO dates."""
        if self.has_numbers(column):
            return self.read_numbers(column, is_required=True) * unit_s
        # A date such as 01/02/2024 is ambiguous, but can be dropped if all rows share it.
        first_field = self.get_field(0, column) if len(self) else ""
        date_prefix = first_field[: max(first_field.rfind(" "), first_field.rfind("_")) + 1]
        if any(parse_timestamp_s(text) is not None for text in (first_field, date_prefix.strip())):
            date_prefix = ""
        return self._parse_column(
            column,
            lambda field: parse_timestamp_s(field.removeprefix(date_prefix)),
            "is not a time; write seconds, 13:05:59.25 or 2024-12-31 13:05:59.25",
            is_required=True,
        )

    def _parse_column(
        self,
        column: int,
        parse_field: Callable[[str], float | None],
        problem: str,
        is_required: bool,
    ) -> FloatArray:
        """Parse to floats. `problem` describes a field for which `parse_field` returns None."""
        values = self._cast_to_float(column)
        if values is None:
            texts, indices = self.get_distinct_values(column)
            parsed_values = [parse_field(text) for text in texts]
            is_invalid = np.array([value is None for value in parsed_values], bool)
            self.reject_rows(is_invalid[indices], column, problem)
            values = np.array(parsed_values, np.float64)[indices]
        is_infinite = abs(values) > MAX_MAGNITUDE
        self.reject_rows(is_infinite, column, "is not finite; correct it or leave it empty")
        if is_required:
            self.reject_rows(np.isnan(values), column, "has no value; fill it in or delete the row")
        return values

    def _cast_to_float(self, column: int) -> FloatArray | None:
        """Fast path for machine-written numbers. Returns None if Arrow cannot parse a field."""
        import pyarrow.compute as pc

        values = self.columns[column]
        if self.decimal == "," and values.type == "string":  # "?" makes a decimal point fail
            values = pc.replace_substring(pc.replace_substring(values, ".", "?"), ",", ".")
        try:
            return np.asarray(values.cast("float64", safe=False))
        except ValueError:
            return None


def make_text_columns(row_major_fields: list[str | None], column_count: int) -> list[Any]:
    """Return one Arrow string array for each column of a flattened table."""
    import pyarrow as pa

    row_count = len(row_major_fields) // column_count
    column_major_order = np.arange(len(row_major_fields)).reshape(-1, column_count).T.ravel()
    fields = pa.array(row_major_fields, pa.string()).take(column_major_order)
    return [fields.slice(column * row_count, row_count) for column in range(column_count)]


def _format_field(value: str | float | None) -> str:
    """Format as text. An integral float gives "1" and not "1.0", so that all formats agree."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    text = "" if value is None else str(value).strip().replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", text)
