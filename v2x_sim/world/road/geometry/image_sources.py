"""Lists the ways in which a transmitter's signal can travel among the walls, by beam tracing.

A *source* is the transmitter itself, its mirror image in a sequence of walls, or a wall's edge that
it illuminates. Each source has a region in plan view, outside which no receiver can see it. Sources
are only candidates: the paths to a receiver are then computed and tested exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.world.road.geometry.box_grid import find_overlapping_boxes
from v2x_sim.world.road.geometry.primitives import FloatTuple, compute_norm
from v2x_sim.world.road.geometry.visibility import (
    PROJECTION_FIELD_COUNT,
    View,
    extend_visible_ranges,
    make_view_through_wall,
)
from v2x_sim.world.road.geometry.walls import (
    CONTACT_DISTANCE_M,
    WallIndex,
    compute_across_m,
    compute_along_m,
    get_wall,
    mirror_point,
)

IMAGE, FIRST_END, SECOND_END, TOP_EDGE = range(4)  # the kinds of sources
MAX_SOURCES = 4096  # of one transmitter; those with the most bounces are omitted first
MAX_RECEIVER_HEIGHT_M = 4.5  # above the transmitter's ground; a lower wall hides no source
_MIN_AMPLITUDE = 10 ** (-50 / 20)  # of the product of a source's reflection coefficients
_SHADOW_LENGTH_M = 1e5  # how far a corner's shadow is taken to extend along its wall


class ImageSources(NamedTuple):
    """The sources of each transmitter in turn. Its own is first, and the bounce count ascends."""

    kinds: IntArray
    wall_counts: IntArray
    wall_sequences: IntArray
    """Shape (source, bounce): the first `wall_counts` wall indices, from the transmitter on."""
    max_amplitudes: FloatArray
    """An upper bound of the product of the reflection coefficients."""
    views: FloatArray
    """Shape (field of View, source): the region, as seen from the mirror image."""


class SourceSearch(NamedTuple):
    """The static inputs of `find_image_sources`."""

    walls: WallIndex
    range_m: float
    """Walls farther than this from a transmitter are ignored."""
    wall_amplitudes: FloatArray
    """The magnitude of a wall's reflection coefficient, at evenly spaced cosines of incidence."""
    max_bounces: int
    """The most walls that a path reflects off."""


class _Workspace(NamedTuple):
    max_z_m: FloatArray
    """Shape (source,): no ray that leaves the source and reaches a receiver is higher."""
    ranges_m: FloatArray
    projections: FloatArray
    wall_indices: IntArray
    """The walls in range of the current transmitter."""
    frames: FloatArray
    """Their rows of `WallIndex.frames`."""


def find_image_sources(
    antennas_m: FloatArray, heights_m: FloatArray, search: SourceSearch
) -> tuple[ImageSources, IntArray]:
    """Return the sources of all transmitters, and the start and stop of each one's rows.

    Args:
        antennas_m: The transmitters' positions, with shape (transmitter, 3).
        heights_m: Their heights above the ground.
        search: The walls.
    """
    wall_count, offsets = len(search.walls.frames), np.zeros(len(antennas_m) + 1, np.int64)
    max_count = _get_max_source_count(wall_count)
    workspace = _Workspace(
        max_z_m=np.empty(max_count),
        ranges_m=np.empty((wall_count, 2)),
        projections=np.empty((wall_count, PROJECTION_FIELD_COUNT)),
        wall_indices=np.empty(wall_count + 1, np.int64),
        frames=np.empty_like(search.walls.frames),
    )
    # Reserved memory costs nothing until it is written, so the first capacity is generous.
    capacity = max_count + len(antennas_m) * min(1 + 4 * wall_count, 256)
    while True:
        sources = ImageSources(
            kinds=np.empty(capacity, np.int64),
            wall_counts=np.empty(capacity, np.int64),
            wall_sequences=np.empty((capacity, max(search.max_bounces, 1)), np.int64),
            max_amplitudes=np.empty(capacity),
            views=np.empty((len(View._fields), capacity)),
        )
        if _fill_sources(sources, offsets, antennas_m, heights_m, search, workspace):
            views = sources.views[:, : offsets[-1]].copy()
            sources = ImageSources._make([*(field[: offsets[-1]] for field in sources[:-1]), views])
            return sources, np.column_stack([offsets[:-1], offsets[1:]])
        capacity *= 4


def get_view(sources: ImageSources, source: int) -> View:
    """Return one column of `ImageSources.views`."""
    column = sources.views[:, np.uint64(source)]
    return View(column[0], column[1], column[2], column[3], column[4], column[5], column[6])


