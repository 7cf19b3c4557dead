"""The user equipment (UE): an agent with a packet queue, which is served only when scheduled."""

from collections.abc import Sequence
from math import ceil, nan

import numpy as np

from v2x_sim.core import rng
from v2x_sim.core.jit_struct import Invariant
from v2x_sim.engine.agent import EXTERNAL, Agent
from v2x_sim.engine.exchange import Exchange
from v2x_sim.engine.feedback_buffer import FeedbackRecord
from v2x_sim.engine.link_arrays import LinkArrays
from v2x_sim.network.distributions import PacketHistograms
from v2x_sim.network.engine_config import NetworkEngineConfig
from v2x_sim.network.mac.queue import FIT_TOLERANCE, PacketQueue
from v2x_sim.policies.policy import Policy
from v2x_sim.policies.slot_state import NO_ARM

NO_VEHICLE = -1
_PACKET_ARRIVAL_COUNTER = 1 << 62  # an RNG counter that is larger than any slot
_MIN_EXPECTED_RATE = 1e-6  # so that a vehicle with no usable beam is still scheduled


class UserEquipment(Agent):
    """The scheduling state, packet queue and metric totals at one agent index.

    Successive vehicles reuse an agent index. A vehicle is attached for each *session*: a continuous
    period in which it has a candidate RSU. Rates are fractions of the peak rate, and symbols are
    counted from the start of the current slot.

    Args:
        policy: The policy whose actions it applies.
        config: The scenario's configuration.
        change_point_count: The number of scripted change points in a run.
    """

    is_full_buffer: Invariant[bool]
    has_simultaneous_beams: Invariant[bool]
    is_proportional_fair: Invariant[bool]
    nr_slots_per_slot: Invariant[int]
    symbols_per_nr_slot: Invariant[int]
    symbols_per_slot: Invariant[int]

    def __init__(
        self, policy: Policy, config: NetworkEngineConfig, change_point_count: int
    ) -> None:
        super().__init__(policy, config, 1, change_point_count)
        network = config.network
        self.is_full_buffer = network.packets.is_full_buffer
        self.has_simultaneous_beams = network.simultaneous_beams > 1
        self.nr_slots_per_slot = config.nr_slots_per_slot
        self.symbols_per_nr_slot = config.symbols_per_nr_slot
        self.symbols_per_slot = config.symbols_per_slot
        self.symbol_bits = config.slot_bits / config.symbols_per_slot
        self.min_grant_symbols = network.min_grant_symbols
        airtime = self.measurements.airtime
        self.probe_symbols = (
            (self.actions_per_slot - 1) * airtime.probe_cost * self.symbols_per_slot
        )
        self.harq_round_trip_nr_slots = (1 + config.task.delay) * config.nr_slots_per_slot
        self.is_proportional_fair = network.scheduler == "proportional-fair"
        self.smoothing_factor = 1 / config.round_to_slots(network.fairness_window_ms, min_slots=1)
        self.distance_feature_indices = np.array(config.shared_distance_features, np.int64)

        # The current slot.
        self.is_waiting = self.has_grant = False
        self.next_waiting_index = 0  # the next agent in the serving RSU's list
        self.grant_index = 0
        # The arms of the play and the probes, as the learner numbers them.
        self.selected_arms = np.full(self.actions_per_slot, NO_ARM)
        self.selection_probabilities = np.ones(self.actions_per_slot)
        self.reported_arm = NO_ARM  # the arm on which the scheduler expects to transmit
        self.monitored_arm = NO_ARM  # the connection's, in the latest slot with no transmission
        self.expected_rate = self.priority = 0.0
        self.has_observation_changed = False
        self.action_mask_key = 0  # the action mask is rebuilt when this changes

        # The current session.
        self.vehicle_id = NO_VEHICLE
        self.selected_rate = 1.0  # of the latest arm
        self.last_grant_order = 0.0  # its slot, plus a fraction that grows within the slot
        self.retransmission_nr_slot = 0  # the first after the pending NACK
        self.average_rate = 0.0  # the exponential moving average of the granted `expected_rate`
        self.session_slots = 0
        self.session_bits = 0.0
        # The RSU's symbols for requested measurements, and the slots, since the latest grant.
        self.recent_request_symbols, self.recent_slots = 0.0, 0

        # Totals over all the vehicles that have had this agent index.
        self.session_count = 0
        self.granted_symbols = 0
        self.request_symbols = 0.0
        self.on_road_slots = 0
        self.in_range_slots = 0
        self.interrupted_slots = 0
        self.delivered_bits = 0.0
        self.squared_throughput_sum = 0.0  # weighted by session duration, for Jain's index
        self.noise_rise_sum_db = 0.0

        self.queue = PacketQueue(config)

    def attach_vehicle(self, slot: int) -> None:
        """Start a session in `slot` for the vehicle of the current episode."""
        self.vehicle_id = self.episode_id
        self.selected_rate = 1.0
        self.last_grant_order = slot - 1.0
        self.retransmission_nr_slot = 0
        self.average_rate = 0.0
        self.recent_request_symbols, self.recent_slots = 0.0, 0
        self.last_arm, self.last_reward = NO_ARM, 0.0
        arrival_key = rng.fold_in(self.key, _PACKET_ARRIVAL_COUNTER + slot)
        self.queue.start_session(slot * self.nr_slots_per_slot, arrival_key)

    def detach_vehicle(self, stop_slot: int, histograms: PacketHistograms) -> None:
        """End the session before `stop_slot`, and add it to the totals."""
        if not self.is_full_buffer:
            self.queue.end_session(stop_slot * self.nr_slots_per_slot, histograms)
        self.session_count += 1
        self.in_range_slots += self.session_slots
        self.delivered_bits += self.session_bits
        self.squared_throughput_sum += self.session_bits**2 / self.session_slots
        self.vehicle_id = NO_VEHICLE
        self.session_slots, self.session_bits = 0, 0.0

    def count_slot(self, is_interrupted: bool) -> None:
        """Advance the session by one slot."""
        self.session_slots += 1
        self.interrupted_slots += is_interrupted
        self.average_rate *= 1 - self.smoothing_factor

    def is_idle_in(self, slot: int) -> bool:
        """Return whether the vehicle has no data at any time in `slot`."""
        stop_nr_slot = (slot + 1) * self.nr_slots_per_slot
        return not self.is_full_buffer and self.queue.is_empty_until(stop_nr_slot)

    def advance_queue(self, slot: int, distance_bin: int, histograms: PacketHistograms) -> None:
        """Update the queue to the start of `slot`."""
        if not self.is_full_buffer:
            self.queue.distance_bin = distance_bin
            self.queue.advance_to(slot * self.nr_slots_per_slot, histograms)

    def request_grant(self, slot: int, reported_arm: int, expected_rate: float) -> None:
        """Wait for a grant in `slot`, unless a NACK is pending throughout it, and set `priority`.

        An RSU serves the highest priority. Round-robin uses the time since the last grant, and
        proportional-fair the ratio of `expected_rate` to `average_rate`.
        """
        self.is_waiting = self.retransmission_nr_slot < (slot + 1) * self.nr_slots_per_slot
        self.reported_arm = reported_arm
        self.expected_rate = max(expected_rate, _MIN_EXPECTED_RATE)
        if self.is_proportional_fair:
            self.priority = self.expected_rate / max(self.average_rate, 1e-300)
        else:
            self.priority = slot - self.last_grant_order

    def plan_grant(
        self, slot: int, start_symbol: int, first_data_symbol: int, histograms: PacketHistograms
    ) -> int:
        """Return the stop symbol of a grant from `start_symbol`, which is empty if none is usable.

        Args:
            slot: The current slot.
            start_symbol: Its NR slot must not precede that of an earlier call.
            first_data_symbol: The first symbol after the slot's measurements. A grant from there
                is usable even if its probes do not fit.
            histograms: Updated with the packets that are dropped by then.
        """
        if self.is_full_buffer:
            return self.symbols_per_slot
        nr_slot = slot * self.nr_slots_per_slot + start_symbol // self.symbols_per_nr_slot
        self.queue.advance_to(nr_slot, histograms)
        if self.queue.length == 0 or nr_slot < self.retransmission_nr_slot:
            return start_symbol
        free_symbols = self.symbols_per_slot - start_symbol
        is_too_short = free_symbols < self.min_grant_symbols + self.probe_symbols
        if is_too_short and start_symbol > first_data_symbol:
            return start_symbol
        return start_symbol + min(self.count_required_symbols(), free_symbols)

    def count_required_symbols(self) -> int:
        """Return the length of a grant for the probes, and the queued bits at `selected_rate`."""
        data_symbols = self.queue.get_queued_bits() / (self.symbol_bits * self.selected_rate)
        symbols = max(data_symbols, self.min_grant_symbols) + self.probe_symbols
        return ceil(min(symbols, self.symbols_per_slot) - FIT_TOLERANCE)

    def receive_grant(self, slot: int, grant_index: int, position: int, symbol_count: int) -> None:
        """Take a grant of `symbol_count` symbols, which follows `position` others of its RSU."""
        self.is_waiting, self.has_grant, self.grant_index = False, True, grant_index
        self.last_grant_order = slot + position / (position + 1)
        airtime_fraction = symbol_count / self.symbols_per_slot
        self.average_rate += self.smoothing_factor * self.expected_rate * airtime_fraction

    def is_scheduled(self) -> bool:
        return self.has_grant

    def get_idle_arm(self) -> int:
        """Return the last arm played on the serving RSU, or else the beam that it attached with."""
        if self.has_played or self.monitored_arm == NO_ARM:
            return NO_ARM
        last_arm, arm_count = int(self.totals.previous_arms[0]), self.arms_per_candidate
        is_on_serving_rsu = last_arm // arm_count == self.monitored_arm // arm_count
        return last_arm if is_on_serving_rsu else self.monitored_arm

    def write_context(
        self, exchange: Exchange, links: LinkArrays, slot_offset: int, agent_index: int
    ) -> None:
        """Write the context. For a shared learner, zero the distances to non-serving RSUs.

        A shared learner assumes that it belongs to the nearest candidate with a nonzero distance.
        """
        Agent.write_context(self, exchange, links, slot_offset, agent_index)
        if self.action_source == EXTERNAL:
            return
        for candidate_index in range(len(self.distance_feature_indices)):
            if candidate_index * self.arms_per_candidate != self.first_arm:
                exchange.context[self.distance_feature_indices[candidate_index]] = 0.0

    def get_sweep_fraction(self) -> float:
        """Return the fraction of the RSU's symbols that the broadcast pattern takes.

        With a full buffer it is 0, because broadcasts shorten the vehicle's own grant instead.
        """
        return 0.0 if self.is_full_buffer else self.measurements.airtime.broadcast_fraction

    def count_request_airtime(self, symbols: float) -> None:
        """Add the symbols that the serving RSU takes for the previous slot's requests."""
        self.request_symbols += symbols
        self.recent_request_symbols += symbols
        self.recent_slots += 1

    def charge_request_airtime(self) -> None:
        """Deduct from the play's reward the requests' share of the time since the last grant."""
        symbol_count = self.recent_slots * self.symbols_per_slot
        fraction = min(self.recent_request_symbols / symbol_count, 1.0)
        self.totals.regret += fraction * self.link.mean
        self.totals.reward -= fraction * self.reward
        self.play_log.pending_overhead = fraction
        self.recent_request_symbols, self.recent_slots = 0.0, 0

    def complete_transmission(
        self,
        has_succeeded: bool,
        symbols: range,
        overhead: float,
        slot: int,
        histograms: PacketHistograms,
    ) -> None:
        """Apply the result of a transmission at `selected_rate` to the queue and the totals.

        Args:
            has_succeeded: Whether the transmission was decoded.
            symbols: The grant.
            overhead: The fraction of the slot that probes and sweeps take. `get_sweep_fraction`
                of it is not deducted here, since the scheduler has allocated it separately.
            slot: The current slot.
            histograms: Updated with the delivered and dropped packets.
        """
        self.granted_symbols += symbols.stop - symbols.start
        overhead_symbols = (overhead - self.get_sweep_fraction()) * self.symbols_per_slot
        data_symbols = max(symbols.stop - symbols.start - overhead_symbols, 0.0)
        bits = data_symbols * self.symbol_bits * self.selected_rate
        start_time = slot * self.nr_slots_per_slot + symbols.start / self.symbols_per_nr_slot
        if self.is_full_buffer:
            self.session_bits += bits if has_succeeded else 0.0
        elif has_succeeded:
            duration = data_symbols / self.symbols_per_nr_slot
            self.session_bits += self.queue.deliver_bits(bits, start_time, duration, histograms)
        else:
            self.queue.record_failure(bits, histograms)
            self.retransmission_nr_slot = int(start_time) + self.harq_round_trip_nr_slots

    def skip_slot(self, slot: int, monitored_arm: int) -> None:
        """Write empty feedback records for a slot with no transmission, and keep its beam."""
        self.has_played, self.monitored_arm = False, monitored_arm
        buffer_index = self.feedback_buffer.get_buffer_index(slot)
        for action_index in range(self.actions_per_slot):
            self.clear_feedback(buffer_index, action_index)

    def clear_feedback(self, buffer_index: int, action_index: int) -> None:
        """Write an empty feedback record."""
        empty_record = FeedbackRecord(NO_ARM, 0.0, 0, 1.0, nan, 0.0, 0)
        self.feedback_buffer.write_record(buffer_index, action_index, empty_record)


UeBlocks = Sequence[Sequence[UserEquipment]]
"""The engine's blocks of agents. Each holds one UE, which is `ues[agent_index][0]`."""
