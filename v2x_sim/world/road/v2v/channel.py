"""The channel between vehicles: a `GeometricChannel` whose transmitters move."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.core import rng
from v2x_sim.radio.pathloss import oxygen_db
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.road.blockage_events import compute_event_losses_db
from v2x_sim.world.road.channel.beam_gain import Float32Array
from v2x_sim.world.road.channel.coherent_sum import FLOOR_SNR
from v2x_sim.world.road.channel.geometric import GeometricChannel, SampledTraffic, TracedLinks
from v2x_sim.world.road.channel.path_beams import Antennas
from v2x_sim.world.road.channel.propagation import Links, PathLossLaw, Paths, PropagationModel
from v2x_sim.world.road.channel.radio_config import PathLossName
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.channel.vehicle_blockage import compute_blockage_db
from v2x_sim.world.road.config import RoadConfig
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.trajectories import Deployment
from v2x_sim.world.road.v2v import mounting
from v2x_sim.world.road.v2v.config import V2vConfig
from v2x_sim.world.road.v2v.reciprocity import orient_links, reverse_paths
from v2x_sim.world.road.v2v.statistical_blockage import StatisticalBlockage, count_vehicle_types

_SHADOWING_KEY_COUNT = 1 << 20
_MOUNTING_DESCRIPTIONS = {
    "bumpers": "on its front and rear bumpers, and its own body blocks them",
    "roof": "above the centre of its roof, and its own body blocks them",
    "center": "above its centre, and its own body does not block them",
}


class _Pairs(NamedTuple):
    """The two vehicles of each pair. On the axis *end*, the transmitter is first."""

    vehicle_ids: IntArray
    """Shape (end, pair)."""
    centers_m: FloatArray
    """Shape (end, pair, channel_sample, 2)."""
    heights_m: FloatArray
    """Those of the mounts, with shape (end, pair)."""


class SidelinkChannel(GeometricChannel):
    """The channel between vehicles, which all have the same panels.

    A pair of vehicles has one link for each pair of their mounts, ordered by the receiver's mount
    and then the transmitter's. These links share one output index.

    Args:
        scenario: The study's keys.
        v2v: Its `v2v` table.
        deployment: The scene and its traffic.
        model: The 3GPP model that sets the default shadowing and the LOS probability.
        propagation: Finds the paths of each link.
        path_loss: The loss of a clear direct path.
    """

    def __init__(
        self,
        scenario: RoadConfig,
        v2v: V2vConfig,
        deployment: Deployment,
        model: PathLossName,
        propagation: PropagationModel,
        path_loss: PathLossLaw,
    ) -> None:
        radio, codebook = scenario.radio, v2v.make_codebook()
        if v2v.power_dbm is not None:
            radio = radio.model_copy(update={"power_dbm": v2v.power_dbm})
        super().__init__(deployment.scene, radio, model, propagation, path_loss, codebook, codebook)
        self.config = v2v
        self._mount_count = len(mounting.list_mount_bearings_deg(v2v.mounting))
        self._columns_per_mount = codebook.columns // self._mount_count
        mount_panel_count = len(codebook.panels_deg) // self._mount_count
        self._mount_tables = codebook.tables._replace(
            panels_deg=codebook.panels_deg[:mount_panel_count]
        )
        self._statistical_blockage = None
        if v2v.blockage == "statistical":
            self._statistical_blockage = StatisticalBlockage(
                count_vehicle_types(scenario, deployment), model == "urban", v2v.state_period_s
            )

    def locate_beam_pairs(
        self, link_indices: IntArray, beam_pairs: IntArray
    ) -> tuple[IntArray, IntArray, BoolArray]:
        *beams, _ = super().locate_beam_pairs(link_indices, beam_pairs)
        rows, columns = np.divmod(beams, self.codebook.columns)
        mounts, mount_columns = np.divmod(columns, self._columns_per_mount)
        transmit_beams, receive_beams = rows * self._columns_per_mount + mount_columns
        is_on_link = (mounts == self._get_mounts(link_indices)).all(axis=0)
        return transmit_beams, receive_beams, is_on_link

    def describe_assumptions(self) -> Iterator[str]:
        """Yield the report's notes on the links between vehicles."""
        antenna = self.config.antenna
        panels = (
            "measured panels" if antenna.pattern else f"{antenna.rows} × {antenna.columns} panels"
        )
        yield (
            f"A vehicle transmits at {self.radio.power_dbm:g} dBm. It has {panels}"
            f" {_MOUNTING_DESCRIPTIONS[self.config.mounting]}."
        )
        yield from antenna.pattern.read_pattern().notes if antenna.pattern else ()
        if blockage := self._statistical_blockage:
            yield (
                "Between two vehicles, the boxes of the others do not block. Instead TR 37.885's"
                f" {'urban' if blockage.is_urban else 'highway'} LOS and NLOSv states are sampled"
                f" every {blockage.period_s:g} s, and their loss applies to all paths."
            )
        yield (
            "Beam pairing between vehicles is this simulator's own design, and not an NR sidelink"
            " procedure. Sidelink resource allocation is not modelled."
        )

    def _trace_links(
        self, traffic: SampledTraffic, output_indices: IntArray, field: RandomField, is_exact: bool
    ) -> TracedLinks:
        """Find the paths to the served vehicles from their candidates, which must be vehicles."""
        interval, sample_slots, poses, bodies = traffic
        dimensions = interval.vehicles.dimensions
        transmitters = interval.find_node_vehicles(interval.candidate_rsus.ravel()[output_indices])
        receivers = interval.agent_vehicles[output_indices // interval.candidate_rsus.shape[1]]
        ends = np.stack([transmitters, receivers])
        heights_m = mounting.compute_mount_heights_m(self.config.mounting, dimensions)
        pairs = _Pairs(interval.vehicles.vehicle_ids[ends], poses[ends, :, :2], heights_m[ends])

        link_pairs = np.arange(len(output_indices)).repeat(self._mount_count**2)
        link_ends, link_mounts = ends[:, link_pairs], self._get_mounts(np.arange(len(link_pairs)))
        positions_m, bearings_deg = (
            np.ascontiguousarray(values[link_ends, link_mounts])
            for values in mounting.locate_mounts(self.config.mounting, poses, dimensions)
        )
        link_heights_m = np.ascontiguousarray(heights_m[link_ends])
        links = Links(np.full(len(link_pairs), NO_INDEX), *positions_m, *link_heights_m)
        oriented_links, is_reversed = orient_links(links, pairs.vehicle_ids[:, link_pairs])
        paths = self.propagation.find_paths(oriented_links)

        path_pairs = link_pairs[paths.link_indices]
        own_vehicles = link_ends.T.copy()
        compute_loss_db = partial(
            compute_blockage_db, paths, bodies, own_vehicles, self.wavelength_m, is_exact=is_exact
        )
        losses_db = {
            "path": paths.path_loss_db,
            "oxygen": oxygen_db(paths.length_m, self.radio.carrier_ghz),
            "shadowing": self._compute_pair_shadowing_db(pairs, field)[path_pairs],
        }
        if self._statistical_blockage:
            times_s = sample_slots * interval.clock.slot_s
            loss_db = _sample_nlosv_loss_db(self._statistical_blockage, pairs, times_s, field)
            has_direct_path = _find_direct_paths(paths, len(link_pairs))[paths.link_indices]
            losses_db["blockage"] = loss_db[path_pairs] * has_direct_path
        else:
            losses_db["blockage"] = compute_loss_db()
        if self.config.mounting != "center":
            losses_db["body"] = compute_loss_db(selects_own=True)
        losses_db |= compute_event_losses_db(interval.blockages, sample_slots, links, paths)
        return TracedLinks(
            output_indices[link_pairs],
            links,
            transmitters=Antennas(self._mount_tables, bearings_deg[0]),
            receivers=Antennas(self._mount_tables, bearings_deg[1]),
            is_transmitting=np.ones(len(link_pairs), np.bool_),
            paths=reverse_paths(paths, is_reversed),
            losses_db=losses_db,
            is_exact=is_exact,
        )

    def _sum_batches(
        self,
        interval: MobilityInterval,
        batches: Iterable[TracedLinks],
        sample_count: int,
        buffer: ReusableBuffer,
    ) -> Float32Array:
        links_per_pair = self._mount_count**2
        mount_shape = self.codebook.rows, self._columns_per_mount
        is_empty = (interval.candidate_rsus == NO_INDEX).repeat(links_per_pair)
        beam_count = math.prod(mount_shape)
        snr = buffer.get_float32_array(sample_count, len(is_empty), beam_count, beam_count)
        snr[:, is_empty] = FLOOR_SNR
        for traced in batches:
            mount_pairs = np.arange(len(traced.output_indices)) % links_per_pair
            self._sum_paths(snr, traced.output_indices * links_per_pair + mount_pairs, traced)
        # Axes 1 to 6 are both mounts, and then the row and the column at each end. A codebook
        # orders its beams by row, mount and column.
        by_mount = snr.reshape(-1, self._mount_count, self._mount_count, *mount_shape, *mount_shape)
        by_beam = by_mount.transpose(0, 3, 1, 4, 5, 2, 6)
        return by_beam.reshape(len(snr), *interval.candidate_rsus.shape, -1)

    def _get_mounts(self, link_indices: IntArray) -> IntArray:
        """Return shape (end, link): the transmitter's mount, and the receiver's."""
        indices: IntArray = np.stack([link_indices, link_indices // self._mount_count])
        return indices % self._mount_count

    def _compute_pair_shadowing_db(self, pairs: _Pairs, field: RandomField) -> FloatArray:
        """Return shape (pair, channel_sample): the sum of one field at each end's position."""
        end_count, pair_count, sample_count, _ = pairs.centers_m.shape
        if not self.shadowing_db:
            return np.zeros((pair_count, sample_count))
        keys = rng.derive_key(0, pairs.vehicle_ids, pairs.vehicle_ids[::-1]) % _SHADOWING_KEY_COUNT
        x, y = (
            pairs.centers_m[..., axis].reshape(-1, sample_count) / self.shadowing_distance_m
            for axis in range(2)
        )
        values = field.sample_plane(keys.astype(np.int64).ravel(), x, y)
        sums = values[:pair_count] + values[pair_count:]
        return np.asarray(self.shadowing_db / math.sqrt(end_count) * sums)


def _sample_nlosv_loss_db(
    blockage: StatisticalBlockage, pairs: _Pairs, times_s: FloatArray, field: RandomField
) -> FloatArray:
    """Return shape (pair, channel_sample). Both directions of a pair have the same loss."""
    keys = rng.derive_key(field.key, *np.sort(pairs.vehicle_ids, axis=0))
    distances_m = np.linalg.norm(pairs.centers_m[0] - pairs.centers_m[1], axis=2)
    heights_m = pairs.heights_m[0, :, None], pairs.heights_m[1, :, None]
    return blockage.sample_loss_db(keys, times_s, distances_m, heights_m)


def _find_direct_paths(paths: Paths, link_count: int) -> BoolArray:
    """Return shape (link, channel_sample): whether no wall obstructs the link's direct path."""
    is_direct = np.diff(paths.vertex_offsets) == 2
    has_direct_path = np.zeros((link_count, paths.length_m.shape[1]), np.bool_)
    has_direct_path[paths.link_indices[is_direct]] = paths.coefficients[is_direct] != 0
    return has_direct_path
