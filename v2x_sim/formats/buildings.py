"""Reads buildings from a SUMO polygon file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from os import PathLike
from pathlib import Path

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.limits import MAX_CORNERS, check_count
from v2x_sim.formats.projection import LocalTangentPlane
from v2x_sim.formats.tables.column_roles import METRES_PER_UNIT, format_names
from v2x_sim.formats.xml_stream import iter_elements

_LEVEL_HEIGHT_M = 3.0
Corners = list[list[float]]
"""Shape (corner, 2). At these sizes, lists are several times faster than arrays."""
_TRUE_VALUES = ("1", "true", "yes", "on", "x", "t")  # as SUMO parses a boolean
_OPEN_STRUCTURES = {"roof", "canopy", "carport", "bridge"}  # values of OpenStreetMap's building tag
_LENGTH = re.compile(r"(\d{1,4}(?:[.,]\d+)?) ?(m|ft|'|)")
_METRES_PER_FOOT = METRES_PER_UNIT["ft"]
_MIN_EXTENT_M = 0.5  # of all polygons together; anything smaller is in degrees


@dataclass(frozen=True, eq=False)
class Building:
    """A building's footprint, and its height if the file states one."""

    id: str
    outline_m: FloatArray
    """Shape (corner, 2): east and north, anticlockwise. The first corner is not repeated."""
    height_m: float | None
    is_tagged: bool
    """Whether a type, a `building` parameter or a height identifies the polygon as a building."""


