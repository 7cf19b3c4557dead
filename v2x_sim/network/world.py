"""The policy-independent part of a network: propagation from candidate and interfering RSUs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.core.interpolation import interpolate_slots, lerp, locate_channel_sample, locate_rows
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.core.scenario_metadata import ScenarioMetadata, ServiceTarget
from v2x_sim.network.assumptions import describe_assumptions
from v2x_sim.network.config import NetworkConfig
from v2x_sim.network.effective_parameters import resolve_network
from v2x_sim.network.mobility.connections import RsuMeasurements
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.effective_parameters import EffectiveParameters
from v2x_sim.world.road import RoadScenario, RoadWorld
from v2x_sim.world.road.channel.beam_gain import Float32Array
from v2x_sim.world.road.channel.geometric import GeometricChannel
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.trajectories import Deployment
from v2x_sim.world.road.reward_model import RewardModel, interpolate_rewards_by_rate

_CO_SCHEDULING_SUCCESS = 0.9


class PropagationPaths(NamedTuple):
    """The links of one chunk, and the constants that turn them into SINRs and rewards.

    An agent's links are those to its candidate RSUs, in order, and then those to the other RSUs
    within interference range.
    """

    has_vehicle: BoolArray
    """Whether a vehicle has the agent index, with shape (agent,)."""
    link_rsus: IntArray
    """The RSU index of each link, or NO_INDEX, with shape (agent, link)."""
    candidate_snr: Float32Array
    """The linear power over the noise, with shape (channel_sample, agent, candidate, beam_pair)."""
    interferer_snr: Float32Array
    """That of the other links, with shape (step, agent, interferer, beam_pair). The chunk has
    equal steps, each of which has the value at its middle."""
    best_beam_pairs: IntArray
    """The strongest beam pair, with shape (channel_sample, agent, candidate). It is empty unless an
    arm selects only the RSU."""
    strongest_arms: IntArray
    """Shape (channel_sample, agent, group). The arms of a *group* differ only in the transmit beam,
    so their interference is equal."""
    group_size: int
    sample_indices: IntArray
    """Shape (slot,), like the next two: the last channel sample at or before the slot."""
    sample_weights: FloatArray
    """The weight of the next channel sample."""
    interferer_steps: IntArray
    """The slot's step in `interferer_snr`."""
    distances_m: FloatArray
    """The horizontal distances, with shape (channel_sample, agent, candidate)."""
    transmit_beam_count: int
    arms_per_rate: int
    rewards: FloatArray
    """The lookup table of `interpolate_reward`, with shape (rate, level)."""


@dataclass(frozen=True, kw_only=True)
class NetworkChunk(LinkChunk):
    """A chunk whose `levels_db` are SNRs. `means` has no rows, since it depends on the actions."""

    paths: PropagationPaths
    reward_model: RewardModel
    _measurements: dict[int, RsuMeasurements] = field(default_factory=dict, init=False)

    def measure_beams(self, slot_offset: int) -> RsuMeasurements:
        """Return each candidate's strongest beam in a slot. All policies share the result."""
        if slot_offset not in self._measurements:
            self._measurements[slot_offset] = self._find_strongest_beams(slot_offset)
        return self._measurements[slot_offset]

    def _find_strongest_beams(self, slot_offset: int) -> RsuMeasurements:
        assert self.levels_db is not None
        assert self.candidate_rsus is not None
        rows = locate_rows(self.levels_db, self.slot_count, slot_offset)
        snr_db = self.levels_db[rows.before]
        if rows.weight:
            snr_db = lerp(snr_db, self.levels_db[rows.after], rows.weight)
        strongest_arms = _find_strongest_arms(snr_db, self.reward_model.arms_per_candidate)
        max_snr_db = snr_db[np.arange(len(snr_db))[:, None], strongest_arms]
        return RsuMeasurements(
            strongest_arms,
            np.where(self.candidate_rsus != NO_INDEX, max_snr_db, -np.inf),
            interpolate_rewards_by_rate(self.paths.rewards, max_snr_db).max(axis=0),
        )

    def get_agent_means(self, agent_index: int, slot_offsets: IntArray) -> FloatArray:
        """Return one agent's expected rewards without interference, with shape (slot, arm)."""
        assert self.levels_db is not None
        means = self.reward_model.compute_means(self.levels_db[:, [agent_index]])
        return interpolate_slots(means, self.slot_count, slot_offsets)[:, 0]


