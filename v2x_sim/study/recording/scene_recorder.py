"""Stores the geometry and traffic snapshots for the report's road figures (see docs/report.md)."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.engine.run_result import RunResult
from v2x_sim.engine.time_series import SAMPLED_TOTALS
from v2x_sim.study.execution.partition import WorkItem
from v2x_sim.study.recording import snapshot_capture
from v2x_sim.study.recording.snapshot_capture import Arrays
from v2x_sim.study.results import SCENES_FILE
from v2x_sim.study.spec.plan import Configuration, SweepPoint
from v2x_sim.study.storage import cache_keys
from v2x_sim.study.storage.cache import ResultCache
from v2x_sim.world.road import RoadWorld
from v2x_sim.world.road.mobility.interval import NO_INDEX

MAX_RECORDED_SCENES = 3
_TRAIL_SEGMENT_M = 8.0
_TRAIL_GRID_M = 3.0
_MAX_TRAIL_SEGMENTS = 20_000


class _SampledRun(NamedTuple):
    """The samples of a configuration's first run, and the cache key of its result."""

    cache_key: str
    samples: Arrays


class SceneRecorder:
    """Collects the policies' sampled choices, and captures snapshots of a few sweep points."""

    def __init__(self, cache: ResultCache) -> None:
        self._cache = cache
        self._sampled_runs: dict[SweepPoint, dict[Configuration, _SampledRun]] = {}
        self._sample_steps: dict[SweepPoint, int] = {}

    def add_result(self, item: WorkItem, configuration: Configuration, result: RunResult) -> None:
        """Keep the samples of `result`, if it has any and its scenario is a road."""
        sweep_point = configuration.sweep_point
        recording_config = item.get_recording_config(configuration)
        if result.samples and recording_config and is_road(sweep_point):
            cache_key = item.cache_keys[item.configurations.index(configuration)]
            sampled_runs = self._sampled_runs.setdefault(sweep_point, {})
            sampled_runs[configuration] = _SampledRun(cache_key, result.samples)
            self._sample_steps[sweep_point] = recording_config.step

    def write_scenes(self, tables: dict[str, pa.Table], directory: Path) -> dict[str, pa.Table]:
        """Write scenes.json to `directory`, for up to `MAX_RECORDED_SCENES` evenly spaced points.

        Returns:
            The result `tables` with a `frames` table added. For the recorded sweep points,
            `choices` and `links` describe the snapshots' vehicles instead of agent 0.
        """
        completed_indices = set(tables["summary"]["cell"].to_pylist())
        sweep_points = [
            sweep_point
            for sweep_point, sampled_runs in self._sampled_runs.items()
            if any(configuration.index in completed_indices for configuration in sampled_runs)
        ]
        scene_count = min(MAX_RECORDED_SCENES, len(sweep_points))
        positions = np.linspace(0, len(sweep_points) - 1, scene_count)
        sweep_points = [sweep_points[round(position)] for position in positions]
        scenes = []
        for sweep_point, snapshots in self._iter_snapshots(sweep_points):
            if snapshots:
                tables = self._merge_snapshots(tables, sweep_point, snapshots, completed_indices)
                scenes.append(self._make_scene_record(sweep_point, snapshots))
        if scenes:
            (directory / SCENES_FILE).write_text(json.dumps(scenes), encoding="utf-8")
        return tables

    def _iter_snapshots(
        self, sweep_points: list[SweepPoint]
    ) -> Iterator[tuple[SweepPoint, Arrays]]:
        """Yield each point's snapshots. Consecutive points with one world share a capture."""
        for _, group in itertools.groupby(
            sweep_points, lambda point: (point.world_digest, point.seed, self._sample_steps[point])
        ):
            points, start = list(group), 0
            snapshots = self._load_or_capture_snapshots(points)
            for point in points:
                stop = start + len(self._sampled_runs[point])
                yield point, snapshot_capture.select_policies(snapshots, slice(start, stop))
                start = stop

    def _load_or_capture_snapshots(self, sweep_points: list[SweepPoint]) -> Arrays:
        """Return the snapshots of one world, with the policies of all `sweep_points` in turn."""
        sweep_point = sweep_points[0]
        sampled_runs = [run for point in sweep_points for run in self._sampled_runs[point].values()]
        result_keys = [run.cache_key for run in sampled_runs]
        sampled_arms = [_get_serving_arms(run.samples) for run in sampled_runs]
        # An unverified key can stay the same when the policy's choices change.
        arm_digests = [hashlib.sha256(arms.tobytes()).hexdigest() for arms in sampled_arms]
        key = cache_keys.make_cache_key("snapshots", sweep_point.digest, result_keys, arm_digests)
        if cached := self._cache.load_entry(key, 1):
            return cached.samples
        world = get_road_world(sweep_point)
        snapshots = snapshot_capture.capture_snapshots(
            world, sweep_point.seed, self._sample_steps[sweep_point], sampled_arms
        )
        self._cache.save_entry(key, RunResult({}, np.zeros((1, 0, 3)), np.zeros(0), snapshots))
        return snapshots

    def _merge_snapshots(
        self,
        tables: dict[str, pa.Table],
        sweep_point: SweepPoint,
        snapshots: Arrays,
        completed_indices: set[int],
    ) -> dict[str, pa.Table]:
        sample_step = self._sample_steps[sweep_point]
        choices = {
            configuration.index: _make_choice_columns(snapshots, index, run.samples, sample_step)
            for index, (configuration, run) in enumerate(self._sampled_runs[sweep_point].items())
            if configuration.index in completed_indices
        }
        links = {sweep_point.index: _make_link_columns(snapshots)}
        frames = {sweep_point.index: _make_frame_columns(snapshots)}
        return tables | {
            "choices": _replace_rows(tables["choices"], "cell", choices),
            "links": _replace_rows(tables["links"], "point", links),
            "frames": _replace_rows(tables.get("frames"), "point", frames),
        }

    def _make_scene_record(self, sweep_point: SweepPoint, snapshots: Arrays) -> dict[str, Any]:
        world = get_road_world(sweep_point)
        positions_m = np.column_stack([snapshots["snapshot.x_m"], snapshots["snapshot.y_m"]])
        slots = snapshot_capture.get_snapshot_slots(world, self._sample_steps[sweep_point])
        return {
            "point": sweep_point.index,
            "watched": int(snapshots["tracked_vehicle"][0]),
            "frame_slots": [slot + 1 for slot in slots],
            "silent": [np.flatnonzero(mask).tolist() for mask in snapshots["is_rsu_failed"]],
            "most_vehicles": snapshot_capture.MAX_VEHICLES,
            **describe_scene(world, positions_m),
        }


