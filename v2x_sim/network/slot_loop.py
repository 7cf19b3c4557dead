"""The engine's slot-major loop, extended with a scheduler and an interference step.

In each slot the RSUs issue their grants, and the scheduled vehicles select their arms. The
transmissions are sampled only after that, when every transmit beam is known.
"""

from v2x_sim.engine.agent import ORACLE
from v2x_sim.engine.learner_pool import LearnerPool
from v2x_sim.engine.phases import NO_ACTION, AgentBlock, select_arms
from v2x_sim.engine.slot_loop import Exchanges, Learners, build_slot_major_loop, get_single_block
from v2x_sim.network.interference import update_best_arm
from v2x_sim.network.mac.measurement_airtime import charge_request
from v2x_sim.network.mac.schedule import append_grant, get_symbol_count, write_next_grant
from v2x_sim.network.mac.scheduler import (
    finalize_grants,
    finish_slot,
    issue_grants,
    list_waiting_vehicles,
)
from v2x_sim.network.mobility.connections import hand_over
from v2x_sim.network.observation import observe_vehicles
from v2x_sim.network.state import NetworkState
from v2x_sim.network.transmission import sample_transmission, steer_beam
from v2x_sim.network.ue import UeBlocks, UserEquipment
from v2x_sim.policies.slot_state import NO_ARM
from v2x_sim.world.road.mobility.interval import NO_INDEX


def _schedule_and_observe(
    ues: UeBlocks,
    exchanges: Exchanges,
    learners: Learners,
    agent_count: int,
    state: NetworkState,
    pool: LearnerPool | None,
    slot: int,
) -> None:
    """Issue the grants and write the observations."""
    list_waiting_vehicles(ues, agent_count, state, slot)
    issue_grants(ues, state, slot)
    observe_vehicles(ues, exchanges, learners, agent_count, state, pool, slot)


def _select_and_transmit(
    ues: UeBlocks,
    exchanges: Exchanges,
    learners: Learners,
    agent_count: int,
    state: NetworkState,
    pool: LearnerPool | None,
    slot: int,
) -> None:
    """Select every arm, and then sample the transmissions."""
    has_oracle = False
    for agent_index in range(agent_count):
        ue = ues[agent_index][0]
        has_oracle |= ue.action_source == ORACLE
        if ue.has_grant or ue.action_source != ORACLE:
            block = get_single_block(ues, exchanges, learners, agent_index)
            _select_and_steer(ue, block, state, slot)
        if not ue.has_grant:
            ue.skip_slot(slot, state.connections[agent_index].monitored_arm)
    finalize_grants(ues, state)
    if has_oracle:
        _revise_oracle_arms(ues, state, slot)
        finalize_grants(ues, state)
    for grant_index in range(state.grants.count_in_use[0]):
        agent_index = state.grants.agent_indices[grant_index]
        if agent_index != NO_INDEX:
            block = get_single_block(ues, exchanges, learners, agent_index)
            sample_transmission(ues[agent_index][0], block, state, slot, ues[0][0].actions_per_slot)
    finish_slot(ues, agent_count, state, slot)


run_network_slots = build_slot_major_loop(_schedule_and_observe, _select_and_transmit)


def _select_and_steer(ue: UserEquipment, block: AgentBlock, state: NetworkState, slot: int) -> None:
    """Begin the learner's slot. With a grant, also select its arms and steer the RSU's beam."""
    agent_index, exchange = block.first_index, block.exchanges[0]
    connection = state.connections[agent_index]
    if ue.action_source == ORACLE:
        update_best_arm(state, slot, ue.grant_index)
        if connection.forced_arm != NO_ARM:
            state.snr_links.best_arms[0, 0, 0] = connection.forced_arm
    action_index = 0 if ue.has_grant else NO_ACTION
    select_arms(block, state.snr_links, slot, action_index, ue.has_observation_changed)
    if ue.requests_measurements and ue.measurements.request_slot == slot:
        charge_request(ue, state.rsus)
    if not ue.has_grant:
        return
    connection.forced_arm = NO_ARM
    arm = ue.get_selected_arm(exchange.arm, 0)
    if exchange.arm == NO_ARM:
        _cancel_grant(ue, state)  # a policy error, which `Simulation` raises after the chunk
    elif arm // ue.arms_per_candidate != connection.candidate_index:
        _hand_over_to_arm(ue, state, slot, agent_index, arm)
    if ue.has_grant:
        steer_beam(ue, state, slot, arm)
        # The probes are selected now, before another vehicle replaces a shared learner's context.
        for action_index in range(ue.actions_per_slot):
            if action_index > 0:
                select_arms(block, state.snr_links, slot, action_index, False)
            ue.selected_arms[action_index] = exchange.arm
            ue.selection_probabilities[action_index] = exchange.selection_probability


def _cancel_grant(ue: UserEquipment, state: NetworkState) -> None:
    ue.has_grant = False
    state.grants.agent_indices[ue.grant_index] = NO_INDEX


def _hand_over_to_arm(
    ue: UserEquipment, state: NetworkState, slot: int, agent_index: int, arm: int
) -> None:
    """Hand over to the RSU of `arm`. If it cannot transmit now, force `arm` at the next grant."""
    connection, grants, rsus = state.connections[agent_index], state.grants, state.rsus
    candidate_index = arm // ue.arms_per_candidate
    rsu_index = state.snr_links.candidate_rsus[agent_index, candidate_index]
    strongest_arm = state.measurements.strongest_arms[agent_index, candidate_index]
    hand_over(connection, candidate_index, rsu_index, strongest_arm, slot, state.handover_timing)
    _cancel_grant(ue, state)
    start_symbol = grants.start_symbols[ue.grant_index]
    if (
        connection.resume_slot == slot
        and rsus.first_grants[rsu_index] == rsus.stop_grants[rsu_index]
        and rsus.first_data_symbols[rsu_index] <= start_symbol
    ):
        stop_symbol = grants.stop_symbols[ue.grant_index]
        ue.grant_index = write_next_grant(grants, agent_index, 0, start_symbol, stop_symbol)
        ue.has_grant = True
        append_grant(grants, rsus, rsu_index)
    else:
        ue.interrupted_slots += 1
        ue.granted_symbols += get_symbol_count(grants, ue.grant_index)
        connection.forced_arm = arm


def _revise_oracle_arms(ues: UeBlocks, state: NetworkState, slot: int) -> None:
    """Select each oracle's best response to all the other beams, if it is on the serving RSU.

    Its first selection was made before the vehicles with higher indices had selected theirs.
    """
    for grant_index in range(state.grants.count_in_use[0]):
        agent_index = state.grants.agent_indices[grant_index]
        if agent_index != NO_INDEX and ues[agent_index][0].action_source == ORACLE:
            ue = ues[agent_index][0]
            update_best_arm(state, slot, grant_index)
            arm = int(state.sinr_links.best_arms[0, 0, 0])
            if arm // ue.arms_per_candidate == state.connections[agent_index].candidate_index:
                ue.selected_arms[0] = arm
                steer_beam(ue, state, slot, arm)
