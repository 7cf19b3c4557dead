"""Finds the vehicles near each path, and adds their losses in dB.

A path is divided into *legs*, which are straight in plan view: a leg is one segment, or the two
that meet at a ground reflection. An *encounter* is a leg and a vehicle that may block it.
"""

import math
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.core.interpolation import lerp
from v2x_sim.radio.blockage import Point
from v2x_sim.radio.diffraction import MIN_EDGE_PARAMETER
from v2x_sim.world.road.channel.box_diffraction import Crossing, compute_box_losses_db
from v2x_sim.world.road.channel.propagation import GROUND, Paths
from v2x_sim.world.road.channel.vehicle_bodies import Bodies, Body, contains_point, get_body
from v2x_sim.world.road.geometry.box_grid import find_overlapping_boxes
from v2x_sim.world.road.geometry.primitives import (
    MIN_LENGTH_M,
    compute_distance_m,
    compute_norm,
    compute_swept_box,
    get_point,
)

MAX_INTERPOLATED_CHANGE_DB = 0.5
"""A vehicle's loss is interpolated over an interval if it differs by at most this between the two
ends, and the vehicle stays on one side of the leg."""

_CURVE_MARGIN_M = 0.1  # how far a turning vehicle can stray from its linear motion in an interval
_FAR_M = 1e9
_PATH, _START, _END, _VEHICLE = range(4)  # the fields of an encounter; its leg has two vertices
_LEFT = Crossing._fields.index("left_m")


class _Ray(NamedTuple):
    """A leg at one time, unfolded: from its start along a horizontal unit vector and a slope."""

    start: Point
    cos: float
    sin: float
    slope: float
    range_m: float
    ground_m: float
    """With `range_m`, as in `Crossing`."""


def compute_blockage_db(
    paths: Paths,
    bodies: Bodies,
    own_vehicles: IntArray,
    wavelength_m: float,
    selects_own: bool = False,
    is_exact: bool = False,
) -> FloatArray:
    """Return the blockage loss in dB, with shape (path, channel_sample).

    Args:
        paths: The paths of all links.
        bodies: All vehicles.
        own_vehicles: Shape (link, 1 or 2): the vehicles at the ends of each link.
        wavelength_m: The carrier's wavelength.
        selects_own: If true, only `own_vehicles` block. Otherwise only the other vehicles do.
        is_exact: If true, no loss is interpolated between the first and last samples.
    """

    def evaluate_encounters(encounters: IntArray, samples: IntArray) -> tuple[FloatArray, ...]:
        """Return the losses in dB and `Crossing.left_m`, with shape (encounter, sample)."""
        shape = len(encounters), len(samples)
        crossings = np.empty((len(Crossing._fields), math.prod(shape)))
        _fill_crossings(crossings, encounters, samples, paths, bodies.fields)
        losses_db = compute_box_losses_db(crossings, wavelength_m)
        return losses_db.reshape(shape), crossings[_LEFT].reshape(shape)

    encounters = _find_encounters(paths, bodies, own_vehicles, selects_own, wavelength_m)
    loss_db, samples = np.zeros(paths.length_m.shape), np.arange(paths.length_m.shape[1])
    end_losses_db, left_m = evaluate_encounters(encounters, samples[:: max(samples[-1], 1)].copy())
    is_sampled = np.abs(end_losses_db[:, -1] - end_losses_db[:, 0]) > MAX_INTERPOLATED_CHANGE_DB
    is_sampled |= (left_m[:, 0] * left_m[:, -1] < 0) | is_exact
    inner_losses_db, _ = evaluate_encounters(encounters[is_sampled], samples[1:-1])
    _add_losses(loss_db, encounters, is_sampled, end_losses_db, inner_losses_db)
    return loss_db


def _find_encounters(
    paths: Paths, bodies: Bodies, own_vehicles: IntArray, selects_own: bool, wavelength_m: float
) -> IntArray:
    """Return shape (encounter, 4), indexed by _PATH, _START, _END and _VEHICLE."""
    vehicle_indices = np.empty(len(bodies.fields) + 1, np.int64)
    capacity = 2 * len(paths.vertices_m)
    while True:
        encounters = np.empty((capacity + 1, 4), np.int64)
        count = _list_encounters(
            encounters, paths, bodies, own_vehicles, selects_own, wavelength_m, vehicle_indices
        )
        if count <= capacity:
            return encounters[:count]
        capacity = count


