"""Reads one file of an antenna pattern as an azimuth cut, in the file's unit."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.imputation import Locate
from v2x_sim.formats.beams.selection import describe_columns, select_beams
from v2x_sim.formats.beams.validation import is_label_name
from v2x_sim.formats.options import PatternOptions
from v2x_sim.formats.tables.column_roles import ColumnResolver, format_names, split_header_words
from v2x_sim.formats.tables.reader import read_table
from v2x_sim.formats.tables.table import SourceTable

_ANGLE_UNIT = r"( (deg|degrees|rad|radians))?"
ANGLE_HEADER = rf"((azimuths?|azim|azi?|pan)( angles?)?|angles?|phi|theta){_ANGLE_UNIT}|deg(rees)?"
_ELEVATION_HEADER = rf"(elevations?|elev|ele?|tilt)( angles?)?{_ANGLE_UNIT}"
_ELEVATION_TOLERANCE = 1e-3


class AzimuthCut(NamedTuple):
    """The beams' values at one elevation."""

    names: tuple[str, ...]
    headers: tuple[str, ...]
    """For each beam, the header of its column."""
    angles_deg: FloatArray
    """Shape (angle,), strictly increasing within [-180, 180]."""
    values: FloatArray
    """Shape (angle, beam), in the file's unit, with NaN for what was not measured."""
    notes: tuple[str, ...]
    locate: Locate


def read_azimuth_cut(path: Path, options: PatternOptions) -> AzimuthCut:
    """Read a table with a row for each angle and a column for each beam."""
    table = _select_elevation(read_table(path, options), options)
    resolver = ColumnResolver(table, options)
    elevation_column = resolver.claim_column("elevation", _ELEVATION_HEADER)
    angle_column = resolver.claim_column("angle", ANGLE_HEADER)
    if angle_column is None:
        raise InputError(
            f"{table.source} has no column named angle or azimuth; rename that column, "
            "or set angle_column = 1 if it is the first"
        )
    file_angles_deg = _parse_angles_deg(table, angle_column, options.angle_unit)
    wrapped_deg = np.where(file_angles_deg > 180, file_angles_deg - 360, file_angles_deg)
    angles_deg, rows = np.unique(wrapped_deg, return_index=True)
    # A row at 360° may repeat the one at 0°.
    is_duplicate = ~np.isin(np.arange(len(table)), rows) & (file_angles_deg != 360)
    if (
        elevation_column is not None
        and len(elevations := table.get_distinct_values(elevation_column)[0]) > 1
    ):
        hint = f"set elevation to one of: {format_names(elevations)}"
    else:
        hint = "keep one row for each angle, or set elevation_column and elevation"
    table.reject_rows(is_duplicate, angle_column, f"occurs twice; {hint}")

    unclaimed_names = [table.names[column] for column in resolver.unclaimed]
    is_only_column = len(unclaimed_names) == 1 and not is_label_name(unclaimed_names[0])
    beam_columns = options.beam_columns or ("rest" if is_only_column else None)
    names, columns, values = select_beams(resolver, beam_columns)
    if options.missing_value is not None:
        values[values == options.missing_value] = np.nan

    def locate_value(row: int, beam_index: int | None) -> str:
        return table.locate_row(int(rows[row]), None if beam_index is None else columns[beam_index])

    role_columns = {angle_column, None if options.elevation is None else elevation_column}
    notes = tuple(describe_columns(table, columns, role_columns))
    headers = tuple(table.names[column] for column in columns)
    return AzimuthCut(names, headers, angles_deg, values[rows], notes, locate_value)


def _select_elevation(table: SourceTable, options: PatternOptions) -> SourceTable:
    if options.elevation is None:
        return table
    column = ColumnResolver(table, options).claim_column("elevation", _ELEVATION_HEADER)
    if column is None:
        raise InputError(f"{table.source} has no column named elevation; set elevation_column")
    is_selected = abs(table.read_numbers(column) - options.elevation) <= _ELEVATION_TOLERANCE
    if not is_selected.any():
        raise InputError(
            f"{table.source} has no row at elevation = {options.elevation:g}; "
            f"set it to one of: {format_names(table.get_distinct_values(column)[0])}"
        )
    return table.select_rows(is_selected)


def _parse_angles_deg(table: SourceTable, column: int, unit: str | None) -> FloatArray:
    angles = table.read_numbers(column, is_required=True)
    table.reject_rows((angles < -180) | (angles > 360), column, "is not an angle from -180 to 360")
    header_units = {word[:3] for word in split_header_words(table.names[column]).split()} & {
        "deg",
        "rad",
    }
    unit = unit or ("deg" if "°" in table.names[column] else min(header_units, default=None))
    if unit is None and abs(angles).max() < 6.3:
        raise InputError(
            f"{table.locate_row(0, column)}: angles no larger than {abs(angles).max():g} could be "
            'radians or degrees; set angle_unit = "rad" or "deg"'
        )
    if unit == "rad":
        table.reject_rows(abs(angles) > 6.3, column, "is too large for radians; check angle_unit")
        return np.degrees(angles).round(9)
    return angles
