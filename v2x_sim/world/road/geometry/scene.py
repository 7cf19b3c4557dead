"""The static objects of a road scenario. Lengths are in m, and angles run from +x towards +y."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray

WALL_CLEARANCE_M = 0.1  # closer than this, rounding errors decide an RSU's side of the wall


class Rsu(NamedTuple):
    """A roadside unit. Its panels are oriented relative to `bearing_deg`."""

    x_m: float
    y_m: float
    height_m: float
    """The height of the antenna above the RSU's base."""
    bearing_deg: float
    elevation_m: float = 0.0
    """z of the RSU's base."""

    @property
    def antenna_z_m(self) -> float:
        """The z coordinate of the antenna."""
        return self.elevation_m + self.height_m


class Wall(NamedTuple):
    """A vertical wall between two points, which obstructs and reflects."""

    x0_m: float
    y0_m: float
    x1_m: float
    y1_m: float
    height_m: float
    """z of the top edge."""


class Road(NamedTuple):
    """A straight two-way road, by its centre line. `lanes` counts both directions."""

    x0_m: float
    y0_m: float
    x1_m: float
    y1_m: float
    width_m: float
    lanes: int


class Building(NamedTuple):
    """A polygonal building with a flat roof."""

    outline_m: FloatArray
    """Shape (vertex, 2). The last vertex connects to the first."""
    height_m: float
    """z of the roof."""

    def get_walls(self) -> list[Wall]:
        """Return one wall for each edge of the outline that has a positive length."""
        vertices = self.outline_m.tolist()
        edges = zip(vertices, vertices[1:] + vertices[:1], strict=True)
        return [
            Wall(start[0], start[1], end[0], end[1], self.height_m)
            for start, end in edges
            if start != end
        ]

    def contains_point(self, x_m: float, y_m: float) -> bool:
        """Return whether the point is inside the outline, by the even-odd rule."""
        (west, south), (east, north) = self.outline_m.min(axis=0), self.outline_m.max(axis=0)
        if not (west <= x_m <= east and south <= y_m <= north):
            return False
        crossing_count = sum(
            x_m < x0 + (y_m - y0) * (x1 - x0) / (y1 - y0)
            for x0, y0, x1, y1, _ in self.get_walls()
            if (y0 > y_m) != (y1 > y_m)
        )
        return crossing_count % 2 == 1


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The RSUs, roads, walls and buildings of a scenario."""

    area_m: tuple[float, float, float, float]
    """West, south, east and north bounds, for figures."""
    units: tuple[Rsu, ...] = ()
    """The RSUs."""
    roads: tuple[Road, ...] = ()
    walls: tuple[Wall, ...] = ()
    """Free-standing walls, without those of the buildings."""
    buildings: tuple[Building, ...] = ()

    @cached_property
    def all_walls(self) -> FloatArray:
        """Free-standing walls and then the buildings', with shape (wall, field of Wall)."""
        walls = [
            *self.walls,
            *(wall for building in self.buildings for wall in building.get_walls()),
        ]
        return np.array(walls, np.float64).reshape(-1, len(Wall._fields))

    def find_obstacle(self, x_m: float, y_m: float, height_m: float) -> str | None:
        """Return "a wall" or "a building" if one contains the point with z = `height_m`."""
        tall_walls = self.all_walls[self.all_walls[:, 4] >= height_m]
        if (compute_segment_distances_m(tall_walls, x_m, y_m) < WALL_CLEARANCE_M).any():
            return "a wall"
        if any(
            building.height_m >= height_m and building.contains_point(x_m, y_m)
            for building in self.buildings
        ):
            return "a building"
        return None

    def is_on_road(self, x_m: float, y_m: float) -> bool:
        """Return whether the point is within half a road's width of its centre line."""
        roads = np.array(self.roads, np.float64).reshape(-1, len(Road._fields))
        return bool((compute_segment_distances_m(roads, x_m, y_m) < roads[:, 4] / 2).any())


def compute_segment_distances_m(segments: FloatArray, x_m: float, y_m: float) -> FloatArray:
    """Return the distance from a point to each segment, whose row begins x0, y0, x1, y1."""
    vectors_m, offsets_m = segments[:, 2:4] - segments[:, :2], (x_m, y_m) - segments[:, :2]
    fractions = np.clip((vectors_m * offsets_m).sum(axis=1) / (vectors_m**2).sum(axis=1), 0, 1)
    distances_m: FloatArray = np.linalg.norm(offsets_m - fractions[:, None] * vectors_m, axis=1)
    return distances_m


def compute_bounding_area(points_m: Sequence[Sequence[float]]) -> tuple[float, float, float, float]:
    """Return (west, south, east, north) of the (x, y) points, with a margin of 10 m."""
    xs, ys = [point[0] for point in points_m], [point[1] for point in points_m]
    return min(xs) - 10, min(ys) - 10, max(xs) + 10, max(ys) + 10
