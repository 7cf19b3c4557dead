"""Sorts and validates points, and splits them into continuous trajectories.

A `location_prefix` precedes the line numbers in error messages, as "a.csv, line" does.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.errors import InputError
from v2x_sim.formats.mobility.points import Points, RoadUser, RoadUserIndex

_MAX_GAP_PERIODS = 3.5  # a trajectory ends where more than two consecutive samples are missing
# A displacement that exceeds both of these is a jump (a teleport), and also ends a trajectory.
_JUMP_DISTANCE_M = 30.0
_JUMP_SPEED_MPS = 150.0
_MAX_ANOMALY_FRACTION = 0.1  # of a GPS log's steps; more suggest several vehicles

FileSize = tuple[float | None, ...]
"""Length, width and height in metres from a table's size columns; None for each that it lacks."""


@dataclass(frozen=True, eq=False)
class RecordedTrajectory:
    """A continuous segment of one road user's path, within which interpolation is valid.

    A road user that leaves the area and returns, rides in a vehicle or is teleported has several.
    """

    id: str
    type: str
    """As in the file; empty if the file has no types."""
    is_person: bool
    times_s: FloatArray
    """Shape (point,), on the file's clock, strictly increasing. There may be only one point."""
    positions_m: FloatArray
    """Shape (point, 2): east and north."""
    headings_deg: FloatArray
    """Shape (point,), clockwise from north; NaN where the file has none."""
    elevations_m: FloatArray
    """Shape (point,): z of the road surface; 0 where the file has none."""
    size_m: FileSize
    """The median over the points."""


def validate_types(points: Points, road_users: list[RoadUser], location_prefix: str) -> None:
    """Raise InputError if one id has two types."""
    first_occurrences: dict[tuple[str, bool], tuple[str, int]] = {}
    for index, row in zip(*np.unique(points["road_user"], return_index=True), strict=True):
        road_user = road_users[index]
        line_number = points["line"][row]
        first_type, first_line_number = first_occurrences.setdefault(
            (road_user.id, road_user.is_person), (road_user.type, line_number)
        )
        if first_type != road_user.type:
            raise InputError(
                f"{location_prefix}s {first_line_number} and {line_number}: {road_user.id} is both "
                f"{first_type!r} and {road_user.type!r}; give each id one type"
            )


def validate_spellings(
    jump_points: Points, road_users: RoadUserIndex, location_prefix: str
) -> None:
    """Raise InputError if an id that merges two spellings jumps, as two vehicles would."""
    ids = [road_user.id for road_user in road_users]
    for index, row in zip(*np.unique(jump_points["road_user"], return_index=True), strict=True):
        if variant := road_users.spelling_variants.get(ids[index]):
            raise InputError(
                f"{location_prefix} {jump_points['line'][row]}: {ids[index]!r} and {variant!r} are "
                "read as one id, but are too far apart for one vehicle; rename one, or spell them "
                "identically"
            )


def find_passengers(points: Points, road_users: list[RoadUser]) -> BoolArray:
    """Return shape (point,): whether the point is a person at a vehicle's time and position.

    SUMO's default output has no other indication that a person is riding in a vehicle.
    """
    is_person: BoolArray = np.array([user.is_person for user in road_users])[points["road_user"]]
    if not is_person.any():
        return is_person
    # Group coincident points, with any vehicle first in its group.
    order = np.lexsort((is_person, *points["position"].T, points["time_s"]))
    is_new_position = np.diff(points["position"][order], axis=0).any(axis=1)
    is_group_start = np.append(True, is_new_position | (np.diff(points["time_s"][order]) != 0))
    has_vehicle = np.empty_like(is_person)
    has_vehicle[order] = ~is_person[order][is_group_start][np.cumsum(is_group_start) - 1]
    return np.logical_and(is_person, has_vehicle)


def sort_points(
    points: Points, road_users: list[RoadUser], location_prefix: str, is_gps_log: bool
) -> Points:
    """Sort by road user and time, and drop duplicates.

    Two positions at one time raise InputError, unless `is_gps_log` and they are rare. The first of
    them is then kept.
    """
    points = points[np.lexsort((points["time_s"], points["road_user"]))]
    is_repeated = (np.diff(points["road_user"]) == 0) & (np.diff(points["time_s"]) == 0)
    if not is_repeated.any():
        return points
    is_conflict = is_repeated & np.diff(points["position"], axis=0).any(axis=1)
    max_conflict_count = _MAX_ANOMALY_FRACTION * len(points) if is_gps_log else 0
    if is_conflict.sum() > max_conflict_count:
        first, second = points[is_conflict.argmax() :][:2]
        raise InputError(
            f"{location_prefix}s {first['line']} and {second['line']}: "
            f"{road_users[first['road_user']].id} has two positions at {first['time_s']:.15g} s; "
            "give each vehicle a unique id (see id_column), or write more precise times"
        )
    return points.compress(np.append(True, ~is_repeated))


