"""Converts chunks of a trajectory table to arrays of points: road user, time and position."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from v2x_sim.array_types import BoolArray, IntArray
from v2x_sim.formats.mobility.column_map import ColumnMap
from v2x_sim.formats.mobility.sources import Source
from v2x_sim.formats.tables.table import SourceTable, normalize_label

_PERSON_TYPES = {"default_pedtype", "ped", "pedestrian", "person"}
_IMPLICIT_ID = "1"  # of the vehicle in a table with no id column

POINT_DTYPE = np.dtype(
    [
        ("road_user", np.int64),  # an index from RoadUserIndex
        ("line", np.int64),  # the line number in the file
        ("time_s", np.float64),
        ("position", np.float64, 2),  # east and north; degrees until PointStream projects them
        ("elevation_m", np.float64),
        ("heading_deg", np.float64),
        ("size_m", np.float32, 3),  # length, width and height
    ]
)
Points = NDArray[np.void]
"""A one-dimensional structured array of POINT_DTYPE."""


class RoadUser(NamedTuple):
    """A vehicle or a person, with the id and the type that the file gives it."""

    id: str
    type: str
    is_person: bool


class RoadUserIndex(dict[RoadUser, int]):
    """Maps road users to indices. Looking up a new one assigns it the next index.

    Attributes:
        spelling_variants: For each id or type with several spellings, the first spelling mapped to
            another one.
    """

    def __init__(self) -> None:
        self._first_spellings: dict[str, str] = {}
        self.spelling_variants: dict[str, str] = {}

    def __missing__(self, road_user: RoadUser) -> int:
        return self.setdefault(road_user, len(self))

    def unify_spellings(self, texts: list[str]) -> list[str]:
        """Replace each id or type by the first spelling that had the same `normalize_label` key."""
        spellings = [
            self._first_spellings.setdefault(normalize_label(text), text) for text in texts
        ]
        pairs = zip(spellings, texts, strict=True)
        self.spelling_variants |= {spelling: text for spelling, text in pairs if spelling != text}
        return spellings


class RowChunk:
    """Consecutive rows of a file. Only times are parsed eagerly, so a time window skips the rest.

    Attributes:
        table: The rows, without those that have no GPS fix.
        missing_fix_count: The number of rows that had no GPS fix.
        times_s: Shape (row,).
    """

    def __init__(self, table: SourceTable, source: Source) -> None:
        self.is_sumo = source.format_name == "SUMO"
        self.columns = ColumnMap(table, source.options, self.is_sumo)
        self.missing_fix_count = 0
        if self.columns.has_degree_headers or source.options.coordinates == "degrees":
            has_fix = _has_fix(table, self.columns.position)
            self.missing_fix_count = int((~has_fix).sum())
            table = table.select_rows(has_fix)
        self.table = table
        self.times_s = self.columns.read_times_s(table) if len(table) else np.empty(0)

    def read_points(self, mask: BoolArray, in_degrees: bool, road_users: RoadUserIndex) -> Points:
        """Parse rows to points, skipping passengers that SUMO marks as such.

        Args:
            mask: Shape (row,): the rows to parse.
            in_degrees: Whether positions are longitude and latitude. They are not projected.
            road_users: Updated with any new road users.
        """
        columns = self.columns
        if columns.carrier is not None:
            mask = mask & ~self.table.get_filled_mask(columns.carrier)
        table = self.table.select_rows(mask)
        points = np.empty(len(table), POINT_DTYPE)
        points["road_user"] = self._read_road_user_indices(table, road_users)
        points["line"] = table.line_numbers
        points["time_s"] = self.times_s[mask]
        points["position"] = columns.read_positions(table, in_degrees)
        points["elevation_m"] = columns.read_elevations_m(table, is_required=not self.is_sumo)
        points["heading_deg"] = (
            np.nan if columns.heading is None else table.read_numbers(columns.heading) % 360
        )
        points["size_m"] = columns.read_sizes_m(table)
        return points

    def _read_road_user_indices(self, table: SourceTable, road_users: RoadUserIndex) -> IntArray:
        id_column = self.columns.id
        ids, id_codes = _encode_column(table, id_column, _IMPLICIT_ID)
        types, type_codes = _encode_column(table, self.columns.type, "")
        kinds, kind_codes = _encode_column(table, self.columns.kind, "")
        if id_column is not None and "" in ids:
            is_empty = ~table.get_filled_mask(id_column)
            table.reject_rows(is_empty, id_column, "has no value; give every row an id")
        if not self.is_sumo:  # in hand-edited tables CAR is car, but SUMO is case-sensitive
            ids = road_users.unify_spellings(ids)
            types = road_users.unify_spellings(types)
        # Look up each distinct combination of id, type and kind once.
        shape = [max(1, len(texts)) for texts in (ids, types, kinds)]
        row_keys = np.ravel_multi_index((id_codes, type_codes, kind_codes), shape)
        keys, key_indices = np.unique(row_keys, return_inverse=True)
        indices = []
        for id_code, type_code, kind_code in np.transpose(np.unravel_index(keys, shape)).tolist():
            is_person = kinds[kind_code] == "person" or types[type_code].lower() in _PERSON_TYPES
            indices.append(road_users[RoadUser(ids[id_code], types[type_code], is_person)])
        return np.array(indices, np.int64)[key_indices]


def _encode_column(
    table: SourceTable, column: int | None, default: str
) -> tuple[list[str], IntArray]:
    """Return the distinct values and each row's index. An absent column is all `default`."""
    if column is None:
        return [default], np.zeros(len(table), np.int64)
    return table.get_distinct_values(column)


def _has_fix(table: SourceTable, position_columns: tuple[int, int]) -> BoolArray:
    """Return shape (row,): False where a GPS receiver logged no position, or (0, 0) for none."""
    positions_deg = table.read_matrix(position_columns)
    is_empty = np.isnan(positions_deg).all(axis=1)
    is_zero = (positions_deg == 0).all(axis=1)
    is_track_near_zero = (abs(positions_deg[~is_zero]) < 1).all(axis=1).any()
    has_fix: BoolArray = ~is_empty & (~is_zero | is_track_near_zero)
    return has_fix
