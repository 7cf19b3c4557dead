"""Captures traffic snapshots of a road's first run, and the link history of one tracked vehicle.

The engine samples the policies' choices. The snapshots add vehicle positions and true link quality.
"""

import itertools
from typing import Any

import numpy as np

from v2x_sim.array_types import IntArray
from v2x_sim.world.road import RoadWorld
from v2x_sim.world.road.link_history import record_link_history
from v2x_sim.world.road.mobility.interval import NO_INDEX
from v2x_sim.world.road.snapshots import TrafficSnapshot

DEFAULT_SNAPSHOT_COUNT, MAX_SNAPSHOT_COUNT = 100, 240
MIN_INTERVAL_MS, MAX_INTERVAL_MS = 50, 250
MAX_VEHICLES = 200
"""A snapshot keeps this many vehicles, nearest to the tracked vehicle first."""
BLOCKED_DB = 6.0
"""A link counts as blocked from this loss, that of a knife edge which touches the ray."""
_MIN_IN_RANGE_FRACTION = 0.8
SNAPSHOT_COLUMNS = (
    *("number", "lane", "x_m", "y_m", "heading_deg", "speed_mps", "size_m"),
    *("units", "blockage_db", "line_of_sight", "bounce_m", "best_site", "best_arm", "best_mean"),
    *("route_m", "partner_poses"),
)
"""The stored fields of `TrafficSnapshot`. The results format fixes their names: `number` is the
vehicle id, `lane` the agent index, `units` the candidate RSUs, `best_site` the index of the best
candidate, and `bounce_m` the first point of `route_m`."""
_POLICY_ARRAYS = "snapshot.selected_means", "snapshot.snr_db", "snapshot.loss_db"
Arrays = dict[str, Any]


def get_snapshot_slots(world: RoadWorld, sample_step: int) -> range:
    """Return the snapshots' slots: multiples of `sample_step`, from the start of the run."""
    slot_ms = world.scenario.slot_ms
    default_interval_ms = world.slots * slot_ms / DEFAULT_SNAPSHOT_COUNT
    interval_ms = min(max(default_interval_ms, MIN_INTERVAL_MS), MAX_INTERVAL_MS)
    interval_slots = sample_step * max(1, round(interval_ms / slot_ms / sample_step))
    return range(0, world.slots, interval_slots)[:MAX_SNAPSHOT_COUNT]


def capture_snapshots(
    world: RoadWorld, seed: int, sample_step: int, sampled_arms: list[IntArray]
) -> Arrays:
    """Simulate the traffic of run 0 again, and capture its snapshots.

    Args:
        world: The road.
        seed: The study's random seed.
        sample_step: The number of slots between the samples of `sampled_arms`.
        sampled_arms: For each policy, its selected arms with shape (sample, agent, play).

    Returns:
        An empty dict if no vehicle is ever in range of an RSU. Otherwise these arrays:

        - `snapshot.slot`, and `snapshot.X` for X in `SNAPSHOT_COLUMNS`, with a row for each
          snapshot and vehicle.
        - `snapshot.selected_means`: the true means of the selected arms (row, policy, play).
        - `snapshot.snr_db` and `snapshot.loss_db`: their SNR and beam loss, in the same shape.
        - `tracked_vehicle`: the vehicle id and agent index of the tracked vehicle.
        - `history.X`: each field X of that vehicle's link history.
        - `is_rsu_failed`, with shape (snapshot, rsu).
    """
    slots = get_snapshot_slots(world, sample_step)
    snapshots = world.frames(seed, 0, slots.step * world.scenario.slot_ms / 1000)
    tables = []
    is_rsu_failed = []
    for snapshot in itertools.islice(snapshots, len(slots)):
        selected_arms = [arms[snapshot.slot // sample_step] for arms in sampled_arms]
        tables.append(_get_snapshot_columns(snapshot, selected_arms))
        is_rsu_failed.append(snapshot.silent)
    columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    if (columns["best_arm"] == NO_INDEX).all():
        return {}
    vehicle_id = _select_tracked_vehicle(columns)
    vehicle_ids, agent_indices = columns["number"], columns["lane"]
    tracked_rows = np.flatnonzero((vehicle_ids == vehicle_id) & (agent_indices != NO_INDEX))
    nearest_rows = _select_nearest_rows(columns, tracked_rows)
    history = record_link_history(world, seed, 0, vehicle_id, sample_step)
    return {
        **{f"snapshot.{name}": column[nearest_rows] for name, column in columns.items()},
        **{f"history.{name}": column for name, column in history._asdict().items()},
        "tracked_vehicle": np.array([vehicle_id, agent_indices[tracked_rows[0]]]),
        "is_rsu_failed": np.array(is_rsu_failed),
    }


def select_policies(snapshots: Arrays, policy_slice: slice) -> Arrays:
    """Return the result of `capture_snapshots` for a slice of its `sampled_arms`."""
    return {
        name: array[:, policy_slice] if name in _POLICY_ARRAYS else array
        for name, array in snapshots.items()
    }


def _get_snapshot_columns(snapshot: TrafficSnapshot, selected_arms: list[IntArray]) -> Arrays:
    """Return a row for each vehicle. Its selected arms' values are arbitrary if it has none."""
    agent_indices = snapshot.lane
    arms = np.stack([arms[agent_indices] for arms in selected_arms], axis=1)
    arm_index = agent_indices[:, None, None], arms
    levels_db = np.where(np.isnan(snapshot.means), np.nan, snapshot.levels_db)
    losses_db = np.fmax.reduce(levels_db, axis=1, keepdims=True) - levels_db
    return {
        "slot": np.full(len(agent_indices), snapshot.slot),
        **{name: getattr(snapshot, name) for name in SNAPSHOT_COLUMNS},
        "selected_means": snapshot.means[arm_index],
        "snr_db": levels_db[arm_index],
        "loss_db": losses_db[arm_index],
    }


def _select_tracked_vehicle(columns: Arrays) -> int:
    """Return the vehicle id with the most blockage transitions, among those longest in range."""
    rows = np.flatnonzero(columns["best_arm"] != NO_INDEX)
    rows = rows[np.argsort(columns["number"][rows], kind="stable")]
    vehicle_ids = columns["number"][rows]
    is_blocked = columns["blockage_db"][rows, columns["best_site"][rows]] >= BLOCKED_DB
    is_transition = (np.diff(vehicle_ids) == 0) & np.diff(is_blocked)
    transition_counts = np.bincount(vehicle_ids[1:][is_transition], minlength=vehicle_ids[-1] + 1)
    snapshot_counts = np.bincount(vehicle_ids)
    is_long_in_range = snapshot_counts >= _MIN_IN_RANGE_FRACTION * snapshot_counts.max()
    return int(np.lexsort((snapshot_counts, transition_counts, is_long_in_range))[-1])


def _select_nearest_rows(columns: Arrays, tracked_rows: IntArray) -> IntArray:
    """Return the rows of the `MAX_VEHICLES` vehicles nearest to the tracked one in each snapshot.

    Outside `tracked_rows`, the tracked vehicle is taken to be at its first or last position.
    """
    slots = columns["slot"]
    east_m, north_m = (
        columns[name] - np.interp(slots, slots[tracked_rows], columns[name][tracked_rows])
        for name in ("x_m", "y_m")
    )
    order = np.lexsort((np.hypot(east_m, north_m), slots))
    rank_in_snapshot = np.arange(len(slots)) - slots.searchsorted(slots)
    return np.sort(order[rank_in_snapshot < MAX_VEHICLES])
