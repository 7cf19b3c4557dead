"""Maps the columns of a trajectory table to quantities, and reads them in SI units."""

import re

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_VEHICLE_SIZE_M
from v2x_sim.formats.options import MobilityOptions
from v2x_sim.formats.tables.column_roles import (
    LENGTH_UNIT,
    METRES_PER_UNIT,
    TIME_HEADER,
    ColumnResolver,
    describe_time_column,
    format_names,
    get_column_unit,
    read_coordinates,
    read_times_s,
    split_header_words,
)
from v2x_sim.formats.tables.table import SourceTable

# Regular expressions over the output of `split_header_words`.
ID_HEADER = r"((veh|vehicle|car|track|object|node|agent|ue) ?)?id|veh|vehicle|car|track|node|name"
_TYPE_HEADER = r"((veh|vehicle|object|agent|v) ?)?(type|class)"
_HEADING_HEADER = r"(heading|bearing|course|angle)( deg(rees)?)?"
FRAME_HEADER = r"frame ?(id|index|idx|no|nr|num|number)?"
_Z_HEADER = rf"(pos(ition)? )?z( pos(ition)?)?{LENGTH_UNIT}?"
_ALTITUDE_HEADER = rf"(gps )?(alt|altitude|ele|elevation){LENGTH_UNIT}?"
_SIZE_HEADER_TEMPLATE = rf"((veh|vehicle|object|v) )?{{}}{LENGTH_UNIT}?"
_SIZE_ROLES = ("length", "width", "height")

_MAX_MEDIAN_WIDTH_M = 4.0  # above any road vehicle, and below a car's width in feet


