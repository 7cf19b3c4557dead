"""Finds the paths of each link among its transmitter's image sources, and keeps the strong ones."""

import math
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, IntArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.world.road.channel.path_geometry import (
    Route,
    Surfaces,
    trace_route,
    write_diffracted_path,
    write_reflected_path,
)
from v2x_sim.world.road.channel.propagation import Links, Paths, get_vertex_slice
from v2x_sim.world.road.geometry.image_sources import (
    IMAGE,
    ImageSources,
    get_view,
    mark_near_sources,
)
from v2x_sim.world.road.geometry.primitives import compute_distance_m, compute_norm, get_point
from v2x_sim.world.road.geometry.walls import (
    NO_WALL,
    WallIndex,
    clear_obstructed_samples,
    get_wall,
    intersect_segment,
)

_OVERFLOW = -1


class SearchSpace(NamedTuple):
    """The static inputs of a search."""

    walls: WallIndex
    surfaces: Surfaces
    ground_reflects: bool
    wavelength_m: float
    min_relative_power: float
    """A path is dropped if it stays below this fraction of the power of its link's strongest,
    unless it has one reflection at most."""


class _Workspace(NamedTuple):
    route: Route
    wall_indices: IntArray
    has_line_of_sight: BoolArray
    """Shape (channel_sample,), for the current link."""
    is_near: BoolArray
    """For each source of the current link: whether the receiver is near its region."""
    last_obstacle: IntArray
    """[0]: the wall that the link's previous diffracted path crossed, or NO_WALL."""


def search_paths(
    links: Links, sources: ImageSources, source_ranges: IntArray, space: SearchSpace
) -> Paths:
    """Return the paths of `links`. Their `path_loss_db` is empty.

    Args:
        links: The antennas.
        sources: Those of all transmitters.
        source_ranges: Shape (link, 2): the start and stop of the link's rows in `sources`.
        space: The walls and the ground.
    """
    sample_count = links.receivers_m.shape[1]
    max_vertex_count = sources.wall_sequences.shape[1] + 3
    route = Route(
        points=np.empty((max_vertex_count, sample_count, 3)),
        depths_m=np.empty((max_vertex_count, sample_count)),
        length_m=np.empty(sample_count),
        exists=np.empty(sample_count, np.bool_),
        drops_m=np.empty(sample_count),
        ground_fractions=np.empty(sample_count),
    )
    source_counts = source_ranges[:, 1] - source_ranges[:, 0]
    workspace = _Workspace(
        route,
        wall_indices=np.empty(len(space.walls.frames) + 1, np.int64),
        has_line_of_sight=np.empty(sample_count, np.bool_),
        is_near=np.empty(source_counts.max(initial=0), np.bool_),
        last_obstacle=np.empty(1, np.int64),
    )
    # Reserved memory costs nothing until it is written, so the first capacity is generous.
    capacity = 2 + np.minimum(2 * source_counts, 24).sum()
    while True:
        paths = _allocate_paths(capacity, 5 * capacity + 2 * max_vertex_count, sample_count)
        count = _fill_paths(paths, links, sources, source_ranges, space, workspace)
        if count != _OVERFLOW:
            return _truncate_paths(paths, count)
        capacity *= 2


def _allocate_paths(path_count: int, vertex_count: int, sample_count: int) -> Paths:
    return Paths(
        link_indices=np.empty(path_count, np.int64),
        length_m=np.empty((path_count, sample_count)),
        path_loss_db=np.empty((0, sample_count)),
        coefficients=np.empty((path_count, sample_count), np.complex128),
        vertex_offsets=np.zeros(path_count + 1, np.int64),
        vertices_m=np.empty((vertex_count, sample_count, 3)),
        interactions=np.empty(vertex_count, np.int64),
        surfaces=np.empty(vertex_count, np.int64),
    )


def _truncate_paths(paths: Paths, path_count: int) -> Paths:
    vertex_count = paths.vertex_offsets[path_count]
    return paths._replace(
        link_indices=paths.link_indices[:path_count],
        length_m=paths.length_m[:path_count],
        coefficients=paths.coefficients[:path_count],
        vertex_offsets=paths.vertex_offsets[: path_count + 1],
        vertices_m=paths.vertices_m[:vertex_count],
        interactions=paths.interactions[:vertex_count],
        surfaces=paths.surfaces[:vertex_count],
    )


@non_allocating_kernel
def _fill_paths(
    paths: Paths,
    links: Links,
    sources: ImageSources,
    source_ranges: IntArray,
    space: SearchSpace,
    workspace: _Workspace,
) -> int:
    """Return the number of paths, or _OVERFLOW if `paths` is too small for them."""
    count, max_vertex_count = 0, len(workspace.route.points)
    for link in range(len(source_ranges)):
        x_m, y_m, radius_m = _bound_motion(links, link)
        min_power, first_source = 0.0, source_ranges[link, 0]
        workspace.last_obstacle[0] = NO_WALL
        is_near = workspace.is_near[: source_ranges[link, 1] - first_source]
        mark_near_sources(is_near, sources, first_source, (x_m, y_m, radius_m))
        for source_offset in range(len(is_near)):
            if not is_near[source_offset]:
                continue
            source = first_source + source_offset
            view = get_view(sources, source)
            distance_m = max(compute_norm(x_m - view.x_m, y_m - view.y_m, 0.0) - radius_m, 1.0)
            max_power = (sources.max_amplitudes[source] / distance_m) ** 2
            if sources.wall_counts[source] > 1 and max_power < min_power:
                continue
            free_vertex_count = len(paths.vertices_m) - paths.vertex_offsets[count]
            if count + 2 > len(paths.link_indices) or free_vertex_count < 2 * max_vertex_count:
                return _OVERFLOW
            paths.link_indices[count] = paths.link_indices[count + 1] = link
            if sources.kinds[source] == IMAGE:
                count, min_power = _append_reflected_paths(
                    paths, count, min_power, links, sources, source, space, workspace
                )
            elif _is_ever_obstructed(workspace.has_line_of_sight):
                count, min_power = _append_diffracted_path(
                    paths, count, min_power, links, sources, source, space, workspace
                )
    return count


