"""Rejects candidate beam columns whose headers suggest beam labels or summary statistics."""

import re

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.tables.column_roles import format_names, split_header_words
from v2x_sim.formats.tables.table import SourceTable

# Regular expressions over the output of `split_header_words`.
_LABEL = re.compile(
    r"\b(index|indices|idx|ids?|labels?|class|best|optimal|opt|argmax|pci|top ?(\d+|k|beams?))\d*\b"
    r"|(^|\b(tx|rx|serving|selected|chosen|predicted|true|unit\d) )(beam|arm|ssb|sector)$"
)
_POWER = re.compile(r"\b(power|pwr|gain|level|signal|rss|rssi|rsrp|rsrq|snr|sinr|db[a-z]?|mw)\b")
_CENTRAL_TENDENCY = re.compile(r"\b(mean|avg|average|median|[pq]50)\b")
_LOWER_BOUND = re.compile(r"\b(lo|low|lower|lowest|lb|lcl|minimum)\b")
_UPPER_BOUND = re.compile(r"\b(hi|high|upper|highest|ub|ucl|maximum)\b")
_DISPERSION = re.compile(
    r"\b(sd|stde?v|stddev|stderr|sem|sigma|var|variance|err|error|ci\d*|uncertainty|deviation)\b"
)
_PERCENTILE = re.compile(r"\b(p|q|pct|percentile) ?(0?5|10|25|50|75|90|95|99|2 5|97 5)\b")
_MAX_ENVELOPE_COLUMNS = 5


def is_label_name(name: str) -> bool:
    """Return whether a header names a beam index, as `best_beam` and `beam_index_1` do."""
    words = split_header_words(name)
    return bool(_LABEL.search(words)) and not _POWER.search(words)


def reject_labels(table: SourceTable, columns: list[int], values: FloatArray) -> None:
    """Raise InputError if the table may hold beam labels instead of a power for each beam.

    Args:
        table: The table.
        columns: For each beam, the index of its column.
        values: The beams' values, with shape (row, beam).
    """
    option = f"beam_columns = {format_columns(table, columns)}"
    for column, series in zip(columns, values.T, strict=True):
        name = table.names[column]
        may_be_label = is_label_name(name) or (
            len(columns) == 1 and not _POWER.search(split_header_words(name))
        )
        if may_be_label and (series >= 0).any() and not ((series < 0) | (series % 1 > 0)).any():
            raise _make_label_error(table, column, f". If they are powers, set {option}")
    if len(columns) == 1:
        reject_label_columns(table, f". To simulate one link, set {option}")


def reject_label_columns(table: SourceTable, hint: str) -> None:
    """Raise InputError, ending with `hint`, if a header names a beam label."""
    for column, name in enumerate(table.names):
        if is_label_name(name) and re.search("beam|sector|ssb|arm|label", split_header_words(name)):
            raise _make_label_error(table, column, hint)


def reject_statistics(
    table: SourceTable, candidates: list[int], numeric_columns: list[int]
) -> None:
    """Raise InputError if the candidates may be the bounds or the dispersion of one measurement.

    Args:
        table: The table.
        candidates: Indices of the columns that would become beams.
        numeric_columns: Indices of all numeric columns that have no other role.
    """
    names = {
        column: split_header_words(table.names[column])
        for column in sorted({*candidates, *numeric_columns})
    }
    central_columns = [column for column, name in names.items() if _CENTRAL_TENDENCY.search(name)]

    def is_bound(column: int, pattern: re.Pattern[str], sign: int) -> bool:
        """Whether the header matches, and `sign` × the column bounds another from below."""
        if not pattern.search(names[column]):
            return False
        others = [
            other for other in candidates + central_columns if not pattern.search(names[other])
        ]
        differences = sign * (table.read_matrix(others) - table.read_matrix([column]))
        return bool((~(differences < 0).any(axis=0)).any())

    are_percentiles = len(candidates) > 1 and all(
        _PERCENTILE.search(names[column]) for column in candidates
    )
    statistic_columns = _find_envelope(table, candidates, names) or [
        column
        for column in candidates
        if are_percentiles
        or (len(candidates) == 1 and central_columns and column not in central_columns)
        or (len(names) > 1 and _DISPERSION.search(names[column]))
        or is_bound(column, _LOWER_BOUND, 1)
        or is_bound(column, _UPPER_BOUND, -1)
    ]
    if statistic_columns:
        other_columns = [column for column in candidates if column not in statistic_columns]
        suggested_column = (central_columns or other_columns or candidates)[0]
        headers = [
            table.names[column] or table.describe_column(column)
            for column in sorted({*candidates, *central_columns})
        ]
        raise InputError(
            f"{table.source}: {format_names(headers)} may be statistics of one measurement, such "
            "as its mean and bounds, and not separate beams; select the beam columns, as in "
            f"beam_columns = {format_columns(table, [suggested_column])}"
        )


def make_ambiguous_column_error(table: SourceTable, column: int, reason: str) -> InputError:
    """Build the error for a column that may not be a beam. `reason` follows "this column"."""
    return InputError(
        f"{_format_column_preview(table, column)} {reason}, so it may not be a beam; "
        f"set ignore_columns = {format_columns(table, [column])}, name it as time_column or "
        'pass_column, or keep it with beam_columns = "rest"'
    )


def format_columns(table: SourceTable, columns: list[int]) -> str:
    """Format column indices as the TOML value of an option: headers, or 1-based numbers."""
    keys = [
        f'"{table.names[column]}"' if table.names[column] else str(column + 1)
        for column in dict.fromkeys(columns)
    ]
    return f"[{format_names(keys)}]"


def _make_label_error(table: SourceTable, column: int, hint: str) -> InputError:
    return InputError(
        f"{_format_column_preview(table, column)} looks like beam labels, such as the best beam's "
        "number, and the table has no power for each beam; give a table with a power column for "
        f"each beam{hint}"
    )


def _format_column_preview(table: SourceTable, column: int) -> str:
    examples = [table.get_field(row, column)[:20] for row in range(min(3, len(table)))]
    return f"{table.locate_row(0, column)}: this column ({format_names(examples)}, …)"


def _find_envelope(table: SourceTable, candidates: list[int], names: dict[int, str]) -> list[int]:
    """Return the candidates that are named after one column and bound it on both sides.

    `gain_minus` and `gain_plus` are such an envelope of `gain` or of `gain_mean`.
    """
    is_numbered = any(re.search(r"(?<!\d)0*[01]$", names[column]) for column in candidates)
    if is_numbered or len(candidates) > _MAX_ENVELOPE_COLUMNS:
        return []
    for reference_column, name in names.items():
        stem = re.sub(r"mean|avg|average|median|\bdb[a-z]?\b", "", name).strip()
        others = [column for column in candidates if column != reference_column]
        if stem and all(stem in names[column] for column in others):
            differences = table.read_matrix(others) - table.read_matrix([reference_column])
            is_above, is_below = (differences > 0).any(axis=0), (differences < 0).any(axis=0)
            if is_above.any() and is_below.any() and not (is_above & is_below).any():
                return others
    return []
