"""Summarises a trajectory file of any size in bounded memory."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from v2x_sim.array_types import FloatArray
from v2x_sim.formats.mobility.points import Points
from v2x_sim.formats.mobility.stream import PointStream
from v2x_sim.formats.mobility.trajectories import FileSize, get_median_size_m

_MAX_SUBSAMPLE_SIZE = 200_000
_MAX_TYPE_COUNT = 20
_MIN_MOVING_SPEED_MPS = 0.5
_MOTION_DTYPE = np.dtype([("time_s", np.float64), ("velocity_mps", np.float64, 2)])


@dataclass(frozen=True)
class MobilitySummary:
    """The statistics of a trajectory file that `v2x-sim inspect` prints and plots."""

    sample_count: int
    start_s: float
    median_s: float
    """The median time of the samples that are in motion, or else of all."""
    end_s: float
    sample_period_s: float | None
    """The most common interval between a road user's consecutive samples."""
    corners_m: FloatArray
    """Shape (point, (east, north)): points with the same bounding box as the traffic."""
    positions_m: dict[str, FloatArray]
    """By type, the most common first: a subsample with shape (point, (east, north))."""
    elevation_range_m: tuple[float, float]
    velocities_mps: FloatArray
    """Shape (sample, (east, north)): a subsample of the samples that are in motion."""
    sizes_m: dict[int, FileSize]
    """By index in `PointStream.road_users`: the median size in the first chunk that has it."""


def summarize_mobility(stream: PointStream) -> MobilitySummary:
    """Consume `stream` and summarise it."""
    point_count = 0
    start_s, end_s = math.inf, -math.inf
    corners_m, elevation_bounds_m = [], []
    interval_counts: Counter[float] = Counter()
    sizes_m: dict[int, FileSize] = {}
    point_subsamples, motion_subsamples = [], []
    stride = 1
    for chunk in filter(len, stream.iter_points()):
        point_count += len(chunk)
        start_s = min(start_s, chunk["time_s"].min())
        end_s = max(end_s, chunk["time_s"].max())
        corners_m += [chunk["position"].min(axis=0), chunk["position"].max(axis=0)]
        elevation_bounds_m += [chunk["elevation_m"].min(), chunk["elevation_m"].max()]
        chunk = chunk[np.lexsort((chunk["time_s"], chunk["road_user"]))]
        road_user_indices, first_rows = np.unique(chunk["road_user"], return_index=True)
        size_groups_m = np.split(chunk["size_m"], first_rows[1:])
        for index, group_m in zip(road_user_indices.tolist(), size_groups_m, strict=True):
            if index not in sizes_m:
                sizes_m[index] = get_median_size_m(group_m)
        motions, intervals_s = _compute_motions(chunk)
        interval_counts.update(intervals_s.round(6).tolist())
        point_subsamples.append(chunk[::stride].copy())
        motion_subsamples.append(motions[::stride].copy())
        if point_count > stride * _MAX_SUBSAMPLE_SIZE:
            point_subsamples = [np.concatenate(point_subsamples)[::2]]
            motion_subsamples = [np.concatenate(motion_subsamples)[::2]]
            stride *= 2
    points = np.concatenate(point_subsamples)
    motions = np.concatenate(motion_subsamples)
    motions = motions[np.hypot(*motions["velocity_mps"].T) > _MIN_MOVING_SPEED_MPS]
    types = ["person" if user.is_person else user.type for user in stream.road_users]
    point_types = np.array(types, object)[points["road_user"]]
    positions_m = {
        name: points["position"][point_types == name]
        for name, _ in Counter(point_types).most_common(_MAX_TYPE_COUNT)
    }
    times_s = (motions if len(motions) else points)["time_s"]
    return MobilitySummary(
        sample_count=point_count,
        start_s=start_s,
        median_s=float(np.quantile(times_s, 0.5, method="lower")),
        end_s=end_s,
        sample_period_s=interval_counts.most_common(1)[0][0] if interval_counts else None,
        corners_m=np.array(corners_m),
        positions_m=positions_m,
        elevation_range_m=(min(elevation_bounds_m), max(elevation_bounds_m)),
        velocities_mps=motions["velocity_mps"],
        sizes_m=sizes_m,
    )


def _compute_motions(points: Points) -> tuple[NDArray[np.void], FloatArray]:
    """Return a _MOTION_DTYPE record and the duration in s of each step between sorted points."""
    intervals_s = np.diff(points["time_s"])
    is_step = (np.diff(points["road_user"]) == 0) & (intervals_s.round(6) > 0)
    motions = np.empty(is_step.sum(), _MOTION_DTYPE)
    motions["time_s"] = points["time_s"][1:][is_step]
    displacements_m = np.diff(points["position"], axis=0)[is_step]
    motions["velocity_mps"] = displacements_m / intervals_s[is_step, None]
    return motions, intervals_s[is_step]