def _bound_motion(links: Links, link: int) -> tuple[float, float, float]:
    """Return (x, y) of the receiver at the middle sample, and how far the two ends move from it."""
    sample_count, radius_m = links.receivers_m.shape[1], 0.0
    transmitter = get_point(links.transmitters_m, link, sample_count // 2)
    receiver = get_point(links.receivers_m, link, sample_count // 2)
    for end in range(2):
        sample = end * (sample_count - 1)
        transmitter_m = compute_distance_m(
            transmitter, get_point(links.transmitters_m, link, sample)
        )
        receiver_m = compute_distance_m(receiver, get_point(links.receivers_m, link, sample))
        radius_m = max(radius_m, transmitter_m + receiver_m)
    return receiver[0], receiver[1], radius_m


def _append_reflected_paths(
    paths: Paths,
    count: int,
    min_power: float,
    links: Links,
    sources: ImageSources,
    source: int,
    space: SearchSpace,
    workspace: _Workspace,
) -> tuple[int, float]:
    """Append the paths of an image. Return the new path count and the link's new `min_power`."""
    route, wall_indices, has_line_of_sight = workspace[:3]
    frames, wall_sequence = (
        space.walls.frames,
        sources.wall_sequences[source, : sources.wall_counts[source]],
    )
    if not trace_route(route, links, paths.link_indices[count], frames, wall_sequence):
        return count, min_power
    crosses_wall = True
    for ground_count in range(1 + space.ground_reflects):
        reflection_count, coefficients = (
            len(wall_sequence) + ground_count,
            paths.coefficients[count],
        )
        write_reflected_path(
            paths, count, links, route, frames, wall_sequence, space.surfaces, ground_count > 0
        )
        lowest_power, highest_power = _find_power_range(paths, count)
        exists = highest_power > 0
        if crosses_wall:  # both paths of a route cross the same walls in plan view
            vertices_m = paths.vertices_m[get_vertex_slice(paths, count)]
            wall = clear_obstructed_samples(coefficients, vertices_m, space.walls, wall_indices)
            crosses_wall = wall != NO_WALL
        if crosses_wall:
            lowest_power, highest_power = _find_power_range(paths, count)
        if reflection_count == 0:
            for sample in range(len(coefficients)):
                has_line_of_sight[sample] = coefficients[sample] != 0
        is_kept = highest_power > (min_power if reflection_count > 1 else 0.0)
        count += is_kept
        min_power = max(min_power, lowest_power * space.min_relative_power)
        if exists and not is_kept:  # the path by the ground is both lower and weaker
            break
    return count, min_power


def _append_diffracted_path(
    paths: Paths,
    count: int,
    min_power: float,
    links: Links,
    sources: ImageSources,
    source: int,
    space: SearchSpace,
    workspace: _Workspace,
) -> tuple[int, float]:
    """Append the path round an edge. The result is as that of `_append_reflected_paths`."""
    wall_index, kind = sources.wall_sequences[source, 0], sources.kinds[source]
    write_diffracted_path(
        paths, count, links, space.walls.frames, wall_index, kind, space.wavelength_m
    )
    coefficients = paths.coefficients[count]
    for sample in range(len(coefficients)):
        coefficients[sample] *= not workspace.has_line_of_sight[sample]
    vertices_m, obstacle = paths.vertices_m[get_vertex_slice(paths, count)], workspace.last_obstacle
    if obstacle[0] != NO_WALL:  # one wall near the receiver usually hides most edges from it
        intersect_segment(coefficients, get_wall(space.walls.frames, obstacle[0]), vertices_m, 1)
    if _find_power_range(paths, count)[1] <= min_power:
        return count, min_power
    obstacle[0] = clear_obstructed_samples(
        coefficients, vertices_m, space.walls, workspace.wall_indices
    )
    lowest_power, highest_power = _find_power_range(paths, count)
    return count + (highest_power > min_power), max(
        min_power, lowest_power * space.min_relative_power
    )


def _is_ever_obstructed(has_line_of_sight: BoolArray) -> bool:
    is_obstructed = False
    for sample in range(len(has_line_of_sight)):
        is_obstructed |= not has_line_of_sight[sample]
    return is_obstructed


def _find_power_range(paths: Paths, path: int) -> tuple[float, float]:
    """Return the extremes over time of a path's |coefficient / length|²."""
    lowest_power, highest_power = math.inf, 0.0
    for sample in range(paths.length_m.shape[1]):
        coefficient, length_m = paths.coefficients[path, sample], paths.length_m[path, sample]
        power = (coefficient.real**2 + coefficient.imag**2) / max(length_m * length_m, 1.0)
        lowest_power, highest_power = min(lowest_power, power), max(highest_power, power)
    return lowest_power, highest_power
