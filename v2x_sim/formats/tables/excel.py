"""Streams tables from Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from v2x_sim.errors import InputError
from v2x_sim.formats.file_io import translate_read_errors
from v2x_sim.formats.limits import check_decompressed_size, check_shape
from v2x_sim.formats.options import TableOptions
from v2x_sim.formats.tables.header_detection import Row, read_head
from v2x_sim.formats.tables.row_parser import RowParser, transpose_rows
from v2x_sim.formats.tables.table import CHUNK_FIELD_COUNT, SourceTable
from v2x_sim.formats.tables.value_parsing import is_numeric


def iter_excel_tables(path: Path, options: TableOptions) -> Iterator[SourceTable]:
    """Yield a table for each batch of rows of `options.sheet`, or of the only sheet with data."""
    import openpyxl

    with translate_read_errors(path, "an Excel workbook"):
        with zipfile.ZipFile(path) as archive:
            decompressed_bytes = sum(member.file_size for member in archive.filelist)
        check_decompressed_size(path, decompressed_bytes, path.stat().st_size)
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of unsupported styles
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(workbook):
            sheet = _select_sheet(path, workbook.worksheets, options.sheet)
            source = f"{path}, sheet {sheet.title}"
            if options.transpose:
                yield transpose_rows(_iter_rows(sheet), source, "row", options)
                return
            parser = RowParser(read_head(_iter_rows(sheet)), source, "row", options)
            rows = _iter_rows(sheet)
            while batch := list(islice(rows, 1 + CHUNK_FIELD_COUNT // parser.column_count)):
                yield parser.parse_rows(batch)


def _select_sheet(path: Path, sheets: list[Any], requested_title: str | None) -> Any:
    if requested_title is not None:
        candidates = [sheet for sheet in sheets if sheet.title.lower() == requested_title.lower()]
    else:
        candidates = [sheet for sheet in sheets if len(sheets) == 1 or _has_table(sheet)]
    if len(candidates) != 1:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise InputError(f'{path} has the sheets {titles}; select one with sheet = "…"')
    return candidates[0]


def _has_table(sheet: Any) -> bool:
    """Return whether at least two of the first rows have at least two numeric fields."""
    numeric_counts = [sum(map(is_numeric, fields)) for _, fields in read_head(_iter_rows(sheet))]
    return sum(count > 1 for count in numeric_counts) > 1


def _iter_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store wrong dimensions, which would truncate the table
    column_count = 0
    for row_number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        column_count = max(column_count, len(values))
        check_shape(f"sheet {sheet.title}", row_number, column_count)
        padding = [""] * (column_count - len(values))  # a workbook omits trailing empty fields
        yield row_number, [_format_value(value) for value in values] + padding


def _format_value(value: object) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "" if value is None else str(value)
