"""The downlink scheduler: each RSU divides a slot's symbols among its vehicles that have data.

It is causal: a grant in an NR slot depends only on the packets that have arrived by then. A vehicle
gets at most one grant in a slot, since its policy decides once in each.
"""

from math import inf

from v2x_sim.network.distributions import get_distance_bin
from v2x_sim.network.interference import locate_slot
from v2x_sim.network.mac.co_scheduling import can_co_schedule
from v2x_sim.network.mac.schedule import (
    Grants,
    append_grant,
    divide_power,
    get_symbol_count,
    write_next_grant,
)
from v2x_sim.network.state import NetworkState
from v2x_sim.network.ue import NO_VEHICLE, UeBlocks, UserEquipment
from v2x_sim.world.road.mobility.interval import NO_INDEX


def list_waiting_vehicles(ues: UeBlocks, agent_count: int, state: NetworkState, slot: int) -> None:
    """Clear the schedule, and link each vehicle that has data in `slot` into its RSU's list."""
    paths, rsus = state.paths, state.rsus
    sample_index, _ = locate_slot(state, slot)
    state.grants.count_in_use[0] = 0
    for rsu_index in range(len(rsus.first_grants)):
        rsus.first_grants[rsu_index] = rsus.stop_grants[rsu_index] = 0
        rsus.first_waiting_agents[rsu_index] = NO_INDEX
        rsus.sweep_fractions[rsu_index] = 0.0
    for agent_index in range(agent_count):
        ue, connection = ues[agent_index][0], state.connections[agent_index]
        candidate_index, rsu_index = connection.candidate_index, connection.rsu_index
        ue.has_grant = ue.is_waiting = False
        if slot == state.snr_links.start:
            _update_session(ue, state, candidate_index != NO_INDEX, slot)
        ue.on_road_slots += paths.has_vehicle[agent_index]
        if ue.vehicle_id == NO_VEHICLE:
            continue
        is_interrupted = slot < connection.resume_slot
        ue.count_slot(is_interrupted)
        rsus.sweep_fractions[rsu_index] = max(
            rsus.sweep_fractions[rsu_index], ue.get_sweep_fraction()
        )
        if ue.requests_measurements:
            ue.count_request_airtime(rsus.requested_symbols[rsu_index])
        if ue.is_idle_in(slot):
            continue
        distance_m = paths.distances_m[sample_index, agent_index, candidate_index]
        ue.advance_queue(slot, get_distance_bin(state.histograms, distance_m), state.histograms)
        if not is_interrupted:
            ue.request_grant(
                slot,
                state.measurements.strongest_arms[agent_index, candidate_index],
                state.measurements.expected_rates[agent_index, candidate_index],
            )
            ue.next_waiting_index = rsus.first_waiting_agents[rsu_index]
            rsus.first_waiting_agents[rsu_index] = agent_index


def _update_session(ue: UserEquipment, state: NetworkState, is_in_range: bool, slot: int) -> None:
    """Detach a vehicle that has left or is out of range, and attach one that is in range.

    Only an attached vehicle is sent packets and counted in the packet metrics.
    """
    if ue.vehicle_id != NO_VEHICLE and not (is_in_range and ue.vehicle_id == ue.episode_id):
        ue.detach_vehicle(slot, state.histograms)
    if ue.vehicle_id == NO_VEHICLE and is_in_range:
        ue.attach_vehicle(slot)


def finish_slot(ues: UeBlocks, agent_count: int, state: NetworkState, slot: int) -> None:
    """Record the throughput if `slot` ends a time bin, and end every session if it ends the run."""
    curve = state.throughput_curve
    if (slot + 1) % curve.slots_per_bin == 0 or slot == state.last_slot:
        bin_index = slot // curve.slots_per_bin
        for agent_index in range(agent_count):
            ue = ues[agent_index][0]
            curve.delivered_bits[bin_index] += ue.delivered_bits + ue.session_bits
            curve.in_range_slots[bin_index] += ue.in_range_slots + ue.session_slots
    for agent_index in range(agent_count if slot == state.last_slot else 0):
        _update_session(ues[agent_index][0], state, False, slot + 1)


def issue_grants(ues: UeBlocks, state: NetworkState, slot: int) -> None:
    """Allocate each RSU's symbols: first to pending measurements, and then to waiting vehicles."""
    rsus, symbol_count = state.rsus, ues[0][0].symbols_per_slot
    for rsu_index in range(len(rsus.first_grants)):
        rsus.requested_symbols[rsu_index] = 0.0
        pending_symbols = rsus.pending_measurement_symbols[rsu_index]
        pending_symbols += rsus.sweep_fractions[rsu_index] * symbol_count
        measurement_symbols = min(int(pending_symbols), symbol_count)
        rsus.pending_measurement_symbols[rsu_index] = pending_symbols - measurement_symbols
        rsus.first_data_symbols[rsu_index] = measurement_symbols
        if rsus.first_waiting_agents[rsu_index] != NO_INDEX:
            _schedule_rsu(ues, state, slot, rsu_index)