def mark_near_sources(
    is_near: BoolArray, sources: ImageSources, first_source: int, circle_m: FloatTuple
) -> None:
    """Write `is_near_view` for the sources from `first_source` on, and a circle (x, y, radius)."""
    x_m, y_m, radius_m = circle_m
    for offset in range(len(is_near)):  # vectorised
        is_near[offset] = is_near_view(get_view(sources, first_source + offset), x_m, y_m, radius_m)


def is_near_view(view: View, x_m: float, y_m: float, radius_m: float) -> bool:
    """Return True if `view` has a point within `radius_m` of (x_m, y_m), and rarely otherwise."""
    east_m, north_m = x_m - view.x_m, y_m - view.y_m
    depth_m, left_m = east_m * view.cos + north_m * view.sin, north_m * view.cos - east_m * view.sin
    # 1 + |slope| bounds the length of a side's normal vector.
    return (
        (depth_m + radius_m >= view.min_depth_m)
        & (left_m - view.min_slope * depth_m >= -radius_m * (1 + abs(view.min_slope)))
        & (view.max_slope * depth_m - left_m >= -radius_m * (1 + abs(view.max_slope)))
    )


def _get_max_source_count(wall_count: int) -> int:
    return max(MAX_SOURCES, 1 + 4 * wall_count)


@non_allocating_kernel
def _fill_sources(
    all_sources: ImageSources,
    offsets: IntArray,
    antennas_m: FloatArray,
    heights_m: FloatArray,
    search: SourceSearch,
    workspace: _Workspace,
) -> bool:
    """Write the sources and their `offsets`. Return False if `all_sources` is too small."""
    for antenna in range(len(antennas_m)):
        x_m, y_m, z_m = antennas_m[antenna, 0], antennas_m[antenna, 1], antennas_m[antenna, 2]
        wall_count = _select_walls(workspace, search, x_m, y_m)
        start, stop = offsets[antenna], offsets[antenna] + _get_max_source_count(wall_count)
        if stop > len(all_sources.kinds):
            return False
        sources = ImageSources(
            all_sources.kinds[start:stop],
            all_sources.wall_counts[start:stop],
            all_sources.wall_sequences[start:stop],
            all_sources.max_amplitudes[start:stop],
            all_sources.views[:, start:stop],
        )
        sources.kinds[0], sources.wall_counts[0], sources.max_amplitudes[0] = IMAGE, 0, 1
        view = View(x_m, y_m, 0.0, 0.0, 0.0, 0.0, 0.0)  # without an axis, it contains every point
        for field in range(len(view)):
            sources.views[field, 0] = view[field]
        receiver_z_m = z_m - heights_m[antenna] + MAX_RECEIVER_HEIGHT_M
        workspace.max_z_m[0] = max(z_m, receiver_z_m)
        frames = workspace.frames[:wall_count]
        count = _trace_beams(
            sources, workspace, frames, search.wall_amplitudes, search.max_bounces, receiver_z_m
        )
        for source in range(count):
            sequence = sources.wall_sequences[source]
            for bounce in range(sources.wall_counts[source]):
                sequence[bounce] = workspace.wall_indices[sequence[bounce]]
        offsets[antenna + 1] = start + count
    return True


def _select_walls(workspace: _Workspace, search: SourceSearch, x_m: float, y_m: float) -> int:
    """List the walls in range of a point in `workspace`, in ascending order. Return their count."""
    indices, range_m, count = workspace.wall_indices, search.range_m, 0
    box_m = x_m - range_m, y_m - range_m, x_m + range_m, y_m + range_m
    for rank in range(find_overlapping_boxes(indices, search.walls.grid, box_m)):
        wall_index = indices[rank]
        wall = get_wall(search.walls.frames, wall_index)
        along_m = compute_along_m(wall, x_m, y_m)
        beyond_m = max(-along_m, along_m - wall.length_m, 0.0)
        if compute_norm(beyond_m, compute_across_m(wall, x_m, y_m), 0.0) <= range_m:
            position = count  # an insertion sort
            while position and indices[position - 1] > wall_index:
                indices[position] = indices[position - 1]
                position -= 1
            indices[position] = wall_index
            count += 1
    for rank in range(count):
        for field in range(workspace.frames.shape[1]):
            workspace.frames[rank, field] = search.walls.frames[indices[rank], field]
    return count


