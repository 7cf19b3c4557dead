"""Detects which columns are beams. An ambiguous column raises InputError and is never guessed."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams import value_checks
from v2x_sim.formats.beams.validation import (
    format_columns,
    is_label_name,
    make_ambiguous_column_error,
    reject_label_columns,
    reject_labels,
    reject_statistics,
)
from v2x_sim.formats.options import Column
from v2x_sim.formats.tables.column_roles import ColumnResolver, format_names, split_header_words
from v2x_sim.formats.tables.table import SourceTable
from v2x_sim.formats.tables.value_parsing import is_text

# Regular expressions over the output of `split_header_words`.
_UNLIKELY_BEAM_HEADER = (
    r"(\D* )?(speed|velocity|vel|accel(eration)?|heading|bearing|direction|yaw|pitch|roll|angle"
    r"|azimuth|elevation|alt(itude)?|height|dist(ance)?|range|temp(erature)?|freq(uency)?|date|day"
    r"|year|month|hour|minute|second|duration|label|id|index|count|best|optimal|max|min|mean|avg"
    r"|average|median|std|sum|total|noise|threshold|[hpv]dop|sat(ellite)?s?|comments?|notes?"
    r"|remarks?|position|pos|time|step|lat|lon|latitude|longitude|number|seed|weather)( \D*)?"
    r"|[xyz]( m)?"
)
_NON_BEAM_HEADER = (
    r"(speed|velocity|heading|dist(ance)?|noise|best beam|notes?)( \D*)?"
    r"|(\D* )?(index|id|max|min|mean|avg|average|median)( \D*)?"
)
_COORDINATE_LIST_HEADER = r"(.* )?(loc|location|pos|position|gps|coord(inate)?s?|xyz?|b?box)( .*)?"
_QUANTITY_HEADER = (
    r"(rssi|rsrp|rsrq|snr|sinr|power|cqi|mcs|ber|bler|throughput|latency|rtt)( dbm?)?"
)
_DIRECTION_HEADER = (
    r"(left|right|cent(re|er)|mid(dle)?|front|back|rear|up|down|top|bottom|near|far|north|south"
    r"|east|west| )+"
)

_MALFORMED_NUMBER = re.compile(r"[-−+(<>]*\d+([.,]\d+)?\s*([-)]|db[a-z]?|m?w)?", re.IGNORECASE)
_NUMBER_IN_NAME = re.compile(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?")


def detect_beam_columns(resolver: ColumnResolver) -> list[int]:
    """Return the indices of the unclaimed columns that hold beams, in beam order."""
    table = resolver.table
    numbered_columns = find_numbered_beams(table, resolver.unclaimed)
    numeric_columns = list(
        filter(table.has_numbers, sorted(resolver.unclaimed.keys() - numbered_columns))
    )
    candidates = [column for column in numeric_columns if not _is_unlikely_beam(resolver, column)]
    if list_columns := find_list_columns(resolver):
        conflicting_columns = list_columns[1:] + [
            column
            for column in numbered_columns + candidates
            if not is_label_name(table.names[column])
        ]
        if conflicting_columns:
            raise InputError(
                f"{table.source}: the lists in {table.describe_column(list_columns[0])} and "
                f"{table.describe_column(conflicting_columns[0])} could both hold beams; set "
                f"beam_columns = {format_columns(table, list_columns[:1])}, or list that column in "
                "ignore_columns"
            )
        return list_columns
    reject_statistics(table, numbered_columns or candidates, numeric_columns)
    if numbered_columns:
        _reject_dissimilar_names(table, candidates, numbered_columns)
        return numbered_columns
    if not candidates:
        return []
    # A single row with no header is too little data to validate.
    if len(table) != 1 or any(table.names[column] for column in candidates):
        _validate_unnumbered_columns(resolver, candidates, numeric_columns)
    return sorted(candidates + _find_unmeasured_beams(resolver, candidates))


def find_numbered_beams(table: SourceTable, candidates: Iterable[int]) -> list[int]:
    """Apply `find_numbered_columns` to the candidate indices, skipping sets with no numbers."""
    names = {column: table.names[column] for column in candidates}
    while columns := find_numbered_columns(names):
        if any(_has_numeric_values(table, column) for column in columns):
            break
        names = {column: names[column] for column in sorted(names.keys() - columns)}
    return columns


def find_numbered_columns(names: dict[int, str]) -> list[int]:
    """Return the keys of the largest set of two or more names that differ only in a number.

    The keys are sorted by that number.
    """
    stems = {
        key: [re.sub(r"[\W\d_]", "", name.casefold())]
        for key, name in names.items()
        if _NUMBER_IN_NAME.search(name)
    }
    keys = _find_keys_with_common_token(stems)
    return sorted(keys, key=lambda key: list(map(float, _NUMBER_IN_NAME.findall(names[key]))))


def find_list_columns(resolver: ColumnResolver) -> list[int]:
    """Return the unclaimed columns that may hold all the beams as a list in each field."""
    return [
        column
        for column, name in resolver.unclaimed.items()
        if resolver.table.has_lists(column)
        and not re.fullmatch(f"{_UNLIKELY_BEAM_HEADER}|{_COORDINATE_LIST_HEADER}", name)
    ]


def find_value_column(resolver: ColumnResolver, value_column: Column | None) -> int:
    """Return the index of a long table's `value_column`, or else of its only candidate."""
    if value_column is not None:
        return resolver.get_index(value_column)
    table = resolver.table
    candidates = [
        column
        for column in resolver.unclaimed
        if table.has_numbers(column) and not _is_unlikely_beam(resolver, column)
    ]
    if not candidates:
        reject_label_columns(table, ", or set value_column")
    if len(candidates) != 1:
        raise InputError(
            f"{table.source} has a row for each beam, and {len(candidates)} columns that could "
            f"hold its value; set value_column to one of: {format_names(list(table.names))}"
        )
    return candidates[0]


