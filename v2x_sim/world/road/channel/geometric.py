"""The channel of a road: from vehicle positions to the mean SNR of every beam pair.

`trace_paths` asks the propagation model for the paths of each link, and adds the losses that do not
depend on the model. `compute_snr` applies the codebooks, and adds the paths with their phases.
`trace_snr` does both for one batch of links after another.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.radio import SPEED_OF_LIGHT_MPS, compute_wavelength_m, noise_dbm, pathloss
from v2x_sim.radio.antenna import ComplexArray
from v2x_sim.world.buffer import ReusableBuffer, retain_freed_memory
from v2x_sim.world.road.blockage_events import compute_event_losses_db
from v2x_sim.world.road.channel import coherent_sum
from v2x_sim.world.road.channel.beam_gain import Float32Array
from v2x_sim.world.road.channel.codebook import ISOTROPIC_TABLES, Codebook
from v2x_sim.world.road.channel.coherent_sum import FLOOR_SNR
from v2x_sim.world.road.channel.path_beams import Antennas
from v2x_sim.world.road.channel.propagation import Links, PathLossLaw, Paths, PropagationModel
from v2x_sim.world.road.channel.radio_config import PathLossName, RadioConfig
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.channel.vehicle_blockage import compute_blockage_db
from v2x_sim.world.road.channel.vehicle_bodies import Bodies, build_bodies
from v2x_sim.world.road.geometry.scene import Scene
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.trajectories import ANTENNA, ELEVATION, HEADING, X, Y

BATCH_SIZE = 4096
"""The approximate number of links × channel samples that `trace_snr` traces at once. A batch's
paths stay in the CPU's cache, and the next batch reuses their memory."""


class SampledTraffic(NamedTuple):
    """The vehicles of a mobility interval at its channel samples, which all its links share."""

    interval: MobilityInterval
    sample_slots: FloatArray
    poses: FloatArray
    """Shape (vehicle, channel_sample, pose field)."""
    bodies: Bodies


class TracedLinks(NamedTuple):
    """Links of a mobility interval, with their paths and losses."""

    output_indices: IntArray
    """Shape (link,): agent_index × candidate_count + candidate_index."""
    links: Links
    transmitters: Antennas
    receivers: Antennas
    is_transmitting: BoolArray
    """Shape (link,). The paths of a failed RSU carry no power."""
    paths: Paths
    losses_db: dict[str, FloatArray]
    """By cause, with shape (path, channel_sample). `Paths.coefficients` apply in addition."""
    is_exact: bool
    """The argument of `trace_paths`, which also applies to the beam gains."""


