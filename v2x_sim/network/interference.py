"""The SINR and expected reward of a vehicle's arms, given the transmissions to other vehicles."""

from math import inf, log10

import numpy as np

from v2x_sim.core.interpolation import lerp
from v2x_sim.network.mac.schedule import compute_overlap_fraction
from v2x_sim.network.state import NetworkState, is_candidate_available
from v2x_sim.network.world import PropagationPaths
from v2x_sim.policies.slot_state import NO_ARM
from v2x_sim.world.road.mobility.interval import NO_INDEX
from v2x_sim.world.road.reward_model import interpolate_reward


def locate_slot(state: NetworkState, slot: int) -> tuple[int, float]:
    """Return the last channel sample at or before `slot`, and the weight of the next sample."""
    slot_offset = slot - state.snr_links.start
    return state.paths.sample_indices[slot_offset], state.paths.sample_weights[slot_offset]


def get_beam_pair_index(
    paths: PropagationPaths, sample_index: int, agent_index: int, candidate_index: int, arm: int
) -> int:
    """Return `receive_beam * transmit_beam_count + transmit_beam` for `arm`.

    If an arm selects only the RSU, this is the strongest beam pair at that channel sample.
    """
    if paths.arms_per_rate > 1:
        return arm % paths.arms_per_rate
    return int(paths.best_beam_pairs[sample_index, agent_index, candidate_index])


def compute_link_power(
    state: NetworkState,
    slot: int,
    agent_index: int,
    link_index: int,
    receive_beam: int,
    transmit_beam: int,
) -> float:
    """Return the received power over the noise power, if the link's RSU sends at full power."""
    paths = state.paths
    beam_pair_index = receive_beam * paths.transmit_beam_count + transmit_beam
    interferer_index = link_index - paths.candidate_snr.shape[2]
    if interferer_index >= 0:
        step = paths.interferer_steps[slot - state.snr_links.start]
        return np.float64(
            paths.interferer_snr[step, agent_index, interferer_index, beam_pair_index]
        )
    sample_index, weight = locate_slot(state, slot)
    start_snr = paths.candidate_snr[sample_index, agent_index, link_index, beam_pair_index]
    end_snr = paths.candidate_snr[sample_index + 1, agent_index, link_index, beam_pair_index]
    return float(lerp(np.float64(start_snr), np.float64(end_snr), weight))


def compute_sinr_loss_db(
    state: NetworkState, slot: int, grant_index: int, candidate_index: int, arm: int
) -> float:
    """Return the SNR less the SINR that a grant would have on `arm` of RSU `candidate_index`.

    Each other grant interferes with its mean power over this one. An RSU other than the serving
    one is taken to send this grant alone, in place of its own.
    """
    paths, grants, rsus = state.paths, state.grants, state.rsus
    agent_index = grants.agent_indices[grant_index]
    is_serving = candidate_index == state.connections[agent_index].candidate_index
    sample_index, _ = locate_slot(state, slot)
    beam_pair_index = get_beam_pair_index(paths, sample_index, agent_index, candidate_index, arm)
    receive_beam = beam_pair_index // paths.transmit_beam_count
    noise_rise = 1.0
    for link_index in range(paths.link_rsus.shape[1] if state.has_interference else 0):
        rsu_index = paths.link_rsus[agent_index, link_index]
        if rsu_index == NO_INDEX or (link_index == candidate_index and not is_serving):
            continue
        first_index = rsus.first_grants[np.uint64(rsu_index)]
        for offset in range(rsus.stop_grants[np.uint64(rsu_index)] - first_index):
            other_index = first_index + offset
            overlap = compute_overlap_fraction(grants, grant_index, other_index)
            beam = grants.transmit_beams[np.uint64(other_index)]
            if (overlap > 0) & (other_index != grant_index) & (beam != NO_INDEX):
                inr = compute_link_power(state, slot, agent_index, link_index, receive_beam, beam)
                noise_rise += overlap * grants.power_fractions[other_index] * inr
    return 10 * log10(noise_rise / (grants.power_fractions[grant_index] if is_serving else 1.0))