def _is_unlikely_beam(resolver: ColumnResolver, column: int) -> bool:
    return bool(re.fullmatch(_UNLIKELY_BEAM_HEADER, resolver.unclaimed[column]))


def _has_numeric_values(table: SourceTable, column: int) -> bool:
    """Return whether the column has numbers, including malformed ones such as `-70 dBm`."""
    if table.has_numbers(column):
        return True
    return len(table) > 0 and bool(_MALFORMED_NUMBER.fullmatch(table.get_field(0, column)))


def _find_keys_with_common_token(tokens_by_key: dict[int, list[str]]) -> list[int]:
    """Return the keys that have the most common token, if at least two do."""
    counts = Counter(token for tokens in tokens_by_key.values() for token in dict.fromkeys(tokens))
    common_token, count = counts.most_common(1)[0] if counts else ("", 0)
    return [key for key, tokens in tokens_by_key.items() if count > 1 and common_token in tokens]


def _find_naming_majority(table: SourceTable, columns: list[int]) -> list[int]:
    """Return a majority of `columns` that are all unnamed, letters, directions, or share a word."""

    def get_tokens(column: int) -> list[str]:
        name = split_header_words(table.names[column])
        if len(name) < 2:
            return ["<letter>" if name else "<unnamed>"]
        return ["<direction>"] if re.fullmatch(_DIRECTION_HEADER, name) else name.split()

    similar_columns = _find_keys_with_common_token(
        {column: get_tokens(column) for column in columns}
    )
    return similar_columns if 2 * len(similar_columns) > len(columns) else []


def _validate_unnumbered_columns(
    resolver: ColumnResolver, candidates: list[int], numeric_columns: list[int]
) -> None:
    """With no numbering to identify the beams, check that names and values are consistent."""
    table = resolver.table
    values = table.read_matrix(candidates)
    value_checks.reject_keyed_rows(table, candidates, values)
    reject_labels(table, candidates, values)
    value_checks.reject_counters(table, candidates, values)
    value_checks.reject_headerless_ids(table, candidates, values)
    if len(candidates) > 1:
        for column in candidates:
            if re.fullmatch(_QUANTITY_HEADER, resolver.unclaimed[column]):
                raise make_ambiguous_column_error(table, column, "is named after a quantity")
        value_checks.reject_row_maximum(table, candidates, values)
        value_checks.reject_disjoint_ranges(table, candidates, values)
    related_columns = numeric_columns
    if majority := _find_naming_majority(table, candidates):
        _reject_dissimilar_names(table, candidates, majority)
        words = {column: resolver.unclaimed[column].split() for column in numeric_columns}
        related_columns = _find_keys_with_common_token(words)
    _reject_similar_excluded_columns(
        resolver, sorted(set(related_columns) - set(candidates)), values
    )


def _reject_dissimilar_names(
    table: SourceTable, candidates: list[int], beam_columns: list[int]
) -> None:
    if dissimilar_columns := set(candidates) - set(beam_columns):
        reason = f"is not named like {table.describe_column(beam_columns[0])}"
        raise make_ambiguous_column_error(table, min(dissimilar_columns), reason)


def _reject_similar_excluded_columns(
    resolver: ColumnResolver, excluded_columns: list[int], beam_values: FloatArray
) -> None:
    """A column excluded by its name, such as `satellite` or `long range`, may still be a link."""
    table = resolver.table
    for column in excluded_columns:
        has_text = any(map(is_text, table.get_distinct_values(column)[0]))
        if has_text or re.fullmatch(_NON_BEAM_HEADER, resolver.unclaimed[column]):
            continue
        median = np.nanmedian(table.read_numbers(column))
        if np.nanmin(beam_values) <= median <= np.nanmax(beam_values):
            reason = "has the values of a beam, but the name of another quantity"
            raise make_ambiguous_column_error(table, column, reason)


def _find_unmeasured_beams(resolver: ColumnResolver, beam_columns: list[int]) -> list[int]:
    """Return blank columns of a headerless table, which count as beams to preserve numbering."""
    table = resolver.table
    blank_columns = list(filter(table.is_blank, sorted(resolver.unclaimed.keys() - beam_columns)))
    for column in blank_columns:
        if table.names[column] and not _is_unlikely_beam(resolver, column):
            raise make_ambiguous_column_error(table, column, "has no values")
    if table.names[beam_columns[0]]:
        return []

    def is_left_margin(column: int) -> bool:
        return column < beam_columns[0] and table.columns[column].null_count == len(table)

    return [
        column for column in blank_columns if not (table.names[column] or is_left_margin(column))
    ]
