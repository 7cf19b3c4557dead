"""Reads ns-2 mobility traces, as `setdest`, BonnMotion and SUMO's traceExporter.py write them.

A trace holds commands and not positions. `setdest x y speed` starts a straight move from wherever
the node is. The node stops on arrival, unless a later command redirects it first.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.file_io import iter_text_blocks
from v2x_sim.formats.limits import MAX_POINTS, MAX_ROAD_USERS, check_count
from v2x_sim.formats.tables.table import SourceTable

SAMPLE_PERIOD_S = 1.0
"""Positions are sampled at this period, and at every change of velocity."""
SIGNATURE = re.compile(r"^[^#\n]*\$node_?\(\s*\d+\s*\)\s+set(dest|\s+[XYZ]_)\s", re.MULTILINE)

_TIME_DECIMALS = 6
_JUMP_DURATION_S = 1e-3  # of a scheduled `set X_`, since times must increase strictly
_NUMBER = r"[-+]?(?:\d{1,12}\.?\d*|\.\d+)(?:[eE](?:-\d+|\+?0*\d))?"
_COMMAND = re.compile(
    rf'(?:\$ns_?\s+at\s+(?P<time>{_NUMBER})\s+["{{]?\s*)?\\?\$node_?\(\s*(?P<node>\d+)\s*\)\s+'
    rf"(?:set\s+(?P<axis>[XYZ])_\s+(?P<value>{_NUMBER})"
    rf"|setdest\s+(?P<x>{_NUMBER})\s+(?P<y>{_NUMBER})\s+(?P<speed>{_NUMBER}))"
    r'\s*["}]?\s*;?'
)
_MOVEMENT_KEYWORD = re.compile(r"\bsetdest\b|\bset\s+[XYZ]_")


class _Command(NamedTuple):
    time_s: float
    target_m: tuple[float | None, float | None, float | None]
    """None leaves that coordinate unchanged."""
    speed_mps: float | None
    """None for a scheduled `set`, which moves the node instantly."""


@dataclass
class _Node:
    line_number: int
    initial_position_m: dict[str, float] = field(default_factory=dict)
    commands: list[_Command] = field(default_factory=list)


class Ns2Trace:
    """A parsed trace.

    Attributes:
        is_sumo_export: Whether every node's first `setdest` targets its initial position, as in
            SUMO's export. Nodes then exist only from their first command to their last. In any
            other trace they exist from time 0 until the last node stops.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._nodes = _parse_nodes(path)
        self.is_sumo_export = all(map(_starts_at_first_target, self._nodes.values()))

    def iter_tables(self) -> Iterator[SourceTable]:
        """Yield the sampled positions of each node."""
        import pyarrow as pa

        waypoints_by_id = {
            node_id: _compute_waypoints(node) for node_id, node in self._nodes.items()
        }
        trace_end_s = max(waypoints[-1, 0] for waypoints in waypoints_by_id.values())
        for node_id, waypoints in waypoints_by_id.items():
            node = self._nodes[node_id]
            start_s, end_s = _get_lifetime_s(node) if self.is_sumo_export else (0, trace_end_s)
            sample_count = int((end_s - start_s) / SAMPLE_PERIOD_S)
            hint = f"check the times and speeds of node {node_id}"
            check_count(self._path, sample_count, MAX_POINTS, "samples of one node", hint)
            times_s = _get_sample_times_s(waypoints[:, 0], start_s, end_s)
            positions_m = [np.interp(times_s, waypoints[:, 0], axis) for axis in waypoints.T[1:]]
            yield SourceTable(
                source=str(self._path),
                names=("id", "time_s", "x", "y", "z"),
                columns=[pa.repeat(node_id, len(times_s)), *map(pa.array, [times_s, *positions_m])],
                line_numbers=np.full(len(times_s), node.line_number),
                row_noun="line",
                has_column_numbers=False,
            )


def _parse_nodes(path: Path) -> dict[str, _Node]:
    nodes: dict[str, _Node] = {}
    command_count = 0
    lines = (
        text for block in iter_text_blocks(path) for text in block.removesuffix("\n").split("\n")
    )
    for line_number, text in enumerate(lines, 1):
        statement = text.partition("#")[0].strip()
        if match := _COMMAND.fullmatch(statement):
            node = nodes.setdefault(str(int(match["node"])), _Node(line_number))
            _add_command(node, match, f"{path}, line {line_number}")
            command_count += 1
            check_count(path, command_count, MAX_POINTS, "commands", "export a shorter period")
            check_count(path, len(nodes), MAX_ROAD_USERS, "nodes", "export a shorter period")
        elif _MOVEMENT_KEYWORD.search(statement):
            raise InputError(
                f"{path}, line {line_number}: {statement[:80]!r} is not a movement command "
                "with literal numbers; write "
                '$node_(0) set X_ 10 or $ns_ at 1.5 "$node_(0) setdest 20 30 13.9"'
            )
    for node_id, node in nodes.items():
        node.commands.sort(key=lambda command: command.time_s)
        if missing_axes := [axis for axis in "XY" if axis not in node.initial_position_m]:
            raise InputError(
                f"{path}, line {node.line_number}: node {node_id} has no initial position; "
                f"add $node_({node_id}) set {missing_axes[0]}_ with its value"
            )
    if not nodes:
        raise InputError(f"{path} has no ns-2 movement command; check how it was written")
    return nodes