def update_sinr_links(state: NetworkState, slot: int, grant_index: int) -> None:
    """Find the best available arm during a grant. Only the beams that are set so far interfere.

    It sets `sinr_losses_db`, and `best_arms`, `best_means` and `max_levels_db` in `sinr_links`.
    """
    paths, losses_db = state.paths, state.sinr_losses_db
    agent_index = state.grants.agent_indices[grant_index]
    sample_index, _ = locate_slot(state, slot)
    end_snr_db = state.snr_links.levels_db[sample_index + 1, agent_index]
    groups_per_rate = paths.arms_per_rate // paths.group_size
    best_arm, best_mean_and_sinr, max_sinr_db = NO_ARM, (-inf, -inf), -inf
    for group in range(len(losses_db)):
        candidate_index, rate_index = divmod(group // groups_per_rate, len(paths.rewards))
        if not is_candidate_available(state, agent_index, candidate_index):
            continue
        first_arm, stop_arm = group * paths.group_size, (group + 1) * paths.group_size
        if rate_index == 0:
            loss_db = compute_sinr_loss_db(state, slot, grant_index, candidate_index, first_arm)
        else:
            loss_db = losses_db[group - groups_per_rate]
        losses_db[group] = loss_db
        # An arm that is weaker at both channel samples has a lower SINR, and no higher mean.
        strongest_arm = paths.strongest_arms[sample_index, agent_index, group]
        if strongest_arm == paths.strongest_arms[sample_index + 1, agent_index, group]:
            first_arm, stop_arm = strongest_arm, strongest_arm + 1
        for arm in range(first_arm, stop_arm):
            if arm == strongest_arm or end_snr_db[arm] > end_snr_db[strongest_arm]:
                mean_and_sinr = compute_mean_and_sinr(state, slot, agent_index, arm, loss_db)
                max_sinr_db = max(max_sinr_db, mean_and_sinr[1])
                if mean_and_sinr > best_mean_and_sinr:
                    best_arm, best_mean_and_sinr = arm, mean_and_sinr
    state.sinr_links.best_arms[0, 0, 0] = best_arm
    state.sinr_links.best_means[0, 0, 0] = best_mean_and_sinr[0]
    state.sinr_links.max_levels_db[0, 0, 0] = max_sinr_db


def update_best_arm(state: NetworkState, slot: int, grant_index: int) -> None:
    """Set `best_arms` as `update_sinr_links` does, but without the SINR if that cannot matter.

    It cannot if the available arms are one group, whose strongest is the same at both samples.
    """
    paths, agent_index = state.paths, state.grants.agent_indices[grant_index]
    if not state.policy_selects_rsu and len(state.sinr_losses_db) == paths.candidate_snr.shape[2]:
        sample_index, _ = locate_slot(state, slot)
        group = state.connections[agent_index].candidate_index
        arm = paths.strongest_arms[sample_index, agent_index, group]
        if arm == paths.strongest_arms[sample_index + 1, agent_index, group]:
            state.sinr_links.best_arms[0, 0, 0] = arm
            return
    update_sinr_links(state, slot, grant_index)


def get_sinr_loss_db(state: NetworkState, arm: int) -> float:
    """After `update_sinr_links`, return the SNR less the SINR of an available arm."""
    return float(state.sinr_losses_db[arm // state.paths.group_size])


def update_arm_link(state: NetworkState, slot: int, agent_index: int, arm: int) -> None:
    """After `update_sinr_links`, set `means` and `levels_db` of `sinr_links` for `arm`."""
    state.sinr_links.means[0, 0, arm], state.sinr_links.levels_db[0, 0, arm] = (
        compute_mean_and_sinr(state, slot, agent_index, arm, get_sinr_loss_db(state, arm))
    )


def get_lowest_rate_arm(paths: PropagationPaths, arm: int) -> int:
    """Return the arm with the RSU and the beams of `arm`, and the lowest MCS."""
    return arm - arm // paths.arms_per_rate % len(paths.rewards) * paths.arms_per_rate


def compute_mean_and_sinr(
    state: NetworkState, slot: int, agent_index: int, arm: int, loss_db: float
) -> tuple[float, float]:
    """Return the expected reward of `arm`, and its SINR in dB, which is `loss_db` below its SNR."""
    sample_index, weight = locate_slot(state, slot)
    snr_db, rewards = state.snr_links.levels_db, state.paths.rewards
    rate_index = arm // state.paths.arms_per_rate % len(rewards)
    start_db, end_db = (
        snr_db[sample_index, agent_index, arm],
        snr_db[sample_index + 1, agent_index, arm],
    )
    start_mean = interpolate_reward(rewards, rate_index, start_db - loss_db)
    end_mean = interpolate_reward(rewards, rate_index, end_db - loss_db)
    return lerp(start_mean, end_mean, weight), lerp(start_db, end_db, weight) - loss_db
