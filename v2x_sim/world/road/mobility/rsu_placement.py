"""Places RSUs beside imported traffic, for studies that list none.

The map is divided into square tiles, and each tile gets one RSU near the centroid of its traffic.
Unlike the point of highest density, the centroid is stable under small changes of the traffic.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.errors import InputError
from v2x_sim.world.road.geometry.scene import Rsu, Scene
from v2x_sim.world.road.mobility.trajectories import Trajectory, resample_by_distance

_RESOLUTION_M = 1.0
_NEIGHBOURHOOD_RADIUS_M = 10.0  # traffic this close counts as the same section of a road
_MAX_SEARCH_DISTANCE_M = 60.0  # from a vehicle to the edge of its road
_MIN_CLEARANCE_M = 2.0  # from the traffic, where a building prevents the requested offset
# Tiles with centroids closer than this fraction of their width are merged, because a road may
# clip only the corner of a tile, or follow its edge.
_MIN_SEPARATION_FRACTION = 0.7
_PREFERRED_SIDE = np.array([0.6, -0.8])  # south or east of the road, for either direction of travel


def add_roadside_rsus(
    scene: Scene,
    trajectories: Sequence[Trajectory],
    spacing_m: float,
    offset_m: float,
    height_m: float,
) -> Scene:
    """Return `scene` with RSUs that face the traffic, sorted by position.

    Args:
        scene: Its walls and buildings restrict the positions.
        trajectories: The vehicles to serve.
        spacing_m: The width of a tile.
        offset_m: The distance from an RSU to the nearest traffic, if buildings allow it.
        height_m: The antenna height.
    """
    grid = _TrafficGrid(scene, trajectories)
    rsus = []
    for untried_indices in grid.group_by_tile(spacing_m):
        while len(untried_indices):
            point_m = grid.points_m[untried_indices[0]]
            if rsu := grid.make_roadside_rsu(point_m, offset_m, height_m):
                rsus.append(rsu)
                break
            is_neighbour = np.isin(untried_indices, grid.find_neighbours(point_m))
            untried_indices = untried_indices[~is_neighbour]
    if not rsus:
        raise InputError(
            "mobility: buildings or other traffic leave no position for an RSU within "
            f"{_MAX_SEARCH_DISTANCE_M:g} m of the road; check mobility.buildings, or list "
            "[[scenario.unit]]"
        )
    return replace(scene, units=tuple(sorted(rsus)))


class _TrafficGrid:
    """One point for each square metre that traffic crosses, with a heading and a visit count."""

    def __init__(self, scene: Scene, trajectories: Sequence[Trajectory]) -> None:
        from scipy.spatial import KDTree

        samples = np.vstack([resample_by_distance(trajectory) for trajectory in trajectories])
        grid_keys = np.floor(samples[:, :2] / _RESOLUTION_M) @ (1, 1j)
        _, indices, self._visit_counts = np.unique(grid_keys, return_index=True, return_counts=True)
        self.points_m = samples[indices, :2]
        self._headings = samples[indices, 2]
        self._elevations_m = samples[indices, 3]
        self._tree = KDTree(self.points_m)
        self._scene = scene
        outlines_m = [building.outline_m for building in scene.buildings]
        bounds_m = [(outline_m.min(axis=0), outline_m.max(axis=0)) for outline_m in outlines_m]
        self._building_bounds_m = np.reshape(bounds_m, (-1, 2, 2))

    def find_neighbours(self, point_m: FloatArray) -> IntArray:
        """Return the indices of the points in the same section of road as `point_m`."""
        return np.array(self._tree.query_ball_point(point_m, _NEIGHBOURHOOD_RADIUS_M), np.int64)

    def group_by_tile(self, width_m: float) -> list[IntArray]:
        """Return the point indices of each tile, sorted by distance from the tile's centroid."""
        tile_keys = np.floor(self.points_m / width_m) @ (1, 1j)
        tile_indices = np.unique(tile_keys, return_inverse=True)[1]
        while True:
            centroids_m = self._compute_centroids_m(tile_indices)
            merged_indices = _merge_close_tiles(centroids_m, _MIN_SEPARATION_FRACTION * width_m)
            if merged_indices is None:
                break
            tile_indices = merged_indices[tile_indices]
        distances_m = np.hypot(*(self.points_m - centroids_m[tile_indices]).T)
        order = np.lexsort((distances_m, tile_indices))
        return np.split(order, np.cumsum(np.bincount(tile_indices))[:-1])

    def make_roadside_rsu(
        self, point_m: FloatArray, offset_m: float, height_m: float
    ) -> Rsu | None:
        """Return an RSU that faces the road at `point_m`, or None if both sides are obstructed."""
        neighbours = self.find_neighbours(point_m)
        # Doubling the headings makes those of the two directions of travel equal.
        doubled_directions = np.exp(2j * self._headings[neighbours])
        road_angle = np.angle(self._visit_counts[neighbours] @ doubled_directions) / 2
        right = np.array([math.sin(road_angle), -math.cos(road_angle)])
        distances_m = np.arange(_RESOLUTION_M, _MAX_SEARCH_DISTANCE_M + offset_m, _RESOLUTION_M)
        for normal in (right, -right) if right @ _PREFERRED_SIDE > 0 else (-right, right):
            positions_m = point_m + distances_m[:, None] * normal
            if position_m := self._find_clear_position(positions_m, offset_m):
                bearing_deg = math.degrees(math.atan2(-normal[1], -normal[0])) % 360
                # The RSU is level with the nearest road, which is not always that of `point_m`.
                elevation_m = float(self._elevations_m[self._tree.query(position_m)[1]])
                return Rsu(position_m[0], position_m[1], height_m, bearing_deg, elevation_m)
        return None

    def _compute_centroids_m(self, tile_indices: IntArray) -> FloatArray:
        sums_m = [
            np.bincount(tile_indices, self._visit_counts * coordinates_m)
            for coordinates_m in self.points_m.T
        ]
        return np.transpose(sums_m / np.bincount(tile_indices, self._visit_counts))

    def _find_clear_position(self, positions_m: FloatArray, offset_m: float) -> list[float] | None:
        """Return the first position `offset_m` from all traffic, or the last before a building."""
        is_nearby = (
            (self._building_bounds_m[:, 0] - _RESOLUTION_M <= positions_m.max(axis=0))
            & (self._building_bounds_m[:, 1] + _RESOLUTION_M >= positions_m.min(axis=0))
        ).all(axis=1)
        buildings = tuple(self._scene.buildings[index] for index in np.flatnonzero(is_nearby))
        local_scene = replace(self._scene, buildings=buildings)
        # Rounded, so that a floating-point error does not add a step.
        clearances_m = np.round(self._tree.query(positions_m)[0], 3)
        clear_position_m = None
        for position_m, clearance_m in zip(positions_m.tolist(), clearances_m, strict=True):
            if local_scene.find_obstacle(position_m[0], position_m[1], -math.inf):
                break
            is_clear = clearance_m >= min(offset_m, _MIN_CLEARANCE_M)
            clear_position_m = position_m if is_clear else None
            if clearance_m >= offset_m:
                break
        return clear_position_m


def _merge_close_tiles(centroids_m: FloatArray, min_distance_m: float) -> IntArray | None:
    """Merge close pairs of tiles, closest first. Return each tile's new index, or None if none."""
    from scipy.spatial import KDTree

    pairs = KDTree(centroids_m).query_pairs(min_distance_m)
    if not pairs:
        return None
    labels, unmerged = np.arange(len(centroids_m)), set(range(len(centroids_m)))
    for first, second in sorted(
        pairs, key=lambda pair: (math.dist(*centroids_m[list(pair)]), pair)
    ):
        if {first, second} <= unmerged:
            unmerged -= {first, second}
            labels[second] = first
    return np.unique(labels, return_inverse=True)[1]
