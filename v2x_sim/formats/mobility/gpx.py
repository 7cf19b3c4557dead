"""Converts GPX 1.0 and 1.1 tracks to tables with standard headers. Each `<trk>` is one vehicle."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from v2x_sim.errors import InputError
from v2x_sim.formats.tables.table import SourceTable, make_text_columns
from v2x_sim.formats.xml_stream import TEXT, iter_elements

_COLUMN_NAMES = ("id", "x", "y", "time", "ele")
_CHUNK_ROW_COUNT = 5000
_POINT_TERMINATORS = {"trkpt", "trkseg", "trk", "rte", "wpt", "metadata"}

_TrackPoint = tuple[int, list[str | None]]
"""A line number, and a value for each of _COLUMN_NAMES."""


def iter_gpx_tables(path: Path) -> Iterator[SourceTable]:
    """Yield a row for each `<trkpt>`. Its id is the number of its `<trk>`, from 1."""
    points: list[_TrackPoint] = []
    for point in _iter_track_points(path):
        if len(points) == _CHUNK_ROW_COUNT:
            yield _make_table(path, points)
            points = []
        points.append(point)
    if not points:
        raise InputError(
            f"{path} has no <trkpt>; export a recorded track, since routes and waypoints do not "
            "describe motion"
        )
    yield _make_table(path, points)


def _iter_track_points(path: Path) -> Iterator[_TrackPoint]:
    track_number = point_line_number = 0
    children: dict[str, dict[str, str]] = {}
    """The attributes of the open `<trkpt>` and of its descendants, by tag."""
    for line_number, qualified_tag, attributes in iter_elements(path, include_text=True):
        tag = qualified_tag.rpartition(":")[2]
        if children and tag in _POINT_TERMINATORS:
            yield _make_point(path, point_line_number, track_number, children)
            children = {}
        if tag == "trk":
            track_number += 1
        elif tag == "trkpt":
            point_line_number = line_number
        if children or tag == "trkpt":
            children.setdefault(tag, attributes)
    if children:
        yield _make_point(path, point_line_number, track_number, children)


def _make_point(
    path: Path, line_number: int, track_number: int, children: dict[str, dict[str, str]]
) -> _TrackPoint:
    time, elevation = (children.get(tag, {}).get(TEXT, "").strip() for tag in ("time", "ele"))
    if not time:
        raise InputError(
            f"{path}, line {line_number}: <trkpt> has no <time>; "
            "export the track with its timestamps"
        )
    position = children["trkpt"].get("lon"), children["trkpt"].get("lat")
    return line_number, [str(track_number), *position, time, elevation or None]


def _make_table(path: Path, points: list[_TrackPoint]) -> SourceTable:
    columns = make_text_columns([value for _, row in points for value in row], len(_COLUMN_NAMES))
    line_numbers = np.array([line_number for line_number, _ in points])
    return SourceTable(
        str(path), _COLUMN_NAMES, columns, line_numbers, "line", has_column_numbers=False
    )