class Displacements:
    """The steps between consecutive points.

    Args:
        points: The result of `sort_points`.
        sample_period_s: The sampling period. If None, each road user's median interval is used.

    Attributes:
        is_jump: Shape (point - 1,): whether the road user was teleported.
        is_continuous: Shape (point - 1,): whether both points belong to one trajectory.
    """

    def __init__(self, points: Points, sample_period_s: float | None) -> None:
        self._intervals_s = intervals_s = np.diff(points["time_s"])
        self._east_m, self._north_m = np.diff(points["position"], axis=0).T
        self._distances_m = distances_m = np.hypot(self._east_m, self._north_m)
        is_same_user = np.diff(points["road_user"]) == 0
        periods_s = np.zeros_like(intervals_s)
        periods_s[is_same_user] = sample_period_s or _compute_group_medians(
            intervals_s[is_same_user], points["road_user"][1:][is_same_user]
        )
        self.is_jump: BoolArray = (
            is_same_user
            & (distances_m > _JUMP_DISTANCE_M)
            & (distances_m > _JUMP_SPEED_MPS * intervals_s)
        )
        self.is_continuous: BoolArray = (
            is_same_user & (intervals_s <= _MAX_GAP_PERIODS * periods_s) & ~self.is_jump
        )

    def has_interleaved_vehicles(self) -> bool:
        """Return whether the steps jump, or reverse at speed, too often for a single vehicle."""
        is_fast = self._distances_m > np.maximum(10.0, 10.0 * self._intervals_s)
        east_m, north_m = self._east_m, self._north_m
        is_reversal = east_m[1:] * east_m[:-1] + north_m[1:] * north_m[:-1] < 0
        is_anomaly = self.is_jump | np.append(False, is_reversal & is_fast[1:] & is_fast[:-1])
        return bool(is_anomaly.sum() > _MAX_ANOMALY_FRACTION * len(is_anomaly))

    def is_inconsistent(self, headings_deg: FloatArray) -> bool:
        """Return whether over a quarter of the headings are 20° off the direction of travel.

        This detects radians, and angles measured from east. Steps under 2 m/s are ignored.
        """
        travel_deg = np.degrees(np.arctan2(self._east_m, self._north_m))
        errors_deg = abs((travel_deg - headings_deg[1:] + 180) % 360 - 180)
        is_moving = self._distances_m > 2 * self._intervals_s
        is_comparable = self.is_continuous & is_moving & ~np.isnan(errors_deg)
        return bool(4 * (errors_deg[is_comparable] > 20).sum() > is_comparable.sum())


def _compute_group_medians(values: FloatArray, groups: IntArray) -> FloatArray:
    """Return, for each value, the lower median of its group. `groups` must be sorted."""
    group_sizes = np.unique(groups, return_counts=True)[1]
    median_indices = np.cumsum(group_sizes) - group_sizes + (group_sizes - 1) // 2
    return values[np.lexsort((values, groups))[median_indices]].repeat(group_sizes)


def get_median_size_m(sizes_m: FloatArray) -> FileSize:
    """Return the median of shape (point, (length, width, height)), rounded to 0.1 mm.

    NaN is ignored, and so is 0 unless all sizes are 0.
    """
    valid_sizes_m = [axis[axis > 0] if (axis > 0).any() else axis[axis == 0] for axis in sizes_m.T]
    return tuple(round(float(np.median(axis)), 4) if len(axis) else None for axis in valid_sizes_m)


def split_trajectories(
    points: Points, road_users: list[RoadUser], is_continuous: BoolArray
) -> tuple[RecordedTrajectory, ...]:
    """Split sorted points by `Displacements.is_continuous`, and sort by start time, then id."""
    has_sizes = not np.isnan(points["size_m"]).all()
    boundaries = [0, *(np.flatnonzero(~is_continuous) + 1).tolist(), len(points)]
    tracks = []
    for start, stop in pairwise(boundaries):
        segment = points[start:stop]
        road_user = road_users[segment["road_user"][0]]
        tracks.append(
            RecordedTrajectory(
                id=road_user.id,
                type=road_user.type,
                is_person=road_user.is_person,
                times_s=segment["time_s"],
                positions_m=segment["position"],
                headings_deg=segment["heading_deg"],
                elevations_m=segment["elevation_m"],
                size_m=get_median_size_m(segment["size_m"]) if has_sizes else (None,) * 3,
            )
        )
    return tuple(sorted(tracks, key=lambda track: (track.times_s[0], track.id, track.is_person)))