@non_allocating_kernel
def _list_encounters(
    encounters: IntArray,
    paths: Paths,
    bodies: Bodies,
    own_vehicles: IntArray,
    selects_own: bool,
    wavelength_m: float,
    vehicle_indices: IntArray,
) -> int:
    """Return the number of encounters. Those that do not fit overwrite the last row."""
    count, vertices_m, last_sample = 0, paths.vertices_m, paths.length_m.shape[1] - 1
    for path in range(len(paths.length_m)):
        link_vehicles = own_vehicles[paths.link_indices[path]]
        # The largest clearance at which an edge causes a loss, which is in the middle of the path.
        max_length_m = max(paths.length_m[path, 0], paths.length_m[path, last_sample])
        margin_m = _CURVE_MARGIN_M - MIN_EDGE_PARAMETER * math.sqrt(wavelength_m * max_length_m / 8)
        end = paths.vertex_offsets[path]
        while end < paths.vertex_offsets[path + 1] - 1:
            start, end = end, end + 1 + _is_ground_reflection(paths, end + 1)
            if (
                end == start + 1
                and _find_lowest_z_m(vertices_m, start) > bodies.max_top_m + margin_m
            ):
                continue
            box_m = compute_swept_box(vertices_m, start, end, margin_m)
            vehicle_count = find_overlapping_boxes(vehicle_indices, bodies.grid, box_m)
            if vehicle_count == 0:
                continue
            first_ray = _make_ray(vertices_m, start, end, 0)
            last_ray = _make_ray(vertices_m, start, end, last_sample) if last_sample else first_ray
            for rank in range(vehicle_count):
                vehicle = vehicle_indices[rank]
                is_own = (vehicle == link_vehicles[0]) | (vehicle == link_vehicles[-1])
                if is_own != selects_own:
                    continue
                fields = bodies.fields[np.uint64(vehicle)]
                sides = _find_clear_sides(first_ray, get_body(fields, 0), margin_m)
                if last_sample:
                    sides &= _find_clear_sides(last_ray, get_body(fields, last_sample), margin_m)
                row = encounters[np.uint64(min(count, len(encounters) - 1))]
                row[_PATH], row[_START], row[_END], row[_VEHICLE] = path, start, end, vehicle
                count += sides == 0
    return count


@non_allocating_kernel
def _fill_crossings(
    crossings: FloatArray,
    encounters: IntArray,
    samples: IntArray,
    paths: Paths,
    body_fields: FloatArray,
) -> None:
    """Write a column of `crossings` for each encounter at each of `samples`."""
    vertices_m = paths.vertices_m
    for index in range(len(encounters)):
        row = encounters[index]
        path, start, end, fields = row[_PATH], row[_START], row[_END], body_fields[row[_VEHICLE]]
        transmitter, receiver = paths.vertex_offsets[path], paths.vertex_offsets[path + 1] - 1
        for step in range(len(samples)):
            sample, start_m = samples[step], 0.0
            for offset in range(start - transmitter):
                start_m += compute_distance_m(
                    get_point(vertices_m, transmitter + offset, sample),
                    get_point(vertices_m, transmitter + offset + 1, sample),
                )
            body, ray = get_body(fields, sample), _make_ray(vertices_m, start, end, sample)
            # Generated vehicles can overlap at a junction. Real ones cannot, so this is no blocker.
            contains_antenna = contains_point(body, get_point(vertices_m, transmitter, sample))
            contains_antenna |= contains_point(body, get_point(vertices_m, receiver, sample))
            along_m, left_m, cos, sin = _to_ray_frame(ray, body)
            crossing = Crossing(
                along_m,
                left_m,
                cos,
                sin,
                body.half_length_m,
                body.half_width_m,
                _FAR_M if contains_antenna else body.bottom_m - ray.start[2],
                body.top_m - ray.start[2],
                ray.ground_m,
                ray.slope,
                ray.range_m,
                start_m,
                paths.length_m[path, np.uint64(sample)],
            )
            for field in range(len(crossing)):
                crossings[field, np.uint64(index * len(samples) + step)] = crossing[field]


