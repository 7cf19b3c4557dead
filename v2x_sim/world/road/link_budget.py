"""The link budget of one arm at one slot, as plain data. RSU and arm indices count from 0."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.radio.antenna import ComplexArray
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.road.channel.beam_gain import compute_beam_amplitudes
from v2x_sim.world.road.channel.coherent_sum import FLOOR_DB, FLOOR_SNR
from v2x_sim.world.road.channel.geometric import GeometricChannel, TracedLinks
from v2x_sim.world.road.channel.path_beams import Antennas
from v2x_sim.world.road.channel.propagation import (
    DIFFRACTION,
    GROUND,
    NO_SURFACE,
    REFLECTION,
    SCATTERING,
    TRANSMISSION,
    Paths,
    get_vertex_slice,
)
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.reward_model import RewardModel

_INTERACTION_NAMES = {
    REFLECTION: "reflection",
    DIFFRACTION: "diffraction",
    SCATTERING: "scattering",
    TRANSMISSION: "transmission",
}


class PathBudget(NamedTuple):
    """The gains and losses of one path. `received_dbm` is the transmit power + gains − losses."""

    name: str
    """Either "direct", or what the path meets in order, such as "wall 2, ground"."""
    points_m: list[list[float]]
    """The transmit antenna, each point of reflection or diffraction, and the receive antenna."""
    length_m: float
    transmit_gain_dbi: float
    receive_gain_dbi: float
    losses_db: dict[str, float]
    received_dbm: float
    phase_deg: float
    """At the carrier, through both beams."""


class LinkBudget(NamedTuple):
    """The link budget of one arm. `snr_db` adds the paths with their phases, over the band."""

    arm: str
    unit: int
    """The RSU index, or −1 if a vehicle transmits."""
    power_dbm: float
    paths: list[PathBudget]
    """Empty while the RSU has failed, or if no path reaches the vehicle."""
    noise_dbm: float
    snr_db: float
    mcs: int
    success: float
    """The probability that a packet is decoded."""
    payoff: float
    """The reward for a decoded packet."""
    transmitting_vehicle: int | None = None
    """The id of the partner or relay that transmits."""
    first_hop: "LinkBudget | None" = None
    """The link from the RSU to a relay. If it is set, `success` and `payoff` cover both hops."""


def compute_link_budget(
    interval: MobilityInterval,
    agent_index: int,
    arm: int,
    traced: TracedLinks,
    channel: GeometricChannel,
    reward_model: RewardModel,
) -> LinkBudget:
    """Itemise an available `arm` of one agent, from `traced` with a single channel sample."""
    candidate_index, candidate_arm = divmod(arm, reward_model.arms_per_candidate)
    rate_index, beam_pair = divmod(candidate_arm, reward_model.arms_per_rate)
    snr = channel.compute_snr(interval, traced, ReusableBuffer())[0, agent_index, candidate_index]
    beam_pair = int(snr.argmax()) if reward_model.arms_per_rate == 1 else beam_pair
    output_index = agent_index * reward_model.layout.sites + candidate_index
    gains = channel.compute_path_gains(traced)[:, 0]
    link_indices = traced.paths.link_indices
    *_, has_beam_pair = channel.locate_beam_pairs(link_indices, np.full(len(gains), beam_pair))
    is_of_link = (traced.output_indices[link_indices] == output_index) & has_beam_pair
    path_indices = np.flatnonzero(is_of_link & (gains != 0))
    node_index = int(interval.candidate_rsus[agent_index, candidate_index])
    is_rsu = node_index < interval.rsu_count
    snr_db = _to_db(snr[beam_pair]) if snr[beam_pair] > FLOOR_SNR else FLOOR_DB
    return LinkBudget(
        arm=reward_model.get_arm_names()[arm],
        unit=node_index if is_rsu else NO_INDEX,
        power_dbm=channel.radio.power_dbm,
        paths=_itemize_paths(traced, path_indices, gains, beam_pair, channel),
        noise_dbm=channel.noise_dbm,
        snr_db=snr_db,
        mcs=channel.radio.mcs_list[rate_index],
        success=reward_model.get_success_probability(rate_index, snr_db),
        payoff=float(reward_model.payoffs[rate_index]),
        transmitting_vehicle=None if is_rsu else node_index - interval.rsu_count,
    )


def compute_beam_pair_amplitudes(
    traced: TracedLinks, path_indices: IntArray, beam_pairs: IntArray, channel: GeometricChannel
) -> tuple[FloatArray, FloatArray]:
    """Return the transmit and receive amplitudes of each path's beam pair, at the first sample."""
    paths, rows = traced.paths, np.arange(len(path_indices))
    link_indices = paths.link_indices[path_indices]

    def compute_amplitudes(
        antennas: Antennas, beams: IntArray, vertices: IntArray, step: int
    ) -> FloatArray:
        rays_m = paths.vertices_m[vertices + step, 0] - paths.vertices_m[vertices, 0]
        rays = np.vstack([rays_m.T, antennas.bearings_deg[link_indices, 0]])
        return compute_beam_amplitudes(antennas.tables, rays)[rows, beams].astype(np.float64)

    transmit_beams, receive_beams, is_on_link = channel.locate_beam_pairs(link_indices, beam_pairs)
    starts, stops = paths.vertex_offsets[path_indices], paths.vertex_offsets[path_indices + 1]
    transmit = compute_amplitudes(traced.transmitters, transmit_beams, starts, 1)
    return transmit * is_on_link, compute_amplitudes(traced.receivers, receive_beams, stops - 1, -1)


