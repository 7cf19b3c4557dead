"""The walls of a scene as compiled code reads them, and the test whether they obstruct a path."""

from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.radio.antenna import ComplexArray
from v2x_sim.world.road.geometry.box_grid import BoxGrid, build_box_grid, find_overlapping_boxes
from v2x_sim.world.road.geometry.primitives import (
    compute_swept_box,
    get_point,
    interpolate_points,
)

NO_WALL = -1
CONTACT_DISTANCE_M = 1e-6  # a point this close to a wall's plane is on neither side of it
_CURVE_MARGIN_M = 0.5  # how far a turning vehicle's paths can stray from their swept box


class WallFrame(NamedTuple):
    """A wall as its first end, the unit vector towards its second, its length and its top's z."""

    x_m: float
    y_m: float
    cos: float
    sin: float
    length_m: float
    top_m: float


class WallIndex(NamedTuple):
    """All walls, in the order of `Scene.all_walls`."""

    frames: FloatArray
    """Shape (wall, field of WallFrame)."""
    grid: BoxGrid


def build_wall_index(walls: FloatArray) -> WallIndex:
    """Index `Scene.all_walls`."""
    starts_m, ends_m = walls[:, :2], walls[:, 2:4]
    length_m = np.linalg.norm(ends_m - starts_m, axis=1, keepdims=True)
    frames = np.hstack([starts_m, (ends_m - starts_m) / length_m, length_m, walls[:, 4:]])
    boxes_m = np.hstack([np.minimum(starts_m, ends_m), np.maximum(starts_m, ends_m)])
    return WallIndex(frames, build_box_grid(boxes_m))


def get_wall(frames: FloatArray, wall_index: int) -> WallFrame:
    """Return one row of `WallIndex.frames`."""
    row = frames[np.uint64(wall_index)]
    return WallFrame(row[0], row[1], row[2], row[3], row[4], row[5])


def compute_along_m(wall: WallFrame, x_m: float, y_m: float) -> float:
    """Return a point's coordinate along a wall, from its first end."""
    return (x_m - wall.x_m) * wall.cos + (y_m - wall.y_m) * wall.sin


def compute_across_m(wall: WallFrame, x_m: float, y_m: float) -> float:
    """Return a point's signed distance from a wall's plane, which is positive on the left."""
    return (y_m - wall.y_m) * wall.cos - (x_m - wall.x_m) * wall.sin


def to_scene_point(wall: WallFrame, along_m: float, across_m: float) -> tuple[float, float]:
    """Convert the results of `compute_along_m` and `compute_across_m` back to (x, y)."""
    return (
        wall.x_m + along_m * wall.cos - across_m * wall.sin,
        wall.y_m + along_m * wall.sin + across_m * wall.cos,
    )


def mirror_point(wall: WallFrame, x_m: float, y_m: float) -> tuple[float, float]:
    """Return the mirror image of a point in a wall's plane."""
    shift_m = 2 * compute_across_m(wall, x_m, y_m)
    return x_m + shift_m * wall.sin, y_m - shift_m * wall.cos


def clear_obstructed_samples(
    coefficients: ComplexArray, vertices_m: FloatArray, walls: WallIndex, wall_indices: IntArray
) -> int:
    """Set a path's coefficient to 0 at the channel samples at which it passes through a wall.

    Args:
        coefficients: Shape (channel_sample,).
        vertices_m: The path, with shape (vertex, channel_sample, 3).
        walls: A wall obstructs everything up to its top edge.
        wall_indices: Workspace for `find_overlapping_boxes`.

    Returns:
        The index of a wall that the path crosses in plan view, at any height and channel sample,
        or NO_WALL. If all coefficients become 0, it is the wall that cleared the last.
    """
    crossed_wall = NO_WALL
    for step in range(len(vertices_m) - 1):
        vertex = len(vertices_m) - 2 - step  # the last segment is the likeliest to be obstructed
        box_m = compute_swept_box(vertices_m, vertex, vertex + 1, _CURVE_MARGIN_M)
        for rank in range(find_overlapping_boxes(wall_indices, walls.grid, box_m)):
            wall = get_wall(walls.frames, wall_indices[rank])
            if intersect_segment(coefficients, wall, vertices_m, vertex):
                crossed_wall = int(wall_indices[rank])
                if _is_all_zero(coefficients):
                    return crossed_wall
    return crossed_wall


def intersect_segment(
    coefficients: ComplexArray, wall: WallFrame, vertices_m: FloatArray, vertex: int
) -> bool:
    """Apply `clear_obstructed_samples` to one wall and the segment that starts at `vertex`.

    Returns:
        Whether the segment crosses the wall in plan view.
    """
    if not _straddles_plane(wall, vertices_m, vertex):
        return False
    crosses_wall = False
    for sample in range(len(coefficients)):
        start = get_point(vertices_m, vertex, sample)
        end = get_point(vertices_m, vertex + 1, sample)
        start_m = compute_across_m(wall, start[0], start[1])
        end_m = compute_across_m(wall, end[0], end[1])
        if min(-min(start_m, end_m), max(start_m, end_m)) > CONTACT_DISTANCE_M:
            x_m, y_m, z_m = interpolate_points(start, end, start_m / (start_m - end_m))
            along_m = compute_along_m(wall, x_m, y_m)
            if -CONTACT_DISTANCE_M <= along_m <= wall.length_m + CONTACT_DISTANCE_M:
                crosses_wall = True
                if z_m <= wall.top_m:
                    coefficients[sample] = 0
    return crosses_wall


def _is_all_zero(coefficients: ComplexArray) -> bool:
    is_zero = True
    for sample in range(len(coefficients)):
        is_zero &= coefficients[sample] == 0
    return is_zero


def _straddles_plane(wall: WallFrame, vertices_m: FloatArray, vertex: int) -> bool:
    """Return whether a segment's ends, at the first and last samples, are on both sides."""
    min_m, max_m = 0.0, 0.0
    for end in range(4):
        x_m, y_m, _ = get_point(vertices_m, vertex + end // 2, end % 2 * (vertices_m.shape[1] - 1))
        across_m = compute_across_m(wall, x_m, y_m)
        min_m, max_m = min(min_m, across_m), max(max_m, across_m)
    return min(-min_m, max_m) > CONTACT_DISTANCE_M
