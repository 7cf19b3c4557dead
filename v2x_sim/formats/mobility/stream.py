"""Streams a trajectory file as chunks of points in metres."""

import math
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import numpy as np

from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_ROAD_USERS, check_count
from v2x_sim.formats.mobility.points import Points, RoadUserIndex, RowChunk
from v2x_sim.formats.mobility.sources import open_source
from v2x_sim.formats.options import MobilityOptions
from v2x_sim.formats.projection import LocalTangentPlane

Reference = Literal["front", "centre", "corner"]
"""The point of a vehicle that its position marks; see `Mobility.reference`."""

_MAX_SPEED_DEG_PER_S = 0.002  # 220 m/s
_MIN_SPEED_MPS = 0.05


class PointStream:
    """A single-use stream of points. The first two chunks determine the file's coordinate system.

    Attributes:
        road_users: The road users of the points yielded so far.
        origin: The location of (0, 0), or None if the file is in metres.
        location_prefix: Precedes a line number in messages, such as "a.csv, line".
        first_point_description: The time and position of the earliest point, for messages.
        notes: What was assumed or skipped. Complete once `iter_points` is exhausted.
    """

    def __init__(self, path: Path, options: MobilityOptions) -> None:
        self.path = path
        self.source = open_source(path, options)
        self.road_users = RoadUserIndex()
        self.reference: Reference = self.source.options.reference or "centre"
        self._missing_fix_count = 0
        chunks = self._iter_chunks()
        head = list(islice(chunks, 2))
        self._chunks = chain(head, chunks)
        head_road_users = RoadUserIndex()
        head_points = [
            chunk.read_points(np.isfinite(chunk.times_s), False, head_road_users) for chunk in head
        ]
        if not sum(map(len, head_points)):
            raise InputError(f"{path} contains no vehicles or persons; check how it was written")
        points = np.concatenate(head_points)
        first_chunk = head[0]
        self.is_sumo = first_chunk.is_sumo
        self.has_ids = first_chunk.columns.id is not None
        self.location_prefix = f"{first_chunk.table.source}, {first_chunk.table.row_noun}"
        first_point = points[np.lexsort((*points["position"].T, points["time_s"]))[0]]
        x, y = first_point["position"].tolist()
        in_degrees = _is_in_degrees(first_chunk, points, self.source.options)
        self.origin = LocalTangentPlane(y, x) if in_degrees else None
        position = "(0, 0)" if in_degrees else f"({x:g}, {y:g})"
        self.first_point_description = f"{first_point['time_s']:.15g} s and {position} m"
        self.notes = list(self._describe_assumptions(first_chunk))

    def iter_points(self, start_s: float = -math.inf, end_s: float = math.inf) -> Iterator[Points]:
        """Yield chunks of the points from `start_s` to `end_s` inclusive, in file order."""
        for chunk in self._chunks:
            if self.source.is_time_ordered and chunk.times_s.min() > end_s:
                return  # other formats may be sorted by vehicle
            is_in_window = (start_s <= chunk.times_s) & (chunk.times_s <= end_s)
            if is_in_window.any():
                points = chunk.read_points(is_in_window, self.origin is not None, self.road_users)
                if self.origin:
                    longitude_deg, latitude_deg = points["position"].T
                    points["position"] = self.origin.project_points(latitude_deg, longitude_deg)
                check_count(self.path, len(self.road_users), MAX_ROAD_USERS, "ids", "set a window")
                yield points
        if self._missing_fix_count:
            self.notes.append(f"{self._missing_fix_count:,} rows with no GPS fix were left out.")

    def _iter_chunks(self) -> Iterator[RowChunk]:
        for table in self.source.tables:
            if len(table):
                chunk = RowChunk(table, self.source)
                self._missing_fix_count += chunk.missing_fix_count
                if len(chunk.table):
                    yield chunk

    def _describe_assumptions(self, chunk: RowChunk) -> Iterator[str]:
        yield from self.source.notes
        if not self.is_sumo:
            yield from chunk.columns.get_notes(chunk.table)
        if not (self.is_sumo or self.origin or chunk.columns.has_length_unit(chunk.table)):
            yield "x and y have no unit and were read as metres; see length_unit."
        if self.origin:
            yield f"Positions are metres east and north of {self.origin}."
        if self.origin and self.is_sumo:
            yield "SUMO's headings count from its map's north, not from true north."
        if not self.source.options.reference:
            yield "Positions in the file were taken as the centres of the vehicles."


def _is_in_degrees(chunk: RowChunk, points: Points, options: MobilityOptions) -> bool:
    """Return whether x and y are degrees, from headers and options, or else range and speed.

    SUMO's file header is unreliable: with no projection, it states geo but writes metres.
    """
    if chunk.columns.has_degree_headers or options.coordinates or options.length_unit:
        return chunk.columns.has_degree_headers or options.coordinates == "degrees"
    positions = points["position"]
    if (abs(positions) > (180, 90)).any() or (np.ptp(positions, axis=0) > 3).any():
        return False
    points = points[np.lexsort((points["time_s"], points["road_user"]))]
    distances = np.hypot(*np.diff(points["position"], axis=0).T)
    intervals_s = np.diff(points["time_s"])
    is_moving = (np.diff(points["road_user"]) == 0) & (distances > 0) & (intervals_s > 1e-6)
    if is_moving.any():
        speed = np.median(distances[is_moving] / intervals_s[is_moving])
        if not _MAX_SPEED_DEG_PER_S < speed < _MIN_SPEED_MPS:
            return bool(speed <= _MAX_SPEED_DEG_PER_S)
    raise InputError(
        f"{chunk.table.locate_row(0)}: x and y ({positions[0, 0]:g}, {positions[0, 1]:g}) could be "
        'metres or longitude and latitude; set coordinates = "metres" or "degrees"'
    )