def _itemize_paths(
    traced: TracedLinks,
    path_indices: IntArray,
    gains: ComplexArray,
    beam_pair: int,
    channel: GeometricChannel,
) -> list[PathBudget]:
    paths, beam_pairs = traced.paths, np.full(len(path_indices), beam_pair)
    amplitudes = compute_beam_pair_amplitudes(traced, path_indices, beam_pairs, channel)
    vertex_slices = [get_vertex_slice(paths, path) for path in path_indices]
    # A path's coefficient is listed under its last kind of interaction in `_INTERACTION_NAMES`.
    causes = [max(REFLECTION, *paths.interactions[vertices]) for vertices in vertex_slices]
    name_counts: Counter[str] = Counter()
    budgets = []
    for path, vertices, cause, transmit, receive in zip(
        path_indices, vertex_slices, causes, *amplitudes, strict=True
    ):
        losses_db = {name: float(loss_db[path, 0]) for name, loss_db in traced.losses_db.items()}
        losses_db |= {_INTERACTION_NAMES[kind]: 0.0 for kind in sorted({REFLECTION, *causes})}
        losses_db[_INTERACTION_NAMES[cause]] -= _to_db(abs(paths.coefficients[path, 0]) ** 2)
        gains_dbi = _to_db(transmit**2), _to_db(receive**2)
        name = _name_path(paths, vertices)
        name_counts[name] += 1
        budgets.append(
            PathBudget(
                name if name_counts[name] == 1 else f"{name} ({name_counts[name]})",
                paths.vertices_m[vertices, 0].tolist(),
                float(paths.length_m[path, 0]),
                *gains_dbi,
                losses_db,
                received_dbm=channel.radio.power_dbm + sum(gains_dbi) - sum(losses_db.values()),
                phase_deg=float(np.angle(gains[path] * transmit * receive, deg=True)),
            )
        )
    return budgets


def _name_path(paths: Paths, vertices: slice) -> str:
    steps = zip(paths.interactions[vertices][1:-1], paths.surfaces[vertices][1:-1], strict=True)
    return ", ".join(_name_interaction(*step) for step in steps) or "direct"


def _name_interaction(interaction: int, surface: int) -> str:
    if surface == NO_SURFACE:
        return _INTERACTION_NAMES[interaction]
    name = "ground" if surface == GROUND else f"wall {surface + 1}"
    return name if interaction == REFLECTION else f"{_INTERACTION_NAMES[interaction]} at {name}"


def _to_db(ratio: float) -> float:
    return 10 * math.log10(max(ratio, 1e-30))
