"""Assigns roles such as time and position to columns by their headers, and converts units."""

import re

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.options import Column, PositionColumnOptions, TableOptions
from v2x_sim.formats.tables.table import SourceTable

SECONDS_PER_UNIT = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
    **dict.fromkeys(["h", "hours"], 3600.0),
    **dict.fromkeys(["d", "days"], 86_400.0),
}
METRES_PER_UNIT = {
    **dict.fromkeys(["m", "metres", "meters"], 1.0),
    **{"km": 1e3, "cm": 1e-2, "mm": 1e-3},
    **dict.fromkeys(["ft", "feet"], 0.3048),
}

# Regular expressions over the output of `split_header_words`.
_TIME_NAME = r"((timestep|sim|simulation|elapsed|unix|gps|utc) )?(time ?stamp|time|t|date ?time)"
_UNITLESS_TIME_HEADER = rf"|{_TIME_NAME}( (utc|gps|unix|epoch))?"
TIME_HEADER = rf"({_TIME_NAME}|elapsed|seconds)( \D+)?"
LENGTH_UNIT = f"( ({'|'.join(METRES_PER_UNIT)}))"
_AXIS_SUFFIX = rf"( pos(ition)?| ?cent(er|re))?{LENGTH_UNIT}?"
POSITION_HEADERS = {
    "x": rf"(pos(ition)? )?x{_AXIS_SUFFIX}|east{LENGTH_UNIT}|easting{LENGTH_UNIT}?",
    "y": rf"(pos(ition)? )?y{_AXIS_SUFFIX}|north{LENGTH_UNIT}|northing{LENGTH_UNIT}?",
    "latitude": r"(gps )?lat(itude)?( deg(rees)?)?",
    "longitude": r"(gps )?(lon|lng|long|longitude)( deg(rees)?)?",
}


def split_header_words(name: str) -> str:
    """Return lowercase words joined by spaces: `time ms` for `Time [ms]`, `time_ms` or `timeMs`."""
    spaced_name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced_name.casefold()))


class ColumnResolver:
    """Assigns a table's columns to roles, each column at most once.

    Attributes:
        unclaimed: The header words of each column that has no role yet, by column index. Columns
            that `options` names are claimed from the start.
    """

    def __init__(self, table: SourceTable, options: TableOptions) -> None:
        self.table = table
        self.options = options
        self._indices_by_name: dict[str, list[int]] = {}
        for index, name in enumerate(table.names):
            self._indices_by_name.setdefault(name.casefold(), []).append(index)
        explicit_columns = [
            value for key, value in options if key.endswith("_column") and value is not None
        ]
        explicit_columns += options.ignore_columns
        if isinstance(beam_columns := getattr(options, "beam_columns", None), list):
            explicit_columns += beam_columns
        claimed_indices = {self.get_index(column) for column in explicit_columns}
        self.unclaimed = {
            index: split_header_words(name)
            for index, name in enumerate(table.names)
            if index not in claimed_indices
        }

    def get_index(self, column: Column) -> int:
        """Return the 0-based index of a column that an option gives by header or by number."""
        names = self.table.names
        if isinstance(column, int):
            indices = [column - 1] if 1 <= column <= len(names) else []
        else:
            indices = self._indices_by_name.get(column.strip().casefold(), [])
        if len(indices) != 1:
            headers = format_names([name for name in names if name])
            raise InputError(
                f"{self.table.source} has {len(indices) or 'no'} columns named {column!r}; give a "
                f"column number from 1 to {len(names)}, or one of: {headers}"
            )
        return indices[0]

    def claim_all(self, pattern: str) -> list[int]:
        """Claim and return the unclaimed columns whose header words match `pattern`."""
        indices = [index for index, name in self.unclaimed.items() if re.fullmatch(pattern, name)]
        for index in indices:
            del self.unclaimed[index]
        return indices

    def claim_column(self, role: str, pattern: str) -> int | None:
        """Return the column in the option `<role>_column`, else the one that matches `pattern`."""
        indices = self.claim_all(pattern)
        option_name = f"{role}_column"
        if (explicit_column := getattr(self.options, option_name, None)) is not None:
            return self.get_index(explicit_column)
        if len(indices) > 1:
            hint = f"set {option_name if hasattr(self.options, option_name) else 'ignore_columns'}"
            candidates = " and ".join(map(self.table.describe_column, indices[:2]))
            raise InputError(f"{self.table.source}: {candidates} could both be the {role}; {hint}")
        return indices[0] if indices else None

    def claim_position(self) -> tuple[tuple[int, int] | None, bool]:
        """Return the (east, north) column indices or None, and whether they are in degrees."""
        indices = {
            role: self.claim_column(role, pattern) for role, pattern in POSITION_HEADERS.items()
        }
        role_pairs = [("x", "y"), ("longitude", "latitude")]
        if getattr(self.options, "latitude_column", None) is not None:
            role_pairs.reverse()
        for east_role, north_role in role_pairs:
            east_column, north_column = indices[east_role], indices[north_role]
            if east_column is not None and north_column is not None:
                return (east_column, north_column), east_role == "longitude"
        if indices["longitude"] is not None:
            raise InputError(f"{self.table.source} has no latitude; set latitude_column")
        self.unclaimed |= {index: role for role, index in indices.items() if index is not None}
        return None, False