class GeometricChannel:
    """The downlink channel between the RSUs of a scene and the vehicles in it.

    Args:
        scene: The RSUs.
        radio: Carrier, bandwidth, power, noise and shadowing parameters.
        model: The 3GPP model that sets the default shadowing.
        propagation: Finds the paths of each link.
        path_loss: The loss of a clear direct path, from which the context predicts a rate.
        codebook: The transmit beams of every RSU.
        receiver: The receive beams of every vehicle, or None for an isotropic antenna.
    """

    def __init__(
        self,
        scene: Scene,
        radio: RadioConfig,
        model: PathLossName,
        propagation: PropagationModel,
        path_loss: PathLossLaw,
        codebook: Codebook,
        receiver: Codebook | None,
    ) -> None:
        retain_freed_memory()  # for the paths of each batch
        self.radio = radio
        self.propagation, self.path_loss = propagation, path_loss
        self.codebook, self.receiver = codebook, receiver
        self.rsus: FloatArray = np.array(
            [(rsu.x_m, rsu.y_m, rsu.antenna_z_m, rsu.bearing_deg) for rsu in scene.units],
            np.float64,
        ).reshape(-1, 4)
        """Shape (rsu, 4): x, y and z of the antenna in m, and its bearing in degrees."""
        self.rsu_heights_m: FloatArray = np.array([rsu.height_m for rsu in scene.units], np.float64)
        """Antenna heights above the local ground."""
        self.wavelength_m = compute_wavelength_m(radio.carrier_ghz)
        self.noise_dbm = noise_dbm(radio.bandwidth_mhz, radio.noise_figure_db)
        receive_beam_count = receiver.rows * receiver.columns if receiver else 1
        self.beam_shape = receive_beam_count, codebook.rows, codebook.columns
        # Traced paths and a user's channel already include the scene that shadowing stands for.
        default_shadowing_db = pathloss.SHADOWING_DB[model][0] if radio.uses_builtin_paths else 0.0
        self.shadowing_db = (
            default_shadowing_db if radio.shadowing_db is None else radio.shadowing_db
        )
        self.shadowing_distance_m = radio.shadowing_distance_m or (25 if model == "highway" else 10)

    def has_receive_ring(self) -> bool:
        """Return whether the receive beams are one row that covers 360°."""
        return self.receiver is not None and self.receiver.rows == 1 and self.receiver.is_ring()

    def trace_paths(
        self,
        interval: MobilityInterval,
        sample_slots: FloatArray,
        field: RandomField,
        is_exact: bool = False,
    ) -> TracedLinks:
        """Find the paths from `interval.candidate_rsus` to the served vehicles.

        Args:
            interval: The vehicles and their candidate RSUs.
            sample_slots: The times of the channel samples, in slots and in ascending order.
            field: The run's shadowing field.
            is_exact: If true, each sample is as if it were traced alone. Otherwise the blockage
                losses and beam gains that change slowly are interpolated over `sample_slots`.
        """
        traffic = _sample_traffic(interval, sample_slots)
        output_indices = np.flatnonzero(interval.candidate_rsus != NO_INDEX)
        return self._trace_links(traffic, output_indices, field, is_exact)

    def trace_snr(
        self,
        interval: MobilityInterval,
        sample_slots: FloatArray,
        field: RandomField,
        buffer: ReusableBuffer,
    ) -> Float32Array:
        """Return `compute_snr` of `trace_paths`, without holding the paths of all links at once."""
        traffic, nodes = _sample_traffic(interval, sample_slots), interval.candidate_rsus.ravel()
        # Consecutive links of one transmitter read the same image sources, walls and vehicles.
        output_indices = nodes.argsort(kind="stable")[np.count_nonzero(nodes == NO_INDEX) :]
        batch_count = max(round(len(output_indices) * len(sample_slots) / BATCH_SIZE), 1)
        batches = (
            self._trace_links(traffic, batch_indices, field, is_exact=False)
            for batch_indices in np.array_split(output_indices, batch_count)
        )
        return self._sum_batches(interval, batches, len(sample_slots), buffer)

    def compute_path_gains(self, traced: TracedLinks) -> ComplexArray:
        """Return complex amplitudes between isotropic antennas, relative to the noise.

        The shape is (path, channel_sample).
        """
        loss_db = functools.reduce(np.add, traced.losses_db.values())
        amplitudes = np.exp((self.radio.power_dbm - self.noise_dbm - loss_db) * (math.log(10) / 20))
        amplitudes[~traced.is_transmitting[traced.paths.link_indices]] = 0
        return coherent_sum.compute_path_gains(traced.paths, amplitudes, self.wavelength_m)

    def compute_snr(
        self, interval: MobilityInterval, traced: TracedLinks, buffer: ReusableBuffer
    ) -> Float32Array:
        """Return the SNR of every pair of beams, as a mean over the band and over fading.

        Args:
            interval: Its `candidate_rsus` defines the links.
            traced: The result of `trace_paths` for `interval`.
            buffer: The memory of the result.

        Returns:
            Linear SNRs, with shape (channel_sample, agent, candidate, beam_pair).
        """
        return self._sum_batches(interval, [traced], traced.paths.length_m.shape[1], buffer)

    def locate_beam_pairs(
        self, link_indices: IntArray, beam_pairs: IntArray
    ) -> tuple[IntArray, IntArray, BoolArray]:
        """Find one beam pair of `compute_snr` in the beam tables of each link's antennas.

        Returns:
            The transmit beams, the receive beams, and whether the link's antennas have both. They
            may not, if a vehicle's panels are at several positions.
        """
        receive_beams, transmit_beams = np.divmod(
            beam_pairs, self.codebook.rows * self.codebook.columns
        )
        return transmit_beams, receive_beams, np.ones(len(link_indices), np.bool_)

    def _trace_links(
        self, traffic: SampledTraffic, output_indices: IntArray, field: RandomField, is_exact: bool
    ) -> TracedLinks:
        """Trace the links with `output_indices`, which are as in `TracedLinks`."""
        interval, sample_slots, poses, bodies = traffic
        dimensions = interval.vehicles.dimensions
        vehicles = interval.agent_vehicles[output_indices // interval.candidate_rsus.shape[1]]
        rsu_indices = interval.candidate_rsus.take(output_indices)
        rsus, receiver_poses = self.rsus[rsu_indices, None], poses.take(vehicles, axis=0)
        receiver_heights_m = dimensions[vehicles, ANTENNA]
        receivers_m = receiver_poses.take((X, Y, ELEVATION), axis=2)
        receivers_m[..., 2] += receiver_heights_m[:, None]
        links = Links(
            rsu_indices,
            transmitters_m=rsus[..., :3].repeat(len(sample_slots), axis=1),
            receivers_m=receivers_m,
            transmitter_heights_m=self.rsu_heights_m[rsu_indices],
            receiver_heights_m=receiver_heights_m,
        )
        paths = self.propagation.find_paths(links)
        own_vehicles = vehicles[:, None]
        receive_tables = self.receiver.tables if self.receiver else ISOTROPIC_TABLES
        return TracedLinks(
            output_indices,
            links,
            transmitters=Antennas(
                self.codebook.tables, rsus[..., 3].repeat(len(sample_slots), axis=1)
            ),
            receivers=Antennas(receive_tables, np.degrees(receiver_poses[..., HEADING])),
            is_transmitting=~interval.is_rsu_failed[rsu_indices],
            paths=paths,
            losses_db={
                "path": paths.path_loss_db,
                "oxygen": pathloss.oxygen_db(paths.length_m, self.radio.carrier_ghz),
                "shadowing": self._compute_shadowing_db(links, field)[paths.link_indices],
                "blockage": compute_blockage_db(
                    paths, bodies, own_vehicles, self.wavelength_m, is_exact=is_exact
                ),
                **compute_event_losses_db(interval.blockages, sample_slots, links, paths),
            },
            is_exact=is_exact,
        )

    def _sum_batches(
        self,
        interval: MobilityInterval,
        batches: Iterable[TracedLinks],
        sample_count: int,
        buffer: ReusableBuffer,
    ) -> Float32Array:
        """Return the result of `compute_snr`, for `batches` that together have every link."""
        receive_beam_count, row_count, column_count = self.beam_shape
        is_empty = interval.candidate_rsus == NO_INDEX
        snr = buffer.get_float32_array(
            sample_count, is_empty.size, receive_beam_count, row_count * column_count
        )
        snr[:, is_empty.ravel()] = FLOOR_SNR
        for traced in batches:
            self._sum_paths(snr, traced.output_indices, traced)
        return snr.reshape(sample_count, *is_empty.shape, -1)

    def _sum_paths(self, snr: Float32Array, output_indices: IntArray, traced: TracedLinks) -> None:
        """Write linear SNRs. The first two arguments are those of `coherent_sum.sum_paths`."""
        coherent_sum.sum_paths(
            snr,
            output_indices,
            traced.paths,
            self.compute_path_gains(traced),
            traced.transmitters,
            traced.receivers,
            resolution_m=SPEED_OF_LIGHT_MPS / (self.radio.bandwidth_mhz * 1e6),
            is_exact=traced.is_exact,
        )

    def _compute_shadowing_db(self, links: Links, field: RandomField) -> FloatArray:
        """Return shape (link, channel_sample). All paths of a link share it."""
        if not self.shadowing_db:
            return np.zeros(links.receivers_m.shape[:2])
        x, y = (links.receivers_m[..., axis] / self.shadowing_distance_m for axis in range(2))
        return self.shadowing_db * field.sample_plane(links.rsu_indices, x, y)


def _sample_traffic(interval: MobilityInterval, sample_slots: FloatArray) -> SampledTraffic:
    poses = interval.compute_poses(sample_slots)
    bodies = build_bodies(poses, interval.vehicles.dimensions)
    return SampledTraffic(interval, sample_slots, poses, bodies)
