"""Random routes through a rectangular street grid whose south-west junction is at the origin.

Junctions (column + row × 1j), positions in m and unit directions are complex numbers, so that a
left turn is a multiplication by 1j. A *segment* is the part of a street between two junctions, or
between a junction and the edge of the grid.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.compiler.jit import kernel
from v2x_sim.world.road.mobility.traffic import APPROACH_M

TURNS = (0, 0, 1, -1)  # equally likely: straight on (twice), left and right
TURN_RADIUS_M = 5.0
_TURN_ANGLES = np.linspace(0, math.pi / 2, 7)


class StreetGrid(NamedTuple):
    """The number of junctions along each axis, and the distance between them."""

    junctions_x: int
    junctions_y: int
    block_x_m: float
    block_y_m: float


def contains_junction(grid: StreetGrid, junction: complex) -> bool:
    """Return whether `junction` is inside the grid."""
    return 0 <= junction.real < grid.junctions_x and 0 <= junction.imag < grid.junctions_y


def list_segment_ends(grid: StreetGrid, direction: complex) -> list[complex]:
    """Return the end junction of each segment in `direction`. Exits end outside the grid."""
    junctions = [complex(x, y) for y in range(grid.junctions_y) for x in range(grid.junctions_x)]
    successors = [junction + direction for junction in junctions]
    return junctions + [end for end in successors if not contains_junction(grid, end)]


def get_segment_endpoint(grid: StreetGrid, junction: complex, direction: complex) -> complex:
    """Return the position in m at which the segment that leaves `junction` in `direction` ends.

    This is the next junction, or else APPROACH_M beyond the edge of the area.
    """
    if contains_junction(grid, junction + direction):
        return _get_position_m(grid, junction + direction)
    return _get_position_m(grid, junction + direction / 2) + direction * APPROACH_M


@kernel
def sample_route(
    grid: StreetGrid,
    rng: np.random.Generator,
    junction: complex,
    direction: complex,
    offset_m: float,
) -> FloatArray:
    """Draw a route from the start of a segment to the edge of the grid.

    It is compiled because the length of a route grows with the grid.

    Args:
        grid: The streets.
        rng: Draws the turns.
        junction: The end of the first segment.
        direction: The direction of travel on the first segment.
        offset_m: The distance of the lane to the right of the centre line.

    Returns:
        Shape (waypoint, 3): x and y in m, and the unwrapped heading in radians.
    """
    heading = cmath.phase(direction)
    start_m = get_segment_endpoint(grid, junction, -direction) - 1j * direction * offset_m
    waypoints = [_make_waypoint(start_m, heading)]
    while contains_junction(grid, junction):
        turn = TURNS[rng.integers(0, len(TURNS))]
        if turn:
            next_direction = direction * 1j * turn
            corner_m = (
                _get_position_m(grid, junction) - 1j * (direction + next_direction) * offset_m
            )
            arc_centre_m = corner_m + (next_direction - direction) * TURN_RADIUS_M
            for angle in turn * _TURN_ANGLES:
                position_m = arc_centre_m - next_direction * cmath.rect(TURN_RADIUS_M, angle)
                waypoints.append(_make_waypoint(position_m, heading + angle))
            direction = next_direction
            heading += turn * _TURN_ANGLES[-1]
        junction += direction
    end_m = get_segment_endpoint(grid, junction - direction, direction) - 1j * direction * offset_m
    waypoints.append(_make_waypoint(end_m, heading))
    return np.array(waypoints)


def _make_waypoint(position_m: complex, heading: float) -> tuple[float, float, float]:
    return position_m.real, position_m.imag, heading


def _get_position_m(grid: StreetGrid, junction: complex) -> complex:
    return complex(junction.real * grid.block_x_m, junction.imag * grid.block_y_m)
