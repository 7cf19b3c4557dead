"""Computes the context: the state that each vehicle reports, and the beams predicted from it."""

import math

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.core.fast_math import sin_2pi
from v2x_sim.core.interpolation import lerp, locate_channel_sample
from v2x_sim.radio.pathloss import oxygen_db
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.road.channel.geometric import GeometricChannel
from v2x_sim.world.road.channel.radio_config import GpsConfig
from v2x_sim.world.road.channel.random_field import RandomField
from v2x_sim.world.road.mobility.interval import NO_INDEX, MobilityInterval
from v2x_sim.world.road.mobility.trajectories import ANTENNA, ELEVATION, HEADING, SPEED, X, Y
from v2x_sim.world.road.reward_model import RewardModel

VEHICLE_FEATURES = ("x_m", "y_m", "speed_mps", "heading_deg")
CANDIDATE_FEATURES = ("along_m", "across_m", "distance_m", "aim")
"""The position relative to a candidate RSU, and the index of that RSU's predicted best arm."""
_ALONG, _ACROSS, _DISTANCE, _AIM = range(len(CANDIDATE_FEATURES))

REPORT_FIELD_COUNT = 8
REPORTED_SPEED, BEARING, ANTENNA_X, ANTENNA_Y, ANTENNA_Z, ANTENNA_HEIGHT = range(2, 8)
"""A *report* describes an RSU or a vehicle. Its fields are X, Y and these, so they begin with
VEHICLE_FEATURES. The antenna's position is extrapolated over the lag."""


