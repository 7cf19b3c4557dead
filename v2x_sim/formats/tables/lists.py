"""Parses columns with a list of numbers in each field, as pandas saves a column of arrays."""

from dataclasses import replace

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.formats.limits import check_shape
from v2x_sim.formats.tables.table import SourceTable
from v2x_sim.formats.tables.value_parsing import LIST_WRAPPERS, MISSING_TOKENS


def parse_list_column(table: SourceTable, column: int) -> FloatArray:
    """Parse a text column of equally long lists, with or without brackets.

    Items are separated by the first of `;`, `|` and `,` that occurs, or else by whitespace.

    Returns:
        The values, with shape (row, item). A missing item or an empty field gives NaN.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = pc.utf8_trim_whitespace(table.columns[column].fill_null(""))
    table.reject_rows(
        np.asarray(pc.match_substring(texts, "...")),
        column,
        "was abbreviated when it was saved; save it again after array.tolist()",
    )
    texts = pc.utf8_trim(pc.replace_substring_regex(texts, LIST_WRAPPERS, ""), "[]{},; \t\n")
    is_filled = ~np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array(sorted(MISSING_TOKENS))))
    if not is_filled.any():
        return np.full((len(table), 1), np.nan)
    table, texts = table.select_rows(is_filled), texts.filter(is_filled)
    separator = next(
        (mark for mark in ";|," if pc.any(pc.match_substring(texts, mark)).as_py()), None
    )
    lists = pc.split_pattern(texts, separator) if separator else pc.utf8_split_whitespace(texts)

    lengths = np.asarray(pc.list_value_length(lists))
    item_count = int(lengths[0])
    if lengths.max() == 1:  # not lists, so reject `(71.5)`, which may denote a negative number
        table.read_numbers(column)
    table.reject_rows(
        lengths != item_count,
        column,
        f"does not have {item_count} items like the first list; write nan for a missing value",
    )
    check_shape(table.source, len(is_filled), item_count)
    items = replace(
        table,
        columns=[pc.utf8_trim_whitespace(pc.list_flatten(lists))] * len(table.names),
        line_numbers=np.repeat(table.line_numbers, item_count),
        decimal=table.decimal if separator in (";", "|") else ".",
    )
    values = np.full((len(is_filled), item_count), np.nan)
    values[is_filled] = items.read_numbers(column).reshape(-1, item_count)
    return values