def _schedule_rsu(ues: UeBlocks, state: NetworkState, slot: int, rsu_index: int) -> None:
    """Fill one NR slot after another. A further RF chain is used only once the previous is full."""
    free_symbols, symbols_per_nr_slot = state.rsus.free_symbols, ues[0][0].symbols_per_nr_slot
    for chain_index in range(len(free_symbols)):
        free_symbols[chain_index] = state.rsus.first_data_symbols[rsu_index]
    for nr_slot_start in range(0, ues[0][0].symbols_per_slot, symbols_per_nr_slot):
        for chain_index in range(len(free_symbols)):
            free_symbols[chain_index] = max(free_symbols[chain_index], nr_slot_start)
            while free_symbols[chain_index] < nr_slot_start + symbols_per_nr_slot:
                if not _grant_next_vehicle(ues, state, slot, rsu_index, chain_index):
                    break
        if state.rsus.first_waiting_agents[rsu_index] == NO_INDEX:
            return


def _grant_next_vehicle(
    ues: UeBlocks, state: NetworkState, slot: int, rsu_index: int, chain_index: int
) -> bool:
    """Grant a chain's next symbols to the eligible vehicle of highest priority, if there is one."""
    grants, rsus = state.grants, state.rsus
    start_symbol, first_symbol = rsus.free_symbols[chain_index], rsus.first_data_symbols[rsu_index]
    best_index, best_priority, best_stop_symbol = NO_INDEX, -inf, 0
    predecessor_index = NO_INDEX  # of `best_index` in the list
    agent_index, previous_index = rsus.first_waiting_agents[rsu_index], NO_INDEX
    while agent_index != NO_INDEX:  # in descending order, so that the lowest index wins a tie
        ue = ues[agent_index][0]
        if ue.is_waiting and ue.priority >= best_priority:
            stop_symbol = ue.plan_grant(slot, start_symbol, first_symbol, state.histograms)
            is_eligible = stop_symbol > start_symbol
            if is_eligible and ue.has_simultaneous_beams:
                write_next_grant(grants, agent_index, chain_index, start_symbol, stop_symbol)
                is_eligible = can_co_schedule(ues, state, slot, rsu_index)
            if is_eligible:
                best_index, best_priority, best_stop_symbol = agent_index, ue.priority, stop_symbol
                predecessor_index = previous_index
        agent_index, previous_index = ue.next_waiting_index, agent_index
    if best_index == NO_INDEX:
        return False
    successor_index = ues[best_index][0].next_waiting_index  # later searches skip the vehicle
    if predecessor_index == NO_INDEX:
        rsus.first_waiting_agents[rsu_index] = successor_index
    else:
        ues[predecessor_index][0].next_waiting_index = successor_index
    grant_index = write_next_grant(grants, best_index, chain_index, start_symbol, best_stop_symbol)
    append_grant(grants, rsus, rsu_index)
    rsus.free_symbols[chain_index] = best_stop_symbol
    position = grant_index - rsus.first_grants[rsu_index]
    ues[best_index][0].receive_grant(slot, grant_index, position, best_stop_symbol - start_symbol)
    return True


def finalize_grants(ues: UeBlocks, state: NetworkState) -> None:
    """Once the arms are selected, fit the grants to their rates and divide each RSU's power."""
    grants, rsus, ue = state.grants, state.rsus, ues[0][0]
    for rsu_index in range(len(rsus.first_grants)):
        first_index, stop_index = rsus.first_grants[rsu_index], rsus.stop_grants[rsu_index]
        if ue.link.has_rates and not ue.is_full_buffer:
            for chain_index in range(len(rsus.free_symbols)):
                _resize_grants(ues, grants, range(first_index, stop_index), chain_index)
        if ue.has_simultaneous_beams:
            divide_power(grants, first_index, stop_index)


def _resize_grants(ues: UeBlocks, grants: Grants, rsu_grants: range, chain_index: int) -> None:
    """Resize one chain's grants. A longer grant delays the later ones, but never shortens them."""
    reserved_symbols = 0
    for index in rsu_grants:
        if grants.chain_indices[index] == chain_index:
            reserved_symbols += get_symbol_count(grants, index)
    free_symbol = 0
    for index in rsu_grants:
        if grants.chain_indices[index] == chain_index:
            reserved_symbols -= get_symbol_count(grants, index)
            if grants.agent_indices[index] != NO_INDEX:
                ue = ues[grants.agent_indices[index]][0]
                start_symbol = max(free_symbol, grants.start_symbols[index])
                free_symbol = min(
                    start_symbol + ue.count_required_symbols(),
                    ue.symbols_per_slot - reserved_symbols,
                )
                grants.start_symbols[index], grants.stop_symbols[index] = start_symbol, free_symbol