class ColumnMap:
    """The column index of each role, or None where the table lacks it.

    Attributes:
        carrier: In SUMO's output, the vehicle in which a person is riding.
        kind: In SUMO's output, "vehicle" or "person".
        position: East and north.
        has_degree_headers: Whether the position columns are named longitude and latitude.
        sizes: Length, width and height.
    """

    def __init__(self, table: SourceTable, options: MobilityOptions, is_sumo: bool) -> None:
        self._options = options
        resolver = ColumnResolver(table, options)
        self.carrier = resolver.claim_column("carrier", "vehicle") if is_sumo else None
        self.kind = resolver.claim_column("kind", "kind") if is_sumo else None
        time = resolver.claim_column("time", FRAME_HEADER if options.frame_rate_hz else TIME_HEADER)
        self.id = resolver.claim_column("id", ID_HEADER)
        position, self.has_degree_headers = resolver.claim_position()
        _check_frame_rate(table, time, options)
        if time is None or position is None or (self.id is None and is_sumo):
            option_name = "time_column" if time is None else "id_column" if position else "x_column"
            headers = format_names([name for name in table.names if name]) or "no header"
            raise InputError(
                f"{table.source} needs columns for the time, and x and y or latitude and "
                f"longitude, but has: {headers}; rename them, or set options such as {option_name}"
            )
        self.time, self.position = time, position
        self.type = resolver.claim_column("type", _TYPE_HEADER)
        self.heading = resolver.claim_column("heading", _HEADING_HEADER)
        self.z = resolver.claim_column("z", _Z_HEADER)
        self.sizes = [
            resolver.claim_column(role, _SIZE_HEADER_TEMPLATE.format(role)) for role in _SIZE_ROLES
        ]
        self._unused_size_columns = self._drop_ambiguous_sizes()
        self._altitude_columns = resolver.claim_all(_ALTITUDE_HEADER) if self.z is None else []

    def read_times_s(self, table: SourceTable) -> FloatArray:
        """Return shape (row,): times in seconds, converted from frame numbers if necessary."""
        if frame_rate_hz := self._options.frame_rate_hz:
            frames = table.read_numbers(self.time, is_required=True)
            table.reject_rows(abs(frames) > 1e11, self.time, "is too large for a frame number")
            return frames / frame_rate_hz
        return read_times_s(table, self.time, self._options)

    def read_positions(self, table: SourceTable, in_degrees: bool) -> FloatArray:
        """Return shape (row, 2): longitude and latitude, or else metres east and north."""
        positions = read_coordinates(table, self.position, in_degrees, is_required=True)
        if in_degrees:
            return positions
        has_unit = [
            get_column_unit(table.names[column], METRES_PER_UNIT) is not None
            for column in self.position
        ]
        return positions * np.where(
            has_unit, 1.0, METRES_PER_UNIT[self._options.length_unit or "m"]
        )

    def read_elevations_m(self, table: SourceTable, is_required: bool) -> FloatArray | float:
        """Return shape (row,): z in metres, with 0 for an empty field unless `is_required`."""
        if self.z is None:
            return 0.0
        elevations_m = self._read_lengths_m(table, self.z, is_required)
        table.reject_rows(
            abs(elevations_m) > 1e4, self.z, "is beyond 10 km of z = 0; set length_unit"
        )
        return np.nan_to_num(elevations_m)

    def read_sizes_m(self, table: SourceTable) -> FloatArray:
        """Return shape (row, (length, width, height)), with NaN for a size that is absent."""
        sizes_m = np.full((len(table), len(self.sizes)), np.nan)
        for axis, column in enumerate(self.sizes):
            if column is not None:
                values_m = self._read_lengths_m(table, column, is_required=False)
                problem = f"is not a size from 0 to {MAX_VEHICLE_SIZE_M:,} m; check length_unit"
                table.reject_rows((values_m < 0) | (values_m > MAX_VEHICLE_SIZE_M), column, problem)
                sizes_m[:, axis] = values_m
        if self.sizes[1] is not None and not self._get_unit_m(table, self.sizes[1]):
            is_too_wide = sizes_m[:, 1] > _MAX_MEDIAN_WIDTH_M
            if 2 * is_too_wide.sum() > len(table):
                problem = 'is too wide for a vehicle in metres; set length_unit, such as "ft"'
                table.reject_rows(is_too_wide, self.sizes[1], problem)
        return sizes_m

    def get_notes(self, table: SourceTable) -> list[str]:
        """Return notes on assumed units and on unused columns."""
        notes = []
        if not self._options.frame_rate_hz:
            notes += describe_time_column(table, self.time, self._options)
        if self.id is None:
            notes.append("The table has no id column, and was read as one vehicle's log.")
        if self._unused_size_columns:
            columns = " and ".join(map(table.describe_column, self._unused_size_columns))
            notes.append(
                f"Sizes in {columns} were not used; "
                "name them with length_column, width_column or height_column."
            )
        if self._altitude_columns and table.get_filled_mask(self._altitude_columns[0]).any():
            name = table.names[self._altitude_columns[0]]
            notes.append(
                f"The altitudes in {name!r} were not used, since GPS altitude is imprecise; "
                f'set z_column = "{name}" to use them.'
            )
        return notes

    def has_length_unit(self, table: SourceTable) -> bool:
        """Return whether the options or the headers state the unit of x and y."""
        return all(self._get_unit_m(table, column) for column in self.position)

    def _drop_ambiguous_sizes(self) -> list[int]:
        """Unassign size columns, unless they are explicit or include both length and width.

        Otherwise `width` and `height` may be a bounding box, and `length` or `height` a log's
        distance or altitude.
        """
        if None not in self.sizes[:2]:
            return []
        dropped_columns = []
        for axis, (role, column) in enumerate(zip(_SIZE_ROLES, self.sizes, strict=True)):
            if column is not None and getattr(self._options, f"{role}_column") is None:
                dropped_columns.append(column)
                self.sizes[axis] = None
        return dropped_columns

    def _get_unit_m(self, table: SourceTable, column: int) -> float | None:
        option_unit_m = (
            METRES_PER_UNIT[self._options.length_unit] if self._options.length_unit else None
        )
        return get_column_unit(table.names[column], METRES_PER_UNIT) or option_unit_m

    def _read_lengths_m(self, table: SourceTable, column: int, is_required: bool) -> FloatArray:
        unit_m = self._get_unit_m(table, column)
        if unit_m is None and self._get_unit_m(table, self.position[0]) not in (None, 1.0):
            raise InputError(
                f"{table.source}: {table.describe_column(column)} has no unit, and "
                f"{table.describe_column(self.position[0])} is not in metres; set length_unit"
            )
        return table.read_numbers(column, is_required=is_required) * (unit_m or 1.0)


def _check_frame_rate(
    table: SourceTable, time_column: int | None, options: MobilityOptions
) -> None:
    """Reject a frame count as the only clock, unless the options give its rate or unit."""
    if options.frame_rate_hz and options.time_unit:
        raise InputError(
            f"frame_rate_hz ({options.frame_rate_hz:g}) and time_unit ({options.time_unit!r}) "
            "both give the unit of the time column; remove one"
        )
    if options.frame_rate_hz or options.time_unit:
        return
    for column in range(len(table.names)) if time_column is None else [time_column]:
        if re.fullmatch(FRAME_HEADER, split_header_words(table.names[column])):
            raise InputError(
                f"{table.source}: {table.describe_column(column)} counts frames, and their rate is "
                "unknown; set it in frames per second, such as frame_rate_hz = 25, or set "
                "time_column"
            )
