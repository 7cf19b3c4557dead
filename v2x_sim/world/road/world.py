"""Generates the link chunks, traffic snapshots and link budgets of a road."""

import math
from collections.abc import Iterator

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.core.rng import Stream
from v2x_sim.core.scenario_metadata import RUN, TRAFFIC_DROP, ScenarioMetadata
from v2x_sim.core.task import ArmLayout
from v2x_sim.errors import InputError
from v2x_sim.world.base import AgentInterval, World
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.effective_parameters import EffectiveParameters
from v2x_sim.world.road import snapshots
from v2x_sim.world.road.assumptions import describe_assumptions
from v2x_sim.world.road.blockage_events import EventSchedule
from v2x_sim.world.road.channel.geometric import GeometricChannel
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.config import RoadConfig
from v2x_sim.world.road.context_features import ContextFeatures
from v2x_sim.world.road.effective_parameters import resolve_layout, resolve_radio
from v2x_sim.world.road.link_budget import LinkBudget, compute_link_budget
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.process import MobilityProcess
from v2x_sim.world.road.mobility.trajectories import Deployment
from v2x_sim.world.road.reward_model import RewardModel
from v2x_sim.world.road.task import make_task, validate_chunk_size, validate_shared_learner

MAX_INTERVAL_SLOTS = 80  # amortises the fixed cost of a chunk
MAX_INTERVAL_MS = 80.0  # the maximum delay before a vehicle joins or its candidates change
REFERENCE_DOPPLER_HZ = 2500.0
"""Paths fade at a rate proportional to the maximum Doppler shift. Above this shift, which is that
of 90 km/h at 30 GHz, the channel step is shortened in proportion."""