def _add_command(node: _Node, match: re.Match[str], location: str) -> None:
    time_s, speed_mps = float(match["time"] or 0), float(match["speed"] or 0)
    if time_s < 0 or speed_mps < 0:
        raise InputError(
            f"{location}: time ({time_s:g}) and speed ({speed_mps:g}) must be >= 0; correct them"
        )
    if not match["axis"]:
        target_m = float(match["x"]), float(match["y"]), None
        node.commands.append(_Command(time_s, target_m, speed_mps))
    elif time_s == 0:
        node.initial_position_m[match["axis"]] = float(match["value"])
    else:
        x_m, y_m, z_m = (float(match["value"]) if axis == match["axis"] else None for axis in "XYZ")
        node.commands.append(_Command(time_s, (x_m, y_m, z_m), None))


def _starts_at_first_target(node: _Node) -> bool:
    initial_m = node.initial_position_m["X"], node.initial_position_m["Y"], None
    return bool(node.commands) and node.commands[0].target_m == initial_m


def _get_lifetime_s(node: _Node) -> tuple[float, float]:
    """Return the time range of a SUMO vehicle's commands, plus a step to its last target."""
    times_s = [command.time_s for command in node.commands]
    step_s = times_s[-1] - times_s[-2] if len(times_s) > 1 else 0.0
    last_speed_mps = node.commands[-1].speed_mps
    arrival_s = _compute_waypoints(node)[-1, 0] if last_speed_mps else times_s[-1]
    return times_s[0], min(arrival_s, times_s[-1] + step_s)


def _compute_waypoints(node: _Node) -> FloatArray:
    """Return shape (waypoint, (time_s, x, y, z)). Velocity is constant between waypoints."""
    position_m = [node.initial_position_m.get(axis, 0.0) for axis in "XYZ"]
    waypoints = [(0.0, *position_m)]
    next_times_s = [command.time_s for command in node.commands[1:]] + [math.inf]
    for (time_s, target, speed_mps), next_time_s in zip(node.commands, next_times_s, strict=False):
        pairs = zip(position_m, target, strict=True)
        target_m = [current if value is None else value for current, value in pairs]
        if speed_mps is None:
            next_time_s = time_s
            _truncate_waypoints(waypoints, time_s - _JUMP_DURATION_S)
        else:
            waypoints.append((time_s, *position_m))
            distance_m = math.dist(position_m, target_m)
            if not (distance_m and speed_mps):
                continue
            duration_s = distance_m / speed_mps
            next_time_s = min(next_time_s, time_s + duration_s)
            if (fraction := (next_time_s - time_s) / duration_s) < 1:
                ranges_m = zip(position_m, target_m, strict=True)
                target_m = [start + fraction * (end - start) for start, end in ranges_m]
        position_m = target_m
        waypoints.append((next_time_s, *position_m))
    return np.array(waypoints)


def _truncate_waypoints(waypoints: list[tuple[float, ...]], end_s: float) -> None:
    """End `waypoints` at `end_s`, with the position that the node has then."""
    removed = []
    while len(waypoints) > 1 and waypoints[-1][0] > end_s:
        removed.append(waypoints.pop())
    times_s, *axes = np.transpose([waypoints[-1], *removed[::-1]])
    end_s = max(end_s, times_s[0])
    waypoints.append((end_s, *(float(np.interp(end_s, times_s, axis)) for axis in axes)))


def _get_sample_times_s(waypoint_times_s: FloatArray, start_s: float, end_s: float) -> FloatArray:
    grid_s = np.arange(math.ceil(start_s / SAMPLE_PERIOD_S), end_s / SAMPLE_PERIOD_S)
    times_s = np.concatenate([[start_s, end_s], grid_s * SAMPLE_PERIOD_S, waypoint_times_s])
    return np.unique(times_s[(start_s <= times_s) & (times_s <= end_s)].round(_TIME_DECIMALS))
