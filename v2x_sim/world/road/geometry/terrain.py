"""Estimates the ground elevation from the z coordinates of imported trajectories."""

from collections.abc import Sequence

import numpy as np

from v2x_sim.world.road.mobility.trajectories import Trajectory, sample_road_surface_m

_SEARCH_MARGIN_M = 20.0  # beyond the nearest road, to include one that passes under it
_LEVEL_SEPARATION_M = 3.0  # a road at least this much lower than the nearest is another level
_MAX_GRADE = 0.15


class Terrain:
    """Looks up the elevation of the lowest road near a position."""

    def __init__(self, trajectories: Sequence[Trajectory]) -> None:
        from scipy.spatial import KDTree

        points_m = sample_road_surface_m(trajectories)
        self._points_m = points_m[np.unique(points_m.round(), axis=0, return_index=True)[1]]
        self._tree = KDTree(self._points_m[:, :2])

    def describe_elevations(self) -> str:
        """Return a note for the report."""
        elevations_m = self._points_m[:, 2]
        return (
            f"Vehicles are at the file's z, from {elevations_m.min():z.1f} to "
            f"{elevations_m.max():z.1f} m. Buildings and automatically placed RSUs are level with "
            "the road beside them. Terrain and bridge decks do not block."
        )

    def get_elevation_m(self, x_m: float, y_m: float) -> float:
        """Return z of the nearest road, or of a lower level near it, as under a bridge."""
        distance_m, nearest_index = self._tree.query((x_m, y_m))
        nearest_m = self._points_m[nearest_index]
        indices = self._tree.query_ball_point((x_m, y_m), distance_m + _SEARCH_MARGIN_M)
        nearby_m = self._points_m[np.array(indices, np.int64)]
        offsets_m = nearest_m - nearby_m
        min_drop_m = np.maximum(_LEVEL_SEPARATION_M, _MAX_GRADE * np.hypot(*offsets_m[:, :2].T))
        lower_m = nearby_m[offsets_m[:, 2] >= min_drop_m]
        if not len(lower_m):
            return float(nearest_m[2])
        return float(lower_m[np.hypot(*(lower_m[:, :2] - (x_m, y_m)).T).argmin(), 2])