class RoadWorld(World):
    """The world of a `RoadScenario`. The package docstring describes how a run is computed.

    Args:
        scenario: The study's keys.
        deployment: The scene and its traffic.
        channel: The channel model of that scene.
        slot_count: The length of a run.
        vehicle_candidate_count: How many vehicles a subclass appends to each agent's candidates.

    Attributes:
        scene: The RSUs (`scene.units`), roads, walls and buildings.
    """

    has_vehicles = True
    differs_by_run = True

    def __init__(
        self,
        scenario: RoadConfig,
        deployment: Deployment,
        channel: GeometricChannel,
        slot_count: int,
        vehicle_candidate_count: int = 0,
    ) -> None:
        self.scenario, self.deployment, self.channel = scenario, deployment, channel
        self.scene, self.slots = deployment.scene, slot_count
        self.events = EventSchedule(
            scenario.event, len(self.scene.units), slot_count, scenario.slot_ms
        )
        self.has_ramps, self.has_random_change_count = self.events.has_ramps, self.events.is_random
        self._max_interval_slots = max(
            1, min(MAX_INTERVAL_SLOTS, math.floor(MAX_INTERVAL_MS / scenario.slot_ms))
        )
        self.rsu_candidate_count = min(scenario.candidates, len(self.scene.units))
        candidate_count = self.rsu_candidate_count + vehicle_candidate_count
        beam_shape = channel.beam_shape if scenario.choose == "beam" else (1, 1, 1)
        layout = ArmLayout(candidate_count, len(scenario.radio.rates), *beam_shape)
        reward_model = RewardModel(layout, scenario.radio, scenario.get_numerology())
        self.reward_model = reward_model
        validate_chunk_size(
            reward_model.arm_count, deployment.mean_vehicle_count, self._max_interval_slots
        )
        validate_shared_learner(scenario, reward_model.arms_per_candidate)
        self._validate_coverage()
        self.context_features = ContextFeatures(scenario.gps, channel, reward_model)
        dwell_slots = deployment.mean_dwell_time_s * 1000 / scenario.slot_ms
        horizon = max(1, round(min(self.slots, dwell_slots)))
        self.task = make_task(scenario, channel, reward_model, self.context_features.names, horizon)

    def iter_chunks(self, seed: int, runs: range) -> Iterator[LinkChunk]:
        (run,) = runs
        field = self.make_random_field(seed, run)
        level_buffer, means_buffer, context_buffer = (ReusableBuffer() for _ in range(3))
        for interval in self.iter_mobility_intervals(seed, run):
            sample_slots = self.get_channel_sample_slots(interval)
            snr = self.channel.trace_snr(interval, sample_slots, field, means_buffer)
            levels_db = self.reward_model.compute_levels_db(snr, level_buffer)
            means = self.reward_model.compute_means(levels_db, means_buffer)  # overwrites `snr`
            yield self.make_chunk(interval, means, levels_db, field, context_buffer)

    def make_chunk(
        self,
        interval: MobilityInterval,
        means: FloatArray,
        levels_db: FloatArray,
        field: RandomField,
        context_buffer: ReusableBuffer,
    ) -> LinkChunk:
        """Combine `means` and `levels_db`, with shape (channel_sample, agent, arm), into a chunk.

        The action mask, the context and the arrivals come from `interval`.
        """
        has_rsu = interval.candidate_rsus != NO_INDEX
        sample_slots = interval.divide_slots(len(levels_db) - 1)
        return LinkChunk(
            slot_count=len(interval.slots),
            means=means,
            available=has_rsu.repeat(self.reward_model.arms_per_candidate, axis=1)[None],
            context=self.compute_context(interval, sample_slots, field, context_buffer),
            levels_db=levels_db,
            arrivals=interval.arrivals,
            candidate_rsus=interval.candidate_rsus,
        )

    def compute_context(
        self,
        interval: MobilityInterval,
        sample_slots: FloatArray,
        field: RandomField,
        buffer: ReusableBuffer,
    ) -> FloatArray:
        """Return the features of `task.context` in `buffer`, with shape (slot, agent, feature)."""
        return self.context_features.compute_features(interval, sample_slots, field, buffer)

    def compute_ground_truth(
        self, interval: MobilityInterval, sample_slots: FloatArray, field: RandomField
    ) -> snapshots.GroundTruth:
        """Return the state of all links of `interval` at the times `sample_slots`."""
        return snapshots.compute_ground_truth(
            interval, sample_slots, field, self.channel, self.reward_model
        )

    def isolate_agent(self, interval: MobilityInterval, agent_index: int) -> MobilityInterval:
        """Return `interval` with this agent first, followed by only those that its arms need."""
        return interval.select_agents([agent_index])

    def itemize_arm(
        self, interval: MobilityInterval, slot: int, field: RandomField, agent_index: int, arm: int
    ) -> LinkBudget:
        """Return the link budget of one agent's available `arm` in `slot`."""
        traced = self.channel.trace_paths(interval, np.array([float(slot)]), field)
        return compute_link_budget(
            interval, agent_index, arm, traced, self.channel, self.reward_model
        )

    def get_change_points(self, seed: int, runs: range) -> IntArray:
        return np.array([self.events.list_changes(seed, run)[:, 0] for run in runs])

    def get_best_arm_change_slots(self, seed: int, runs: range) -> IntArray | None:
        if not self.has_ramps:
            return None
        return np.array([self.events.list_changes(seed, run)[:, 1] for run in runs])

    def get_metadata(self) -> ScenarioMetadata:
        has_fixed_traffic = self.scenario.has_fixed_traffic
        return ScenarioMetadata(
            replication_unit=RUN if has_fixed_traffic else TRAFFIC_DROP,
            fixed_inputs="vehicles" if has_fixed_traffic else None,
            has_bounded_rewards=True,
            notes=(
                *describe_assumptions(self.scenario, self.deployment, self.channel),
                f"The peak rate is {self.reward_model.rate_mbps:,.0f} Mb/s (one downlink layer, TS"
                " 38.306). Throughput is net of the airtime of beam sweeps and probes.",
                *self.describe_airtime(),
                *self.events.describe_assumptions(),
            ),
            citations=("tr37885", "tr38901", *self.channel.propagation.citations),
            duration_s=self.slots * self.scenario.slot_ms / 1000,
            slot_ms=self.scenario.slot_ms,
            mean_vehicle_count=round(self.deployment.mean_vehicle_count, 1),
            rsu_count=len(self.scene.units),
            arms_per_rsu=self.reward_model.arms_per_candidate,
            peak_rate_mbps=self.reward_model.rate_mbps,
            change_spans=self.events.list_scripted_spans(),
        )

    def resolve_parameters(self, parameters: EffectiveParameters) -> None:
        parameters.set_value("duration_s", self.slots * self.scenario.slot_ms / 1000)
        resolve_layout(parameters, self.scenario, self.scene)
        resolve_radio(parameters, self.scenario, self.channel)
        peak_rate_mbps = round(self.reward_model.rate_mbps, 1)
        parameters.set_value("radio.peak_rate_mbps", peak_rate_mbps, "peak rate")

    def describe_airtime(self) -> list[str]:
        """Return the report's notes on how vehicles share the channel."""
        interval = self.scenario.feedback_interval
        return [
            f"Every vehicle gets feedback every {'slot' if interval == 1 else f'{interval} slots'}."
            " Vehicles neither share airtime nor interfere."
        ]

    def iter_mobility_intervals(self, seed: int, run: int) -> Iterator[MobilityInterval]:
        """Yield the vehicles and candidate RSUs of one run, without computing the channel."""
        scenario = self.scenario
        trajectories = self.deployment.sample_trajectories(
            np.random.default_rng([seed, run, Stream.TRAFFIC])
        )
        blockages = self.events.sample_blockages(seed, run)
        process = MobilityProcess(
            trajectories, scenario.event, self.channel.rsus, scenario.slot_ms, blockages
        )
        return process.iter_intervals(
            self.slots, self._max_interval_slots, self.rsu_candidate_count, scenario.range_m
        )

    def iter_agent_intervals(self, seed: int, run: int) -> Iterator[AgentInterval]:
        for interval in self.iter_mobility_intervals(seed, run):
            is_in_range = (interval.candidate_rsus != NO_INDEX).any(axis=1)
            yield AgentInterval(interval.slots, interval.arrivals, is_in_range)

    def make_random_field(self, seed: int, run: int) -> RandomField:
        """Return the source of one run's shadowing and GPS errors."""
        return RandomField(np.random.default_rng([seed, run, Stream.RANDOM_FIELD]))

    def frames(self, seed: int, run: int, interval_s: float) -> Iterator[snapshots.TrafficSnapshot]:
        """Yield snapshots of one run from time 0, every `interval_s` rounded to whole slots."""
        stride, field = max(1, self._to_slot(interval_s)), self.make_random_field(seed, run)
        for interval in self.iter_mobility_intervals(seed, run):
            for slot in interval.select_slots(stride):
                yield self._capture_snapshot(interval, slot, field)

    def link_budget(
        self, seed: int, run: int, time_s: float, vehicle: int, arm: int | None = None
    ) -> LinkBudget:
        """Itemise the gains and losses of one link at one time.

        Args:
            seed: The study's seed.
            run: The run index, from 0.
            time_s: The time since the start of the run.
            vehicle: The vehicle id, as in `TrafficSnapshot.number`.
            arm: The arm index, from 0. By default the vehicle's best arm.
        """
        slot = self._to_slot(time_s)
        if not 0 <= slot < self.slots:
            raise InputError(
                f"time_s ({time_s:g}) is outside the run; choose a time from 0 to below"
                f" {self.slots * self.scenario.slot_ms / 1000:g} s"
            )
        interval = next(
            interval
            for interval in self.iter_mobility_intervals(seed, run)
            if slot in interval.slots
        )
        field = self.make_random_field(seed, run)
        frame = self._capture_snapshot(interval, slot, field)
        served_ids = frame.number[frame.best_arm != NO_INDEX].tolist()
        if vehicle not in served_ids:
            raise InputError(
                f"vehicle {vehicle} has no link at {time_s:g} s; try {served_ids[:10]}"
            )
        row = frame.number.tolist().index(vehicle)
        arm = int(frame.best_arm[row]) if arm is None else arm
        if (
            not 0 <= arm < self.reward_model.arm_count
            or frame.units[row, arm // self.reward_model.arms_per_candidate] == NO_INDEX
        ):
            raise InputError(
                f"arm {arm} is not available to vehicle {vehicle} at {time_s:g} s; omit arm to"
                " use the best one"
            )
        return self.itemize_arm(interval, slot, field, int(frame.lane[row]), arm)

    def beam_directions_deg(self) -> FloatArray:
        """Return shape (arm, 2): the azimuth from the RSU's bearing, and the elevation.

        Both are NaN with `choose = "unit"`, where an arm has no fixed beam.
        """
        if self.scenario.choose == "unit":
            return np.full((self.reward_model.arm_count, 2), np.nan)
        directions_deg = self.channel.codebook.get_beam_directions_deg().reshape(-1, 2)
        return np.tile(directions_deg, (self.reward_model.arm_count // len(directions_deg), 1))

    def get_channel_sample_slots(self, interval: MobilityInterval) -> FloatArray:
        """Return the times in slots at which the channel is computed, including both ends."""
        slots, doppler_hz = interval.slots, interval.max_speed_mps / self.channel.wavelength_m
        step_ms = self.scenario.channel_step_ms / max(1, doppler_hz / REFERENCE_DOPPLER_HZ)
        step_count = math.ceil(len(slots) * self.scenario.slot_ms / step_ms)
        # An array with as many samples as slots would be read as per-slot data, so add a sample.
        step_count = len(slots) if step_count >= len(slots) - 1 else step_count
        return interval.divide_slots(step_count)

    def _capture_snapshot(
        self, interval: MobilityInterval, slot: int, field: RandomField
    ) -> snapshots.TrafficSnapshot:
        truth = self.compute_ground_truth(interval, np.array([float(slot)]), field)
        return snapshots.capture_snapshot(interval, slot, truth)

    def _validate_coverage(self) -> None:
        """Require a vehicle in range. Listed and imported traffic is the same in every run."""
        scenario = self.scenario
        if scenario.has_fixed_traffic and not self._has_any_link():
            raise InputError(
                f"no served vehicle comes within range_m ({scenario.range_m:g}) of an RSU, so no"
                " policy would make a decision; move the RSUs, or raise range_m or duration_s"
            )

    def _has_any_link(self) -> bool:
        intervals = self.iter_mobility_intervals(seed=0, run=0)
        return any((interval.candidate_rsus != NO_INDEX).any() for interval in intervals)

    def _to_slot(self, time_s: float) -> int:
        return round(time_s * 1000 / self.scenario.slot_ms)