class NetworkWorld(RoadWorld):
    """A `RoadWorld` that also traces the paths from interfering RSUs."""

    def __init__(
        self,
        scenario: RoadScenario,
        network: NetworkConfig,
        deployment: Deployment,
        channel: GeometricChannel,
        slot_count: int,
    ) -> None:
        super().__init__(scenario, deployment, channel, slot_count)
        self.network = network

    def iter_chunks(self, seed: int, runs: range) -> Iterator[NetworkChunk]:
        """Yield one chunk for each mobility interval. `runs` must have exactly one element."""
        (run,) = runs
        random_field = self.make_random_field(seed, run)
        buffers = tuple(ReusableBuffer() for _ in range(4))
        for interval in self.iter_mobility_intervals(seed, run):
            yield self._make_network_chunk(interval, random_field, buffers)

    def get_metadata(self) -> ScenarioMetadata:
        packets = self.network.packets
        service = None if packets.is_full_buffer else ServiceTarget(**packets.requirement._asdict())
        return replace(
            super().get_metadata(),
            # A policy affects how many decisions it gets, so regret does not rank policies fairly.
            default_metric="reception_ratio" if service else "throughput_mbps",
            is_closed_loop=True,
            service=service,
        )

    @property
    def transmit_beam_count(self) -> int:
        """The size of an RSU's codebook."""
        return int(self.channel.codebook.rows * self.channel.codebook.columns)

    def get_co_scheduling_sinr_db(self) -> float:
        """Return `network.co_scheduling_sinr_db`, or its default."""
        if self.network.co_scheduling_sinr_db is not None:
            return self.network.co_scheduling_sinr_db
        sinrs_db = np.linspace(-99, 99, 1981)
        success_probabilities = interpolate_rewards_by_rate(self.reward_model.rewards, sinrs_db)[-1]
        return float(np.min(sinrs_db[success_probabilities >= _CO_SCHEDULING_SUCCESS], initial=99))

    def resolve_parameters(self, parameters: EffectiveParameters) -> None:
        super().resolve_parameters(parameters)
        resolve_network(parameters, self.scenario, self.network, self.get_co_scheduling_sinr_db())

    def describe_airtime(self) -> list[str]:
        """Return the network's modelling assumptions, as paragraphs for the report."""
        return list(describe_assumptions(self.network, self.scenario.propagation_range_m))

    def _make_network_chunk(
        self,
        interval: MobilityInterval,
        random_field: RandomField,
        buffers: tuple[ReusableBuffer, ...],
    ) -> NetworkChunk:
        channel, reward_model = self.channel, self.reward_model
        candidate_buffer, interferer_buffer, level_buffer, context_buffer = buffers
        sample_slots = self.get_channel_sample_slots(interval)
        positions_m = _compute_positions_m(interval, sample_slots)
        snr = channel.trace_snr(interval, sample_slots, random_field, candidate_buffer)
        interferers = self._find_interferers(interval.candidate_rsus, positions_m[0])
        offsets_m = positions_m[:, :, None] - channel.rsus[interval.candidate_rsus, :2]
        interferer_snr = self._compute_interferer_snr(
            interval._replace(candidate_rsus=interferers), random_field, interferer_buffer
        )
        snr_db = reward_model.compute_levels_db(snr, level_buffer)
        group_size = min(reward_model.arms_per_rate, self.transmit_beam_count)
        slot_count = len(interval.slots)
        slot_offsets = np.arange(slot_count)
        sample_indices, sample_weights = locate_channel_sample(slot_offsets, slot_count, len(snr))
        paths = PropagationPaths(
            has_vehicle=interval.agent_vehicles != NO_INDEX,
            link_rsus=np.hstack([interval.candidate_rsus, interferers]),
            candidate_snr=snr,
            interferer_snr=interferer_snr,
            best_beam_pairs=(snr if reward_model.arms_per_rate == 1 else snr[:0]).argmax(axis=3),
            strongest_arms=_find_strongest_arms(snr_db, group_size),
            group_size=group_size,
            sample_indices=sample_indices,
            sample_weights=sample_weights,
            interferer_steps=slot_offsets * len(interferer_snr) // slot_count,
            distances_m=np.ascontiguousarray(np.linalg.norm(offsets_m, axis=3)),
            transmit_beam_count=self.transmit_beam_count,
            arms_per_rate=reward_model.arms_per_rate,
            rewards=reward_model.rewards,
        )
        empty_means = np.empty((0, *snr_db.shape[1:]))
        chunk = self.make_chunk(interval, empty_means, snr_db, random_field, context_buffer)
        return NetworkChunk(**vars(chunk), paths=paths, reward_model=reward_model)

    def _compute_interferer_snr(
        self, interval: MobilityInterval, random_field: RandomField, buffer: ReusableBuffer
    ) -> Float32Array:
        """Return `PropagationPaths.interferer_snr`, for the RSUs in `interval.candidate_rsus`."""
        if not interval.candidate_rsus.size:
            return np.empty((1, *interval.candidate_rsus.shape, 0), np.float32)
        slots = interval.slots
        duration_ms = len(slots) * self.scenario.slot_ms
        step_count = min(math.ceil(duration_ms / self.network.interference_step_ms), len(slots))
        middle_slots = slots.start + len(slots) * (np.arange(step_count) + 0.5) / step_count
        return self.channel.trace_snr(interval, middle_slots, random_field, buffer)

    @cached_property
    def _nearby_rsus(self) -> IntArray:
        """Shape (rsu, neighbour): the RSUs that can interfere with a vehicle in an RSU's range."""
        positions_m = self.channel.rsus[:, :2]
        max_distance_m = self.scenario.range_m + self.scenario.propagation_range_m
        rows = [
            np.flatnonzero(np.linalg.norm(positions_m - position_m, axis=1) <= max_distance_m)
            for position_m in positions_m
        ]
        return np.array(list(zip_longest(*rows, fillvalue=NO_INDEX))).T

    def _find_interferers(self, candidate_rsus: IntArray, positions_m: FloatArray) -> IntArray:
        """Return the non-candidate RSUs within interference range of each agent that has an RSU.

        Args:
            candidate_rsus: Shape (agent, candidate).
            positions_m: The agents' positions, with shape (agent, 2).

        Returns:
            RSU indices with shape (agent, interferer), padded with NO_INDEX.
        """
        if not self.network.interference:
            return candidate_rsus[:, :0]
        any_candidate = candidate_rsus.max(axis=1)
        rsu_indices = self._nearby_rsus[any_candidate]
        offsets_m = self.channel.rsus[rsu_indices, :2] - positions_m[:, None]
        is_interferer = np.linalg.norm(offsets_m, axis=2) <= self.scenario.propagation_range_m
        is_interferer &= (rsu_indices != NO_INDEX) & (any_candidate[:, None] != NO_INDEX)
        is_interferer &= (rsu_indices[:, :, None] != candidate_rsus[:, None]).all(axis=2)
        descending_indices = -np.sort(-np.where(is_interferer, rsu_indices, NO_INDEX), axis=1)
        return descending_indices[:, : is_interferer.sum(axis=1).max()]


def _find_strongest_arms(snr_db: FloatArray, group_size: int) -> IntArray:
    """Return the strongest of every `group_size` consecutive arms, with shape (..., group)."""
    first_arms = np.arange(0, snr_db.shape[-1], group_size)
    snr_by_group_db = snr_db.reshape(*snr_db.shape[:-1], len(first_arms), group_size)
    return np.asarray(first_arms + snr_by_group_db.argmax(axis=-1))


def _compute_positions_m(interval: MobilityInterval, sample_slots: FloatArray) -> FloatArray:
    """Return (x, y) with shape (channel_sample, agent, 2). It is NaN for an unused agent index."""
    positions_m = np.full((len(interval.agent_vehicles), len(sample_slots), 2), np.nan)
    has_vehicle = interval.agent_vehicles != NO_INDEX
    poses = interval.compute_poses(sample_slots)
    positions_m[has_vehicle] = poses[interval.agent_vehicles[has_vehicle], :, :2]
    return positions_m.swapaxes(0, 1)