def format_names(names: list[str], max_count: int = 12) -> str:
    """Join up to `max_count` names with commas, and state how many were omitted."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix


def get_column_unit(name: str, factors_by_unit: dict[str, float]) -> float | None:
    """Return the conversion factor of the last unit in the header `name`, or None."""
    words = reversed(split_header_words(name).split())
    return next((factors_by_unit[word] for word in words if word in factors_by_unit), None)


def read_times_s(table: SourceTable, column: int, options: PositionColumnOptions) -> FloatArray:
    """Return a column in seconds. Its unit is `options.time_unit`, or else the header's."""
    name = table.names[column]
    if options.time_unit:
        unit_s: float | None = SECONDS_PER_UNIT[options.time_unit]
    else:
        unit_s = get_column_unit(name, SECONDS_PER_UNIT)
    times_s = table.read_seconds(column, unit_s or 1.0)
    if unit_s is None and table.has_numbers(column):
        increments = np.diff(np.unique(times_s))
        # A spreadsheet's serial dates count days since 1900.
        is_serial_date = 2e4 < times_s[0] < 8e4 and len(increments) and np.median(increments) < 9e-4
        if is_serial_date or not re.fullmatch(_UNITLESS_TIME_HEADER, split_header_words(name)):
            raise InputError(
                f"{table.locate_row(0, column)}: the unit of {table.get_field(0, column)} is "
                'ambiguous; set time_unit ("s", "ms", or "d" for a spreadsheet\'s dates) or '
                "ignore_columns"
            )
    problem = 'is too large for seconds; set time_unit, such as "ms"'
    table.reject_rows(abs(times_s) > 1e11, column, problem)
    return times_s


def describe_time_column(
    table: SourceTable, column: int | None, options: PositionColumnOptions
) -> list[str]:
    """Return a note if the time column's unit was assumed to be seconds."""
    if (
        column is None
        or options.time_unit
        or get_column_unit(table.names[column], SECONDS_PER_UNIT)
    ):
        return []
    note = f"The times in {table.describe_column(column)} have no unit and were read as seconds."
    return [note] if table.has_numbers(column) else []


def read_coordinates(
    table: SourceTable, columns: tuple[int, int], in_degrees: bool, is_required: bool
) -> FloatArray:
    """Read and range-check a pair of coordinate columns.

    Args:
        table: The table.
        columns: The indices of the east and the north column.
        in_degrees: Whether they are longitude and latitude.
        is_required: Whether an empty field is an error. Otherwise it gives NaN.

    Returns:
        Shape (row, 2), in degrees or else in metres.
    """
    values = table.read_matrix(columns, is_required=is_required)
    if in_degrees:
        problem = "is not a longitude; write decimal degrees"
        table.reject_rows(abs(values[:, 0]) > 360, columns[0], problem)
        problem = "is not a latitude; check whether the columns are swapped"
        table.reject_rows(abs(values[:, 1]) > 90, columns[1], problem)
        return values
    for axis, column in enumerate(columns):
        table.reject_rows(abs(values[:, axis]) > 1e9, column, "exceeds 1e9; write metres")
    units_m = [get_column_unit(table.names[column], METRES_PER_UNIT) or 1.0 for column in columns]
    return values * units_m