def is_road(sweep_point: SweepPoint) -> bool:
    """Return whether the sweep point's scenario has `kind = "road"`."""
    return getattr(sweep_point.scenario, "kind", None) == "road"


def get_road_world(sweep_point: SweepPoint) -> RoadWorld:
    """Return the world of a sweep point for which `is_road` holds."""
    world = sweep_point.world
    assert isinstance(world, RoadWorld)
    return world


def describe_scene(world: RoadWorld, positions_m: FloatArray) -> dict[str, Any]:
    """Return the static geometry as JSON values, cropped to radio range of `positions_m`.

    `positions_m` has shape (position, 2), with x and y in metres.
    """
    scene = world.scene
    azimuths_deg = world.beam_directions_deg()[:, 0]
    min_corner_m = positions_m.min(axis=0) - world.scenario.range_m
    max_corner_m = positions_m.max(axis=0) + world.scenario.range_m

    def is_in_view(vertices_m: FloatArray) -> Any:
        """Test the bounding box of each shape in `vertices_m`, with shape (..., vertex, 2)."""
        overlaps = (min_corner_m < vertices_m.max(axis=-2)) & (
            vertices_m.min(axis=-2) < max_corner_m
        )
        return overlaps.all(axis=-1)

    area_m = np.clip(np.reshape(scene.area_m, (2, 2)), min_corner_m, max_corner_m)
    outlines_m = [building.outline_m for building in scene.buildings]
    segments_m = _compute_trail_segments(world)
    return {
        "area_m": area_m.ravel().tolist(),
        "units": [rsu._asdict() for rsu in scene.units],
        "roads": [road._asdict() for road in scene.roads],
        "walls": [wall._asdict() for wall in scene.walls],
        "buildings": [outline.round(1).tolist() for outline in outlines_m if is_in_view(outline)],
        "trails": _downsample_segments(segments_m[is_in_view(segments_m)]).round(1).tolist(),
        "azimuths_deg": None if np.isnan(azimuths_deg).any() else azimuths_deg.round(2).tolist(),
        "blocked_db": snapshot_capture.BLOCKED_DB,
    }