class ContextFeatures:
    """The context features of a road, which docs/road.md defines.

    Args:
        gps: The error and the delay of the reported position.
        channel: The RSUs and the codebooks.
        reward_model: The arm layout, and the rewards from which the best rate is predicted.

    Attributes:
        names: VEHICLE_FEATURES, and then CANDIDATE_FEATURES for each candidate.
    """

    def __init__(
        self, gps: GpsConfig, channel: GeometricChannel, reward_model: RewardModel
    ) -> None:
        self._gps = gps
        self._channel = channel
        self._reward_model = reward_model
        candidate_numbers = range(1, reward_model.layout.sites + 1)
        self.names = (
            *VEHICLE_FEATURES,
            *(
                f"site{number}_{name}"
                for number in candidate_numbers
                for name in CANDIDATE_FEATURES
            ),
        )
        self._uses_nearest = np.array(
            [[name.endswith(("heading_deg", "aim")) for name in self.names]]
        )
        x_m, y_m, z_m, bearing_deg = channel.rsus.T
        self._rsu_reports = np.stack(
            [x_m, y_m, 0 * x_m, bearing_deg, x_m, y_m, z_m, channel.rsu_heights_m]
        )[..., None]

    def compute_features(
        self,
        interval: MobilityInterval,
        sample_slots: FloatArray,
        field: RandomField,
        buffer: ReusableBuffer,
    ) -> FloatArray:
        """Compute the features at `sample_slots`, and interpolate them to every slot in `buffer`.

        Returns:
            Shape (slot, agent, feature). The features of an idle agent or an empty candidate index
            are 0, except that "aim" is the candidate's first arm.
        """
        reports = self._report_vehicles(interval, sample_slots, field)
        agents, candidates = (interval.candidate_rsus != NO_INDEX).nonzero()
        transmitters, receivers = self._locate_link_ends(
            interval,
            reports,
            interval.candidate_rsus[agents, candidates],
            interval.agent_vehicles[agents],
        )
        agent_count = len(interval.agent_vehicles)
        samples = np.zeros((len(sample_slots), agent_count, len(self.names)))
        _fill_samples(
            samples,
            reports,
            interval.agent_vehicles,
            interval.candidate_rsus,
            transmitters,
            self._predict_best_arms(transmitters, receivers),
            self._reward_model.arms_per_candidate,
        )
        context = buffer.get_array(len(interval.slots), *samples.shape[1:])
        _interpolate_to_slots(
            context.reshape(len(context), -1),
            samples.reshape(len(samples), -1),
            self._uses_nearest.repeat(agent_count, axis=0).ravel(),
        )
        return context

    def _report_vehicles(
        self, interval: MobilityInterval, sample_slots: FloatArray, field: RandomField
    ) -> FloatArray:
        """Return the delayed and noisy reports, with shape (field, vehicle, channel_sample)."""
        gps, slot_s = self._gps, interval.clock.slot_s
        poses = interval.compute_poses(sample_slots - gps.lag_ms / 1000 / slot_s)
        if gps.error_m:
            times = sample_slots * (slot_s / gps.correlation_s)
            for axis in X, Y:
                # The keys are negative, because those of shadowing are not.
                keys = -1 - axis - 2 * interval.vehicles.vehicle_ids
                poses[..., axis] += gps.error_m * field.sample_time_series(keys, times)
        reports = np.empty((REPORT_FIELD_COUNT, *poses.shape[:2]))
        heights_m = self._get_antenna_heights_m(interval.vehicles.dimensions)
        _fill_reports(reports, poses, np.ascontiguousarray(heights_m), gps.lag_ms / 1000)
        return reports

    def _get_antenna_heights_m(self, dimensions: FloatArray) -> FloatArray:
        return dimensions[:, ANTENNA]

    def _locate_link_ends(
        self, interval: MobilityInterval, reports: FloatArray, nodes: IntArray, vehicles: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the reports of both ends of the links from `nodes` to `vehicles`.

        Each has shape (field, link, channel_sample), or a single sample if the end does not move.
        """
        return self._rsu_reports.take(nodes, axis=1), reports.take(vehicles, axis=1)

    def _predict_best_arms(self, transmitters: FloatArray, receivers: FloatArray) -> IntArray:
        """Return each link's best arm within its candidate, given only a clear direct path."""
        channel, reward_model = self._channel, self._reward_model
        rays, antenna = np.empty((4, *receivers.shape[1:])), slice(ANTENNA_X, ANTENNA_Z + 1)
        rays[:3], rays[3] = receivers[antenna] - transmitters[antenna], transmitters[BEARING]
        arms, gain = channel.codebook.find_best_beams(rays)
        if channel.receiver:
            rays[:3], rays[3] = -rays[:3], receivers[BEARING]
            receive_beams, receive_gain = channel.receiver.find_best_beams(rays)
            arms += receive_beams * channel.codebook.rows * channel.codebook.columns
            gain *= receive_gain
        if reward_model.arms_per_rate == 1:
            arms[:] = 0
        if reward_model.layout.rates > 1:
            length_m = np.linalg.norm(rays[:3], axis=0)
            loss_db = channel.path_loss(
                length_m, transmitters[ANTENNA_HEIGHT, :, :1], receivers[ANTENNA_HEIGHT, :, :1]
            )
            loss_db = loss_db + oxygen_db(length_m, channel.radio.carrier_ghz)
            gain_db = 10 * np.log10(np.maximum(gain, 1e-30))
            snr_db = channel.radio.power_dbm + gain_db - loss_db - channel.noise_dbm
            arms += reward_model.select_best_rates(snr_db) * reward_model.arms_per_rate
        return arms


@non_allocating_kernel
def _fill_reports(
    reports: FloatArray, poses: FloatArray, heights_m: FloatArray, lag_s: float
) -> None:
    for vehicle in range(len(poses)):
        for sample in range(poses.shape[1]):
            pose, report = poses[vehicle, sample], reports[:, vehicle, sample]
            heading_deg, travel_m = math.degrees(pose[HEADING]), pose[SPEED] * lag_s
            turns = heading_deg / 360
            report[X], report[Y], report[REPORTED_SPEED] = pose[X], pose[Y], pose[SPEED]
            report[BEARING] = heading_deg - 360 * math.floor(turns)
            report[ANTENNA_X] = pose[X] + travel_m * sin_2pi(turns + 0.25)
            report[ANTENNA_Y] = pose[Y] + travel_m * sin_2pi(turns)
            report[ANTENNA_Z] = heights_m[vehicle] + pose[ELEVATION]
            report[ANTENNA_HEIGHT] = heights_m[vehicle]


@non_allocating_kernel
def _fill_samples(
    samples: FloatArray,
    reports: FloatArray,
    agent_vehicles: IntArray,
    candidate_rsus: IntArray,
    transmitters: FloatArray,
    best_arms: IntArray,
    arms_per_candidate: int,
) -> None:
    """Write the features into zeros with shape (channel_sample, agent, feature)."""
    link = 0
    for agent in range(len(agent_vehicles)):
        vehicle = agent_vehicles[agent]
        for sample in range(len(samples) * (vehicle != NO_INDEX)):
            for feature in range(len(VEHICLE_FEATURES)):
                samples[sample, agent, feature] = reports[feature, vehicle, sample]
        for candidate in range(candidate_rsus.shape[1]):
            first_feature = len(VEHICLE_FEATURES) + candidate * len(CANDIDATE_FEATURES)
            has_link, cos, sin = candidate_rsus[agent, candidate] != NO_INDEX, 0.0, 0.0
            for sample in range(len(samples)):
                features = samples[sample, agent, first_feature:]
                features[_AIM] = candidate * arms_per_candidate
                if has_link:
                    transmitter = transmitters[:, link, min(sample, transmitters.shape[2] - 1)]
                    if sample < transmitters.shape[2]:
                        turns = transmitter[BEARING] / 360
                        cos, sin = sin_2pi(turns + 0.25), sin_2pi(turns)
                    east_m = samples[sample, agent, X] - transmitter[X]
                    north_m = samples[sample, agent, Y] - transmitter[Y]
                    features[_ALONG] = east_m * sin - north_m * cos
                    features[_ACROSS] = east_m * cos + north_m * sin
                    features[_DISTANCE] = math.sqrt(east_m**2 + north_m**2)
                    features[_AIM] += best_arms[link, sample]
            link += has_link


@non_allocating_kernel
def _interpolate_to_slots(
    context: FloatArray, samples: FloatArray, uses_nearest: BoolArray
) -> None:
    """Fill `context`, with shape (slot, value), from `samples`, with shape (sample, value).

    Interpolation is linear, or by the nearest sample for the values marked in `uses_nearest`.
    """
    for slot in range(len(context)):
        sample, linear_weight = locate_channel_sample(slot, len(context), len(samples))
        nearest_weight = 1.0 if linear_weight > 0.5 else 0.0
        values, before, after = context[slot], samples[sample], samples[sample + 1]
        for index in range(len(values)):
            weight = nearest_weight if uses_nearest[index] else linear_weight
            values[index] = lerp(before[index], after[index], weight)