@dataclass(frozen=True)
class Buildings:
    """The result of `read_buildings`. `notes` states which polygons were skipped."""

    buildings: tuple[Building, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Polygon:
    """A `<poly>` element: its file location, its attributes, and its `<param>` values by key."""

    location: str
    attributes: dict[str, str]
    parameters: dict[str, str]

    @property
    def type(self) -> str:
        """SUMO's polygon type, such as `building.yes`; empty if there is none."""
        return self.attributes.get("type", "")

    @property
    def is_in_degrees(self) -> bool:
        """Whether the corners are longitude and latitude."""
        return self.attributes.get("geo", "").lower() in _TRUE_VALUES

    @cached_property
    def building_tag(self) -> str | None:
        """The value of OpenStreetMap's `building` tag, from the parameter or else the type."""
        key, _, value = self.type.lower().partition(".")
        tag = self.parameters.get("building", value if key.startswith("building") else "no")
        return None if tag.lower() == "no" else tag.lower()

    @property
    def is_candidate(self) -> bool:
        """Whether the polygon is tagged as a building, or has no type."""
        return self.building_tag is not None or not self.type

    @property
    def is_tagged(self) -> bool:
        """Whether a `building` tag or a height identifies the polygon as a building."""
        return self.building_tag is not None or self.height_m is not None

    @property
    def exclusion_reason(self) -> str | None:
        """Why a candidate has no walls at street level, or None if it has."""
        if self.building_tag in _OPEN_STRUCTURES:
            return "canopy or open structure"
        if "underground" in (self.building_tag, self.parameters.get("location")):
            return "underground"
        if self._get_length_m("min_height", "building:min_level"):
            return "raised above the ground"
        if not self.is_tagged and self.attributes.get("fill", "1").lower() not in _TRUE_VALUES:
            return "unfilled outline"
        return None

    @property
    def is_building(self) -> bool:
        """Whether the polygon is a candidate that has walls at street level."""
        return self.is_candidate and self.exclusion_reason is None

    def parse_corners(self) -> Corners:
        """Return the corners in the file's coordinates, without z."""
        shape = self.attributes.get("shape", "")
        max_x, max_y = (360, 90) if self.is_in_degrees else (1e9, 1e9)
        with suppress(ValueError):
            corners = [list(map(float, corner.split(","))) for corner in shape.split()]
            if set(map(len, corners)) in ({2}, {3}):
                corners = [corner[:2] for corner in corners]
                if all(abs(x) <= max_x and abs(y) <= max_y for x, y in corners):
                    return corners
        raise InputError(f'{self.location}: {shape[:60]!r} is not a shape; write "x,y x,y x,y"')

    @property
    def height_m(self) -> float | None:
        """The height from SUMO's attribute, or from OpenStreetMap tags that polyconvert kept."""
        return self._get_length_m("height", "building:levels")

    def _get_length_m(self, length_key: str, level_count_key: str) -> float | None:
        """Return the first positive value of the two keys in metres, or None."""
        for key, unit_m in ((length_key, 1.0), (level_count_key, _LEVEL_HEIGHT_M)):
            for values in (self.attributes, self.parameters):
                match = _LENGTH.fullmatch(values[key].strip()) if key in values else None
                if match and (value := float(match[1].replace(",", "."))) > 0:
                    return value * (_METRES_PER_FOOT if match[2] in ("ft", "'") else unit_m)
        return None


def read_buildings(
    path: str | PathLike[str],
    origin: LocalTangentPlane | None = None,
    area: Sequence[float] | None = None,
) -> Buildings:
    """Read the polygons that have walls, and are tagged as buildings or have no type.

    Args:
        path: A SUMO polygon file, optionally gzipped.
        origin: `Mobility.origin`, so that buildings and trajectories share a coordinate system.
            It is required for polygons in degrees, and must be None for polygons in metres.
        area: (west, south, east, north) in metres. Buildings whose bounding box does not intersect
            it are skipped.

    Raises:
        InputError: The file is invalid, has no buildings, or has them all on one side of `area`.
    """
    buildings = []
    other_type_counts: Counter[str] = Counter()
    exclusion_counts: Counter[str] = Counter()
    building_count = corner_count = 0
    bounds_m: Corners = []
    for polygon in iter_polygons(Path(path)):
        if not polygon.is_candidate:
            other_type_counts[polygon.type] += 1
            continue
        if reason := polygon.exclusion_reason:
            exclusion_counts[reason] += 1
            continue
        building_count += 1
        corners_m = _parse_corners_m(polygon, origin)
        xs, ys = zip(*bounds_m, *corners_m, strict=True)
        bounds_m = [[min(xs), min(ys)], [max(xs), max(ys)]]
        if (
            _intersects_area(corners_m, area)
            and (outline_m := _make_outline_m(corners_m)) is not None
        ):
            polygon_id = polygon.attributes.get("id", "")
            buildings.append(Building(polygon_id, outline_m, polygon.height_m, polygon.is_tagged))
            corner_count += len(outline_m)
            check_count(path, corner_count, MAX_CORNERS, "corners", "set a smaller area")
    other_types = format_names([name for name, _ in other_type_counts.most_common()])
    if not building_count and not exclusion_counts:
        raise InputError(
            f"{path} has no <poly> of the type building, but has: {other_types or 'none'}; "
            "give buildings that type, or write the file with SUMO's polyconvert"
        )
    if building_count:
        _check_coordinate_system(path, bounds_m, area)
    height_count = sum(building.height_m is not None for building in buildings)
    notes = [
        f"{len(buildings):,} of {building_count:,} buildings were used; "
        f"{height_count:,} state a height."
    ]
    if exclusion_counts:
        reasons = ", ".join(
            f"{reason} ({count:,})" for reason, count in exclusion_counts.most_common()
        )
        notes.append(f"Polygons with no walls at street level were left out: {reasons}.")
    if other_type_counts:
        notes.append(f"{other_type_counts.total():,} other polygons were left out: {other_types}.")
    return Buildings(tuple(buildings), tuple(notes))


def iter_polygons(path: Path) -> Iterator[Polygon]:
    """Yield every `<poly>` element, whether or not it is a building."""
    polygon = None
    for line_number, tag, attributes in iter_elements(path):
        if tag != "param":
            if polygon:
                yield polygon
            polygon = (
                Polygon(f"{path}, line {line_number}", attributes, {}) if tag == "poly" else None
            )
        elif polygon:
            polygon.parameters[attributes.get("key", "")] = attributes.get("value", "")
    if polygon:
        yield polygon


def _check_coordinate_system(
    path: str | PathLike[str], bounds_m: Corners, area: Sequence[float] | None
) -> None:
    """Check `bounds_m`, the south-west and north-east corners of all buildings, against `area`."""
    (west, south), (east, north) = bounds_m
    extent = f"x {west:.10g} to {east:.10g} and y {south:.10g} to {north:.10g}"
    hint = "write the file with polyconvert --net-file and the traffic's network"
    if max(east - west, north - south) < _MIN_EXTENT_M:
        raise InputError(
            f"{path}: the buildings span only {extent}, so they are not in metres; "
            f'set geo="1" on polygons in degrees, or {hint}'
        )
    if area is not None and not _intersects_area(bounds_m, area):
        raise InputError(
            f"{path}: the buildings span {extent}, and the traffic's area x {area[0]:.0f} to "
            f"{area[2]:.0f} and y {area[1]:.0f} to {area[3]:.0f}. If their coordinate systems "
            f"differ, {hint}; if the area has no buildings, remove mobility.buildings"
        )


def _parse_corners_m(polygon: Polygon, origin: LocalTangentPlane | None) -> Corners:
    corners = polygon.parse_corners()
    if polygon.is_in_degrees != (origin is not None):
        polygon_unit, traffic_unit = (
            ("degrees", "metres") if polygon.is_in_degrees else ("metres", "degrees")
        )
        raise InputError(
            f"{polygon.location}: this polygon is in {polygon_unit} and the trajectories are in "
            f"{traffic_unit}; write both in metres, with polyconvert --net-file and no "
            "--fcd-output.geo"
        )
    if origin:
        longitudes_deg, latitudes_deg = np.transpose(corners)
        corners = origin.project_points(latitudes_deg, longitudes_deg).tolist()
    return corners


def _make_outline_m(corners: Corners) -> FloatArray | None:
    """Return the distinct corners anticlockwise, or None if the polygon has zero area."""
    sides = [(start, end) for start, end in pairwise([*corners, corners[0]]) if start != end]
    twice_area_m2 = sum((x0 + x1 - 2 * corners[0][0]) * (y1 - y0) for (x0, y0), (x1, y1) in sides)
    if abs(twice_area_m2) < 1e-6:
        return None
    return np.array([start for start, _ in (sides if twice_area_m2 > 0 else sides[::-1])])


def _intersects_area(corners_m: Corners, area: Sequence[float] | None) -> bool:
    if area is None:
        return True
    west, south, east, north = area
    xs, ys = zip(*corners_m, strict=True)
    return bool(min(xs) <= east and max(xs) >= west and min(ys) <= north and max(ys) >= south)