def _compute_trail_segments(world: RoadWorld) -> FloatArray:
    """Return recorded trajectories as line segments in metres, with shape (segment, end, 2).

    A mobility file has no road geometry, so the figures draw these instead.
    """
    segments_m = [np.empty((0, 2, 2))]
    if world.scenario.mobility:
        for trajectory in world.deployment.sample_trajectories(np.random.default_rng(0)):
            vertices_m = _resample_polyline(trajectory.waypoints[:, 1:3])
            segments_m.append(np.stack([vertices_m[:-1], vertices_m[1:]], axis=1))
    return np.concatenate(segments_m)


def _resample_polyline(vertices_m: FloatArray) -> FloatArray:
    """Keep a vertex every `_TRAIL_SEGMENT_M`, so that downsampled segments still overlap."""
    distances_m = np.cumsum(np.hypot(*np.diff(vertices_m, axis=0, prepend=vertices_m[:1]).T))
    _, indices = np.unique(distances_m // _TRAIL_SEGMENT_M, return_index=True)
    return vertices_m[[*indices, -1]]


def _downsample_segments(segments_m: FloatArray) -> FloatArray:
    """Keep one segment per grid square, coarsening the grid until few enough remain."""
    grid_size_m = _TRAIL_GRID_M
    midpoints_m = segments_m.mean(axis=1)
    while True:
        square_ids = (midpoints_m // grid_size_m) @ [1, 1j]
        _, indices = np.unique(square_ids, return_index=True)
        if len(indices) <= _MAX_TRAIL_SEGMENTS:
            return segments_m[indices]
        grid_size_m *= 1.5


def _get_serving_arms(samples: Arrays) -> IntArray:
    """Return the played arms, shape (sample, agent, play), and a network's arms between grants."""
    arms, idle_arms = samples["arms"], samples["idle_arms"]
    is_first_play = np.arange(arms.shape[2]) == 0
    return np.asarray(np.where(is_first_play & (idle_arms >= 0), idle_arms, arms))


def _make_choice_columns(
    snapshots: Arrays, policy_index: int, samples: Arrays, sample_step: int
) -> Arrays:
    """Return one policy's choices: the tracked vehicle's at each sample, others' at snapshots."""
    tracked_vehicle, tracked_agent_index = snapshots["tracked_vehicle"]
    history_slots = snapshots["history.slots"]
    has_agent = snapshots["snapshot.lane"] != NO_INDEX
    is_other_vehicle = has_agent & (snapshots["snapshot.number"] != tracked_vehicle)

    def concatenate_rows(tracked_values: Any, column_name: str) -> IntArray:
        other_values = snapshots[column_name][is_other_vehicle]
        return np.concatenate([np.broadcast_to(tracked_values, len(history_slots)), other_values])

    slots = concatenate_rows(history_slots, "snapshot.slot")
    agent_indices = concatenate_rows(tracked_agent_index, "snapshot.lane")
    vehicles = concatenate_rows(tracked_vehicle, "snapshot.number")
    arms = _get_serving_arms(samples)[slots // sample_step, agent_indices]
    is_played = samples["arms"][slots // sample_step, agent_indices] >= 0
    totals = samples["totals"][slots // sample_step, agent_indices]
    tracked_arms = arms[: len(history_slots)]
    tracked_means = np.take_along_axis(snapshots["history.means"], tracked_arms, axis=1)
    other_means = snapshots["snapshot.selected_means"][is_other_vehicle, policy_index]
    means = np.concatenate([tracked_means, other_means])
    rows, play_indices = np.nonzero(arms >= 0)
    is_tracked = has_agent & ~is_other_vehicle & np.isin(snapshots["snapshot.slot"], history_slots)
    tracked_rows = history_slots.searchsorted(snapshots["snapshot.slot"][is_tracked])

    def get_frame_values(column_name: str) -> FloatArray:
        """Return a value for each choice, which is NaN between snapshots."""
        frame_values = snapshots[column_name][:, policy_index]
        values = np.full(arms.shape, np.nan)
        values[tracked_rows] = frame_values[is_tracked]
        values[len(history_slots) :] = frame_values[is_other_vehicle]
        return values[rows, play_indices]

    return {
        "slot": slots[rows] + 1,
        "lane": agent_indices[rows],
        "arm": arms[rows, play_indices],
        **dict(zip(SAMPLED_TOTALS, totals[rows].T, strict=True)),
        "vehicle": vehicles[rows],
        "mean": means[rows, play_indices],
        "is_played": is_played[rows, play_indices],
        **{name: get_frame_values(f"snapshot.{name}") for name in ("snr_db", "loss_db")},
    }


def _make_link_columns(snapshots: Arrays) -> Arrays:
    """Return a row for each sampled slot and arm of the tracked vehicle."""
    means = snapshots["history.means"]
    rsu_indices = snapshots["history.candidate_rsus"]
    arms_per_candidate = means.shape[1] // rsu_indices.shape[1]
    rows, arms = np.indices(means.shape).reshape(2, -1)
    candidate_indices = arms // arms_per_candidate
    return {
        "slot": snapshots["history.slots"][rows] + 1,
        "arm": arms,
        "mean": means.ravel(),
        "site": candidate_indices,
        "unit": rsu_indices[rows, candidate_indices],
        "blockage_db": snapshots["history.blockage_db"][rows, candidate_indices],
        "line_of_sight": snapshots["history.line_of_sight"][rows, candidate_indices],
    }


def _make_frame_columns(snapshots: Arrays) -> Arrays:
    """Return a row for each snapshot and vehicle."""
    columns = {"slot": snapshots["snapshot.slot"] + 1}
    for name in snapshot_capture.SNAPSHOT_COLUMNS:
        values = snapshots[f"snapshot.{name}"]
        column_name = "vehicle" if name == "number" else name
        columns[column_name] = _to_list_array(values) if values.ndim > 1 else values
    return columns


def _to_list_array(values: Any) -> pa.Array:
    offsets = np.arange(len(values) + 1) * values.shape[1]
    return pa.ListArray.from_arrays(offsets, values.ravel())


def _replace_rows(
    table: pa.Table | None, key_column: str, columns_by_key: dict[int, Arrays]
) -> pa.Table:
    """Return `table` with new rows for each value of `key_column` in `columns_by_key`."""
    tables = []
    if table is not None:
        tables.append(table.filter(~pc.field(key_column).isin(list(columns_by_key))))
    for key, columns in columns_by_key.items():
        tables.append(pa.table({key_column: np.full(len(columns["slot"]), key), **columns}))
    return pa.concat_tables(tables, promote_options="default")