@non_allocating_kernel
def _add_losses(
    loss_db: FloatArray,
    encounters: IntArray,
    is_sampled: BoolArray,
    end_losses_db: FloatArray,
    inner_losses_db: FloatArray,
) -> None:
    """Add each encounter's loss to its path. `inner_losses_db` has a row for each sampled one."""
    inner_row, last_sample = 0, loss_db.shape[1] - 1
    sample_weight = 1 / max(last_sample, 1)
    for index in range(len(encounters)):
        path_loss_db = loss_db[encounters[index, _PATH]]
        first_db, last_db = end_losses_db[index, 0], end_losses_db[index, -1]
        for sample in range(len(path_loss_db)):
            if is_sampled[index] and 0 < sample < last_sample:
                path_loss_db[sample] += inner_losses_db[inner_row, sample - 1]
            else:
                path_loss_db[sample] += lerp(first_db, last_db, sample * sample_weight)
        inner_row += is_sampled[index]


def _is_ground_reflection(paths: Paths, vertex: int) -> bool:
    """`Paths.surfaces` is that of the first sample. By the last, the order may have changed."""
    if paths.surfaces[vertex] != GROUND:
        return False
    z_m = paths.vertices_m[:, -1, 2]
    return bool(z_m[vertex] <= min(z_m[vertex - 1], z_m[vertex + 1]))


def _find_lowest_z_m(vertices_m: FloatArray, vertex: int) -> float:
    """Return the lowest z of the segment that starts at `vertex`, at the first and last samples."""
    start_m, end_m = vertices_m[vertex], vertices_m[vertex + 1]
    return float(min(start_m[0, 2], end_m[0, 2], start_m[-1, 2], end_m[-1, 2]))


def _make_ray(vertices_m: FloatArray, start_vertex: int, end_vertex: int, sample: int) -> _Ray:
    start = get_point(vertices_m, start_vertex, sample)
    end = get_point(vertices_m, end_vertex, sample)
    east_m, north_m = end[0] - start[0] + MIN_LENGTH_M, end[1] - start[1]  # never exactly vertical
    rise_m, ground_m = end[2] - start[2], -_FAR_M
    if end_vertex > start_vertex + 1:
        ground_m = get_point(vertices_m, start_vertex + 1, sample)[2] - start[2]
        rise_m = 2 * ground_m - rise_m
    range_m = compute_norm(east_m, north_m, 0.0)
    scale = 1 / range_m
    return _Ray(start, east_m * scale, north_m * scale, rise_m * scale, range_m, ground_m)


def _to_ray_frame(ray: _Ray, body: Body) -> tuple[float, float, float, float]:
    """Return the first four fields of a `Crossing`."""
    east_m, north_m = body.x_m - ray.start[0], body.y_m - ray.start[1]
    return (
        east_m * ray.cos + north_m * ray.sin,
        north_m * ray.cos - east_m * ray.sin,
        body.cos * ray.cos + body.sin * ray.sin,
        body.sin * ray.cos - body.cos * ray.sin,
    )


def _find_clear_sides(ray: _Ray, body: Body, margin_m: float) -> int:
    """Return bit flags of where the body is, by more than `margin_m`.

    They are: left of the ray, right of it, below it, and below it after its ground reflection.
    """
    along_m, left_m, cos, sin = _to_ray_frame(ray, body)
    half_along_m = body.half_length_m * abs(cos) + body.half_width_m * abs(sin)
    half_across_m = body.half_length_m * abs(sin) + body.half_width_m * abs(cos) + margin_m
    z_m = ray.slope * along_m
    clear_z_m = body.top_m - ray.start[2] + margin_m + abs(ray.slope) * (half_along_m + margin_m)
    sides = (left_m > half_across_m) + 2 * (left_m < -half_across_m)
    return sides + 4 * (z_m > clear_z_m) + 8 * (2 * ray.ground_m - z_m > clear_z_m)
