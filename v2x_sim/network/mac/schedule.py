"""The grants of the current slot. Symbols are counted from the start of that slot."""

from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.world.road.mobility.interval import NO_INDEX


class Grants(NamedTuple):
    """A list of grants, each a range of symbols on one RF chain. Arrays have shape (grant,).

    The grants of one RSU are contiguous, and those of one chain are in order of time.
    """

    count_in_use: IntArray
    """[0]: the length of the list."""
    agent_indices: IntArray
    """NO_INDEX if the grant is cancelled."""
    chain_indices: IntArray
    start_symbols: IntArray
    stop_symbols: IntArray
    transmit_beams: IntArray
    """NO_INDEX until the vehicle's arm is selected."""
    power_fractions: FloatArray
    """Of the RSU's transmit power."""


class RsuSchedules(NamedTuple):
    """The scheduler's state. Arrays have shape (rsu,), unless stated otherwise."""

    first_grants: IntArray
    stop_grants: IntArray
    """An RSU's grants have the indices in `range(first_grants[rsu], stop_grants[rsu])`."""
    first_waiting_agents: IntArray
    """The head of the linked list of the vehicles with data and no grant yet, or NO_INDEX."""
    sweep_fractions: FloatArray
    """The fraction of airtime that beam sweeps require. One sweep serves all the RSU's vehicles."""
    pending_measurement_symbols: FloatArray
    """The airtime that measurements have required and not yet been allocated."""
    requested_symbols: FloatArray
    """The airtime that this slot's requests have added to it."""
    beam_repetitions: IntArray
    """Shape (rsu, beam): the union of those requests. A beam is repeated for each receive beam."""
    first_data_symbols: IntArray
    """The first symbol after this slot's measurements."""
    free_symbols: IntArray
    """Shape (chain,): the first free symbol of each RF chain of the RSU being scheduled."""


def make_empty_grants(agent_count: int) -> Grants:
    """Return an empty list. A vehicle has one grant, and a second if it is handed over."""
    capacity = 2 * agent_count
    return Grants(
        count_in_use=np.zeros(1, np.int64),
        agent_indices=np.zeros(capacity, np.int64),
        chain_indices=np.zeros(capacity, np.int64),
        start_symbols=np.zeros(capacity, np.int64),
        stop_symbols=np.zeros(capacity, np.int64),
        transmit_beams=np.zeros(capacity, np.int64),
        power_fractions=np.ones(capacity),
    )


def make_idle_schedules(rsu_count: int, chain_count: int, beam_count: int) -> RsuSchedules:
    """Return the state in which no RSU has a grant or a pending measurement."""
    return RsuSchedules(
        first_grants=np.zeros(rsu_count, np.int64),
        stop_grants=np.zeros(rsu_count, np.int64),
        first_waiting_agents=np.full(rsu_count, NO_INDEX),
        sweep_fractions=np.zeros(rsu_count),
        pending_measurement_symbols=np.zeros(rsu_count),
        requested_symbols=np.zeros(rsu_count),
        beam_repetitions=np.zeros((rsu_count, beam_count), np.int64),
        first_data_symbols=np.zeros(rsu_count, np.int64),
        free_symbols=np.zeros(chain_count, np.int64),
    )


def write_next_grant(
    grants: Grants, agent_index: int, chain_index: int, start_symbol: int, stop_symbol: int
) -> int:
    """Write a grant after the last one, and return its index. `append_grant` issues it."""
    index = int(grants.count_in_use[0])
    grants.agent_indices[index], grants.chain_indices[index] = agent_index, chain_index
    grants.start_symbols[index], grants.stop_symbols[index] = start_symbol, stop_symbol
    grants.transmit_beams[index], grants.power_fractions[index] = NO_INDEX, 1.0
    return index


def append_grant(grants: Grants, rsus: RsuSchedules, rsu_index: int) -> None:
    """Issue the grant of `write_next_grant`. The RSU has no other grant, or has the last one."""
    if rsus.first_grants[rsu_index] == rsus.stop_grants[rsu_index]:
        rsus.first_grants[rsu_index] = grants.count_in_use[0]
    grants.count_in_use[0] += 1
    rsus.stop_grants[rsu_index] = grants.count_in_use[0]


def get_symbol_count(grants: Grants, index: int) -> int:
    """Return the length of a grant."""
    return int(grants.stop_symbols[index] - grants.start_symbols[index])


def compute_overlap_fraction(grants: Grants, index: int, other_index: int) -> float:
    """Return the fraction of grant `index` during which the grant `other_index` transmits."""
    other = np.uint64(other_index)  # which spares numba's checks for a negative index
    start_symbol = max(grants.start_symbols[index], grants.start_symbols[other])
    stop_symbol = min(grants.stop_symbols[index], grants.stop_symbols[other])
    if (stop_symbol <= start_symbol) | (grants.agent_indices[other] == NO_INDEX):
        return 0.0
    return float((stop_symbol - start_symbol) / get_symbol_count(grants, index))


def divide_power(grants: Grants, first_index: int, stop_index: int) -> None:
    """Give each of an RSU's grants the power 1/n, where n beams are active on average during it."""
    for index in range(first_index, stop_index):
        other_beam_count = 0.0
        for other_index in range(first_index, stop_index):
            if other_index != index:
                other_beam_count += compute_overlap_fraction(grants, index, other_index)
        grants.power_fractions[index] = 1 / (1 + other_beam_count)