def _trace_beams(
    sources: ImageSources,
    workspace: _Workspace,
    frames: FloatArray,
    wall_amplitudes: FloatArray,
    max_bounces: int,
    receiver_z_m: float,
) -> int:
    """Expand the sources breadth first, from the transmitter in row 0. Return their count."""
    parent, count, capacity = 0, 1, len(sources.kinds)
    while parent < count < capacity:
        can_reflect = sources.kinds[parent] == IMAGE and sources.wall_counts[parent] < max_bounces
        if can_reflect or parent == 0:
            _find_visible_ranges(sources, workspace, frames, parent)
            for wall_index in range(len(frames)):
                start_m, stop_m = workspace.ranges_m[wall_index]
                if stop_m - start_m <= CONTACT_DISTANCE_M:
                    continue
                if can_reflect and count < capacity:
                    view = _make_mirrored_view(sources, parent, frames, wall_index, start_m, stop_m)
                    _write_source(sources, count, parent, IMAGE, wall_index, view)
                    sources.max_amplitudes[count] *= _bound_amplitude(wall_amplitudes, view)
                    max_z_m = min(workspace.max_z_m[parent], get_wall(frames, wall_index).top_m)
                    workspace.max_z_m[count] = max(max_z_m, receiver_z_m)
                    count += parent == 0 or sources.max_amplitudes[count] >= _MIN_AMPLITUDE
                if parent == 0:
                    count = _append_edges(sources, count, frames, wall_index, start_m, stop_m)
        parent += 1
    return count


def _find_visible_ranges(
    sources: ImageSources, workspace: _Workspace, frames: FloatArray, source: int
) -> None:
    """Set `workspace.ranges_m`. The transmitter looks around in four views of 90°."""
    for wall_index in range(len(frames)):
        workspace.ranges_m[wall_index, 0], workspace.ranges_m[wall_index, 1] = math.inf, -math.inf
    view, cos, sin = get_view(sources, source), 1.0, 0.0
    for _ in range(1 if source else 4):
        if source == 0:
            view, cos, sin = View(view.x_m, view.y_m, cos, sin, 0.0, -1.0, 1.0), -sin, cos
        extend_visible_ranges(
            workspace.ranges_m, view, frames, workspace.max_z_m[source], workspace.projections
        )


def _make_mirrored_view(
    sources: ImageSources,
    parent: int,
    frames: FloatArray,
    wall_index: int,
    start_m: float,
    stop_m: float,
) -> View:
    view, wall = get_view(sources, parent), get_wall(frames, wall_index)
    x_m, y_m = mirror_point(wall, view.x_m, view.y_m)
    return make_view_through_wall(x_m, y_m, wall, start_m, stop_m)


def _append_edges(
    sources: ImageSources,
    count: int,
    frames: FloatArray,
    wall_index: int,
    start_m: float,
    stop_m: float,
) -> int:
    """Append the visible edges of a wall, each with the shadow behind it. Return the new count."""
    transmitter, wall = get_view(sources, 0), get_wall(frames, wall_index)
    x_m, y_m = transmitter.x_m, transmitter.y_m
    for kind, is_visible, first_m, second_m in (
        (FIRST_END, start_m <= CONTACT_DISTANCE_M, 0.0, _SHADOW_LENGTH_M),
        (
            SECOND_END,
            stop_m >= wall.length_m - CONTACT_DISTANCE_M,
            wall.length_m,
            -_SHADOW_LENGTH_M,
        ),
        (TOP_EDGE, True, start_m, stop_m),
    ):
        if is_visible:
            view = make_view_through_wall(x_m, y_m, wall, first_m, second_m)
            _write_source(sources, count, 0, kind, wall_index, view)
            count += 1
    return count


def _write_source(
    sources: ImageSources, source: int, parent: int, kind: int, wall_index: int, view: View
) -> None:
    """Write the source that continues `parent` with one more wall."""
    parent_wall_count = sources.wall_counts[parent]
    sources.kinds[source], sources.wall_counts[source] = kind, parent_wall_count + 1
    sources.max_amplitudes[source] = sources.max_amplitudes[parent]
    for bounce in range(parent_wall_count):
        sources.wall_sequences[source, bounce] = sources.wall_sequences[parent, bounce]
    sources.wall_sequences[source, parent_wall_count] = wall_index
    for field in range(len(view)):
        sources.views[field, source] = view[field]


def _bound_amplitude(wall_amplitudes: FloatArray, view: View) -> float:
    """Return the largest reflection coefficient over the rays of a view through a wall."""
    max_slope = max(-view.min_slope, view.max_slope)
    min_slope = max(view.min_slope, -view.max_slope, 0.0)
    last_point = len(wall_amplitudes) - 1
    return float(
        max(
            wall_amplitudes[int(last_point / compute_norm(1.0, max_slope, 0.0))],
            wall_amplitudes[math.ceil(last_point / compute_norm(1.0, min_slope, 0.0))],
        )
    )
