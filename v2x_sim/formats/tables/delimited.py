"""Streams tables from CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from v2x_sim.errors import InputError
from v2x_sim.formats.file_io import FilePath, iter_text_blocks
from v2x_sim.formats.options import TableOptions
from v2x_sim.formats.tables.header_detection import MAX_HEAD_ROWS, Row, read_head
from v2x_sim.formats.tables.row_parser import RowParser, transpose_rows
from v2x_sim.formats.tables.table import SourceTable
from v2x_sim.formats.tables.value_parsing import is_list, is_number

_DELIMITERS = "\t;|, "  # in order of priority: commas and spaces also occur inside fields
_BRACKETED_TEXT = re.compile(r"(array\(|tensor\()?(\[[^\[\]]*\]|\([^()]*\)|\{[^{}]*\})\)?")


def iter_text_tables(path: FilePath, options: TableOptions) -> Iterator[SourceTable]:
    """Yield a table for each block of the text, or a single table if it is transposed."""
    blocks = _align_blocks_to_rows(iter_text_blocks(path))
    first_block = next(blocks, "")
    blocks = chain([first_block], blocks)
    delimiter = options.delimiter or _detect_delimiter(first_block)
    if options.transpose:
        rows = _iter_rows("".join(blocks), 1, delimiter, path)
        yield transpose_rows(rows, str(path), "line", options)
        return
    head = read_head(_iter_rows(first_block, 1, delimiter, path))
    parser = RowParser(head, str(path), "line", options)
    line_number = 1
    for block in blocks:
        table = None
        if line_number > 1 and (
            columns := _parse_with_arrow(block, delimiter, parser.column_count)
        ):
            table = parser.parse_columns(columns, line_number)
        if table is None:
            table = parser.parse_rows(_iter_rows(block, line_number, delimiter, path))
        yield table
        line_number += block.count("\n")


def _align_blocks_to_rows(blocks: Iterator[str]) -> Iterator[str]:
    """Move the last lines of a block to the next block if they end inside a quoted field."""
    remainder = ""
    for block in blocks:
        text = remainder + block
        end = len(text)
        quote_count = text.count('"')
        while quote_count % 2 and len(text) - end < csv.field_size_limit():
            line_start = text.rfind("\n", 0, end - 1) + 1
            quote_count -= text.count('"', line_start, end)
            end = line_start
        if quote_count % 2 or not end:  # an unbalanced quotation mark is left to the CSV parser
            end = len(text)
        remainder = text[end:]
        yield text[:end]
    if remainder:
        yield remainder


def _iter_rows(text: str, first_line_number: int, delimiter: str, path: FilePath) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = first_line_number
    try:
        for fields in reader:
            yield line_number, fields
            line_number = first_line_number + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line_number}: {error}; check its quotation marks"
        ) from None


def _parse_with_arrow(text: str, delimiter: str, column_count: int) -> list[Any] | None:
    """Fast path: return string columns, or None unless every line is exactly one complete row."""
    import pyarrow as pa
    import pyarrow.csv

    if delimiter == " " or not delimiter.isascii() or text.count('"') % 2:
        return None
    column_types = dict.fromkeys(map(str, range(column_count)), pa.string())
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(
                column_names=list(column_types), use_threads=False, block_size=1 << 25
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=column_types, null_values=[""], strings_can_be_null=True
            ),
        )
    except ValueError:
        return None
    line_count = text.removesuffix("\n").count("\n") + 1
    if len(table) != line_count or f'{delimiter} "' in text:
        return None
    return [column.combine_chunks() for column in table.columns]


def _detect_delimiter(text: str) -> str:
    """Return the first delimiter that scores over half the best score.

    The score is the number of lines that the delimiter splits into fields with a number among
    them. `csv.Sniffer` is unsuitable: it takes decimal commas for delimiters, and fails on titles.
    """
    lines = islice(filter(str.strip, io.StringIO(text.replace('"', ""))), MAX_HEAD_ROWS)
    masked_text = _BRACKETED_TEXT.sub(
        lambda match: "0" if is_list(match[0]) else match[0], "".join(lines)
    )
    scores = {}
    for delimiter in _DELIMITERS:
        head = read_head((0, line.split(delimiter)) for line in masked_text.split("\n"))
        scores[delimiter] = sum(len(row) > 1 and any(map(is_number, row)) for _, row in head)
    best_score = max(scores.values())
    return next((delimiter for delimiter, score in scores.items() if 2 * score > best_score), "\t")
