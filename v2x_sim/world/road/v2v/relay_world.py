"""A road on which a vehicle receives from an RSU, either directly or through another vehicle."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.road import snapshots
from v2x_sim.world.road.channel.geometric import GeometricChannel
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.config import RoadConfig
from v2x_sim.world.road.context_features import CANDIDATE_FEATURES, VEHICLE_FEATURES
from v2x_sim.world.road.link_budget import LinkBudget, compute_link_budget
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.trajectories import Deployment
from v2x_sim.world.road.v2v.channel import SidelinkChannel
from v2x_sim.world.road.v2v.context_features import SidelinkContextFeatures
from v2x_sim.world.road.v2v.selection import assign_relays
from v2x_sim.world.road.world import RoadWorld

HALF_DUPLEX_FRACTION = 0.5
"""Both hops use the arm's MCS and take equal times, so a relayed packet has half the rate."""


class RelayWorld(RoadWorld):
    """An agent's candidates are its RSUs and then its relays. Each hop uses its best beams.

    A relay decodes and forwards, from the strongest of its own candidate RSUs. A relayed arm's
    level is the SNR of its weaker hop.

    Args:
        scenario: The study's keys.
        deployment: The scene and its traffic.
        channels: The channel from the RSUs, and that between vehicles.
        slot_count: The length of a run.
        relay_count: The number of candidates that are relays.
    """

    def __init__(
        self,
        scenario: RoadConfig,
        deployment: Deployment,
        channels: tuple[GeometricChannel, SidelinkChannel],
        slot_count: int,
        relay_count: int,
    ) -> None:
        downlink, self.sidelink = channels
        self._relay_count = relay_count
        super().__init__(scenario, deployment, downlink, slot_count, relay_count)
        self._sidelink_features = SidelinkContextFeatures(
            scenario.gps, self.sidelink, self.reward_model
        )
        rsu_count, rate_payoffs = self.rsu_candidate_count, self.reward_model.payoffs
        self._is_relay: BoolArray = np.arange(rsu_count + relay_count) >= rsu_count
        self._first_relay_arm = rsu_count * len(rate_payoffs)
        payoffs = np.outer(np.where(self._is_relay, HALF_DUPLEX_FRACTION, 1), rate_payoffs)
        names = list(self.task.names)
        for arm in range(self._first_relay_arm, len(names)):
            number = arm // len(rate_payoffs) + 1
            names[arm] = names[arm].replace(f"site {number}", f"relay {number - rsu_count}")
        self.task = replace(self.task, names=tuple(names), payoffs=tuple(payoffs.ravel().tolist()))

    def iter_mobility_intervals(self, seed: int, run: int) -> Iterator[MobilityInterval]:
        intervals = super().iter_mobility_intervals(seed, run)
        return assign_relays(intervals, self._relay_count, self.sidelink.config.range_m)

    def iter_chunks(self, seed: int, runs: range) -> Iterator[LinkChunk]:
        (run,) = runs
        field, buffer = self.make_random_field(seed, run), ReusableBuffer()
        for interval in self.iter_mobility_intervals(seed, run):
            sample_slots, hop_levels_db = self.get_channel_sample_slots(interval), []
            for channel, part in self._split_by_channel(interval):
                snr = channel.trace_snr(part, sample_slots, field, buffer)
                hop_levels_db.append(self.reward_model.compute_levels_db(snr))
            levels_db, means = self._combine_hops(interval, *hop_levels_db)
            yield self.make_chunk(interval, means, levels_db, field, buffer)

    def compute_context(
        self,
        interval: MobilityInterval,
        sample_slots: FloatArray,
        field: RandomField,
        buffer: ReusableBuffer,
    ) -> FloatArray:
        """A relay's distance includes that to its nearest RSU: it is the length of both hops."""
        (_, downlinks), (_, sidelinks) = self._split_by_channel(interval)
        context = super().compute_context(downlinks, sample_slots, field, buffer)
        sidelink_context = self._sidelink_features.compute_features(
            sidelinks, sample_slots, field, ReusableBuffer()
        )
        first_feature = len(VEHICLE_FEATURES) + self.rsu_candidate_count * len(CANDIDATE_FEATURES)
        context[..., first_feature:] = sidelink_context[..., first_feature:]

        features = np.array(self.task.get_distance_features())
        has_rsu = downlinks.candidate_rsus != NO_INDEX
        nearest_rsu_m = np.where(has_rsu, context[..., features], np.inf).min(axis=2)
        relays = self._find_relay_agents(interval)
        first_hop_m = np.where(relays != NO_INDEX, nearest_rsu_m[:, relays], 0)
        context[..., features[self._is_relay]] += first_hop_m
        return context

    def compute_ground_truth(
        self, interval: MobilityInterval, sample_slots: FloatArray, field: RandomField
    ) -> snapshots.GroundTruth:
        """A relay's blockage, line of sight and route are those of its second hop."""
        downlink, sidelink = (
            snapshots.compute_ground_truth(part, sample_slots, field, channel, self.reward_model)
            for channel, part in self._split_by_channel(interval)
        )
        levels_db, means = self._combine_hops(interval, downlink.levels_db, sidelink.levels_db)
        return snapshots.GroundTruth(
            levels_db,
            np.where(np.isnan(downlink.means) & np.isnan(sidelink.means), np.nan, means),
            blockage_db=downlink.blockage_db + sidelink.blockage_db,
            line_of_sight=downlink.line_of_sight | sidelink.line_of_sight,
            routes_m=np.fmax(downlink.routes_m, sidelink.routes_m),  # one of the two is NaN
        )

    def isolate_agent(self, interval: MobilityInterval, agent_index: int) -> MobilityInterval:
        relays = self._find_relay_agents(interval)[agent_index]
        isolated = interval.select_agents([agent_index, *relays[relays != NO_INDEX]])
        isolated.candidate_rsus[1:, self._is_relay] = NO_INDEX
        return isolated

    def itemize_arm(
        self, interval: MobilityInterval, slot: int, field: RandomField, agent_index: int, arm: int
    ) -> LinkBudget:
        (_, downlinks), (_, sidelinks) = self._split_by_channel(interval)
        if arm < self._first_relay_arm:
            return super().itemize_arm(downlinks, slot, field, agent_index, arm)
        rate_count = self.reward_model.layout.rates
        relay_index, rate_index = divmod(arm - self._first_relay_arm, rate_count)
        relay = int(self._find_relay_agents(interval)[agent_index, relay_index])
        first_hops = [
            self.itemize_arm(interval, slot, field, relay, candidate * rate_count + rate_index)
            for candidate in np.flatnonzero(downlinks.candidate_rsus[relay] != NO_INDEX).tolist()
        ]
        first_hop = max(first_hops, key=lambda budget: budget.snr_db)
        traced = self.sidelink.trace_paths(sidelinks, np.array([float(slot)]), field)
        budget = compute_link_budget(
            sidelinks, agent_index, arm, traced, self.sidelink, self.reward_model
        )
        return budget._replace(
            arm=self.task.names[arm],
            success=first_hop.success * budget.success,
            payoff=HALF_DUPLEX_FRACTION * budget.payoff,
            first_hop=first_hop,
        )

    def describe_airtime(self) -> list[str]:
        config = self.sidelink.config
        return [
            f"A vehicle may also receive through its nearest vehicles, up to {self._relay_count}"
            f" within {config.range_m:g} m. A relay decodes and forwards from its strongest RSU."
            " It is half-duplex, so a packet that crosses both hops earns half the reward. Relaying"
            " takes no airtime from the relay's own link.",
            *self.sidelink.describe_assumptions(),
            *super().describe_airtime(),
        ]

    def _split_by_channel(
        self, interval: MobilityInterval
    ) -> list[tuple[GeometricChannel, MobilityInterval]]:
        """Pair each channel with a copy of `interval` in which only its own candidates remain."""
        rsus = np.where(self._is_relay, NO_INDEX, interval.candidate_rsus)
        relays = np.where(self._is_relay, interval.candidate_rsus, NO_INDEX)
        return [
            (self.channel, interval._replace(candidate_rsus=rsus)),
            # Blockage events apply to the links of RSUs.
            (self.sidelink, interval._replace(candidate_rsus=relays, blockages=())),
        ]

    def _find_relay_agents(self, interval: MobilityInterval) -> IntArray:
        """Return shape (agent, relay): the agent that serves each relay, or NO_INDEX."""
        relays = interval.candidate_rsus[:, self._is_relay]
        is_present = relays != NO_INDEX
        vehicles = interval.find_node_vehicles(relays[is_present])
        relays[is_present] = interval.find_vehicle_agents()[vehicles]
        return relays

    def _combine_hops(
        self, interval: MobilityInterval, downlink_db: FloatArray, sidelink_db: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the levels and the means of all arms, from the levels on each channel.

        All four arrays have shape (channel_sample, agent, arm).
        """
        compute_means, payoffs = self.reward_model.compute_means, self.reward_model.payoffs
        relays = self._find_relay_agents(interval)
        direct_db = downlink_db[..., : self._first_relay_arm]
        first_hop_db = direct_db.max(axis=2)[:, relays].repeat(len(payoffs), axis=2)
        second_hop_db = sidelink_db[..., self._first_relay_arm :]
        first_hop_success = compute_means(first_hop_db) / np.tile(payoffs, relays.shape[1])
        relayed_means = HALF_DUPLEX_FRACTION * first_hop_success * compute_means(second_hop_db)
        return (
            np.concatenate([direct_db, np.minimum(first_hop_db, second_hop_db)], axis=2),
            np.concatenate([compute_means(direct_db), relayed_means], axis=2),
        )
