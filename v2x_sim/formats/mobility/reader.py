"""Reads trajectories from SUMO's output, GPX, an ns-2 trace, or a table of times and positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_POINTS, check_count
from v2x_sim.formats.mobility import trajectories
from v2x_sim.formats.mobility.points import Points
from v2x_sim.formats.mobility.stream import PointStream, Reference
from v2x_sim.formats.mobility.trajectories import RecordedTrajectory
from v2x_sim.formats.options import MobilityOptions
from v2x_sim.formats.projection import LocalTangentPlane


@dataclass(frozen=True, eq=False)
class Mobility:
    """The trajectories of a file, in metres."""

    tracks: tuple[RecordedTrajectory, ...]
    """Sorted by start time, then by id. Never empty."""
    reference: Reference
    """The reference point of a vehicle's position: the middle of its front bumper, its centre, or
    the corner of its axis-aligned bounding box with the lowest x and y."""
    is_sumo: bool
    """Whether SUMO wrote the file, so that types refer to SUMO's vehicle classes."""
    origin: LocalTangentPlane | None
    """The location of (0, 0) if the file is in degrees. It is independent of window and area."""
    notes: tuple[str, ...]
    """What the reader assumed or skipped, as sentences for the report."""


def read_mobility(
    path: str | PathLike[str],
    window: Sequence[float] | None = None,
    area: Sequence[float] | None = None,
    **options: object,
) -> Mobility:
    """Stream a trajectory file, and keep the points within `window` and `area`, bounds included.

    Args:
        path: The file. Its format is detected from its extension and content.
        window: (start, end) in seconds on the file's clock.
        area: (west, south, east, north) in metres, in the coordinates of the result.
        **options: The fields of `MobilityOptions`.

    Raises:
        InputError: The file is invalid or ambiguous, or no point is selected.
    """
    if window is not None and not (len(window) == 2 and window[0] < window[1]):
        raise InputError(f"window is {list(window)}; use [start, end] in seconds, start first")
    if area is not None and not (len(area) == 4 and area[0] < area[2] and area[1] < area[3]):
        raise InputError(f"area is {list(area)}; use [west, south, east, north] in metres")
    stream = PointStream(Path(path), MobilityOptions.from_keywords(options))
    points = _collect_points(stream, window, area)
    notes = stream.notes
    road_users = list(stream.road_users)
    if not stream.is_sumo:  # in SUMO, a script may change a vehicle's type
        trajectories.validate_types(points, road_users, stream.location_prefix)
    if (is_passenger := trajectories.find_passengers(points, road_users)).any():
        points = points[~is_passenger]
        notes.append("Persons were left out while they rode in a vehicle.")
    is_gps_log = not stream.has_ids or stream.source.format_name == "GPX"
    point_count = len(points)
    points = trajectories.sort_points(points, road_users, stream.location_prefix, is_gps_log)
    if is_gps_log and len(points) < point_count:
        notes.append(f"{point_count - len(points):,} rows that repeat a time were left out.")
    displacements = trajectories.Displacements(points, stream.source.sample_period_s)
    if not stream.has_ids and len(points) > 1 and displacements.has_interleaved_vehicles():
        raise InputError(
            f"{path} has no id column, and its positions jump too often for one vehicle; "
            "set id_column, or check time_unit and length_unit"
        )
    jump_points = points[1:][displacements.is_jump]
    trajectories.validate_spellings(jump_points, stream.road_users, stream.location_prefix)
    if not stream.is_sumo and displacements.is_inconsistent(points["heading_deg"]):
        points["heading_deg"] = np.nan
        notes.append("Headings were not used: they are not degrees clockwise from north.")
    tracks = trajectories.split_trajectories(points, road_users, displacements.is_continuous)
    if split_count := len(tracks) - len({(track.id, track.is_person) for track in tracks}):
        notes.append(f"Trajectories were split at {split_count:,} gaps, jumps or changes of type.")
    return Mobility(tracks, stream.reference, stream.is_sumo, stream.origin, tuple(notes))


def _collect_points(
    stream: PointStream, window: Sequence[float] | None, area: Sequence[float] | None
) -> Points:
    chunks = []
    point_count = 0
    for points in stream.iter_points(*(window or ())):
        if area is not None:
            positions_m = points["position"]
            points = points[((positions_m >= area[:2]) & (positions_m <= area[2:])).all(axis=1)]
        chunks.append(points)
        point_count += len(points)
        check_count(stream.path, point_count, MAX_POINTS, "points", "narrow the window or the area")
    if not point_count:
        raise InputError(
            f"{stream.path} has nothing in the window {window} and the area {area}; widen them. "
            f"Its first point is at {stream.first_point_description}"
        )
    return np.concatenate(chunks)
