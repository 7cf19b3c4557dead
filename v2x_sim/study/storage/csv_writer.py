"""Writes CSV files in which text is never evaluated as a spreadsheet formula."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_PREFIXES = "=", "+", "-", "@"


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a UTF-8 CSV file.

    NaN and None become an empty field. Text that starts like a formula is prefixed with an
    apostrophe.
    """
    _write_fields(path, header, (map(_format_field, row) for row in rows))


def write_frame_csv(path: Path, frame: "pd.DataFrame") -> None:
    """Write `frame` without its index, in the format of `write_csv`."""
    columns = [_format_column(column) for _, column in frame.items()]
    _write_fields(path, frame.columns, zip(*columns, strict=True))


def _write_fields(path: Path, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_format_field, header))
        writer.writerows(rows)


def _format_column(column: "pd.Series[Any]") -> list[str]:
    """Return the column's fields. Each distinct value is formatted once."""
    if column.dtype == object:  # its values may be unhashable, or equal but of different types
        return list(map(_format_field, column.to_numpy(object, na_value=np.nan)))
    codes, distinct_values = column.factorize()  # a missing value has the code -1
    fields = np.array([*map(_format_field, distinct_values.tolist()), ""], object)
    return list(fields[codes].tolist())


def _format_field(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else str(value)
