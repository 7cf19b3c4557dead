"""Maps the SNR of each beam pair to the SNR and the expected reward of each arm."""

import itertools
import math

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.core.numerology import Numerology
from v2x_sim.core.task import ArmLayout
from v2x_sim.radio.fading import average_over_fading
from v2x_sim.radio.mcs import Mcs
from v2x_sim.world.buffer import ReusableBuffer
from v2x_sim.world.road.bler_model import BlerModel, compute_success
from v2x_sim.world.road.channel.beam_gain import Float32Array, get_table_position, interpolate_table
from v2x_sim.world.road.channel.coherent_sum import FLOOR_DB
from v2x_sim.world.road.channel.decibels import convert_to_db
from v2x_sim.world.road.channel.radio_config import RadioConfig

_SNR_GRID_DB = np.linspace(FLOOR_DB, -FLOOR_DB, 8001)


class RewardModel:
    """An arm's expected reward is its packet success probability times the payoff of its MCS.

    Args:
        layout: The number of candidate RSUs, rates and beams that make up the arms.
        radio: The MCS list, and the fading and packet parameters.
        numerology: Converts a spectral efficiency to a data rate.

    Attributes:
        rate_mbps: The peak data rate of the highest MCS.
        payoffs: The spectral efficiency of each MCS relative to the highest, with shape (rate,).
        threshold_db: The mean SNR at which the lowest MCS succeeds with a probability of 0.5.
        rate_thresholds_db: For each MCS, the mean SNR at which it fails with a probability of 0.1.
        rewards: Expected rewards, with shape (rate, point), on an even grid of mean SNRs.
    """

    def __init__(self, layout: ArmLayout, radio: RadioConfig, numerology: Numerology) -> None:
        self.layout = layout
        self.arm_count = math.prod(layout)
        self.arms_per_candidate = self.arm_count // layout.sites
        self.arms_per_rate = self.arms_per_candidate // layout.rates
        efficiencies = np.array([mcs.efficiency for mcs in radio.rates])
        self.rate_mbps = numerology.compute_rate_mbps(radio.rates[-1].efficiency)
        self.payoffs: FloatArray = efficiencies / efficiencies[-1]
        probabilities = np.array([_tabulate_packet_success(radio, mcs) for mcs in radio.rates])
        self.threshold_db = float(_SNR_GRID_DB[np.abs(probabilities[0] - 0.5).argmin()])
        self.rate_thresholds_db = _SNR_GRID_DB[np.abs(probabilities - 0.9).argmin(axis=1)]
        self.rewards: FloatArray = probabilities * self.payoffs[:, None]
        # Most beams are too weak for any reward, so their means need no lookup.
        first_points = (self.rewards != 0).argmax(axis=1)
        self._max_zero_reward_db = np.append(-np.inf, _SNR_GRID_DB)[first_points]
        self._mcs_indices = radio.mcs_list

    def get_arm_names(self) -> tuple[str, ...]:
        """Return names such as "site 2 beam 17". An axis of size 1 is omitted."""
        candidates, _, receive_beams, rows, columns = (range(1, size + 1) for size in self.layout)
        axes = {
            "site": candidates,
            "mcs": self._mcs_indices,
            "rx": receive_beams,
            "row": rows,
            "beam": columns,
        }
        labels_by_axis = [
            [f"{axis} {number}" for number in numbers]
            for axis, numbers in axes.items()
            if len(numbers) > 1
        ]
        return tuple(" ".join(labels) or "site 1" for labels in itertools.product(*labels_by_axis))

    def compute_levels_db(
        self, snr: Float32Array, buffer: ReusableBuffer | None = None
    ) -> FloatArray:
        """Return the SNR in dB of each arm, with shape (channel_sample, agent, arm).

        Args:
            snr: Linear, with shape (channel_sample, agent, candidate, beam_pair).
            buffer: The memory of the result, which `snr` must not share.
        """
        if self.arms_per_rate == 1:  # an arm selects an RSU, which uses its best beam
            snr = snr.max(axis=3, keepdims=True)
        levels_db = (buffer or ReusableBuffer()).get_array(*snr.shape)
        convert_to_db(levels_db.ravel(), snr.ravel())
        if self.layout.rates > 1:
            levels_db = np.repeat(levels_db, self.layout.rates, axis=2)
        return levels_db.reshape(*snr.shape[:2], self.arm_count)

    def compute_means(
        self, levels_db: FloatArray, buffer: ReusableBuffer | None = None
    ) -> FloatArray:
        """Return the expected rewards at SNRs with shape (..., arm), in `buffer` if it is given."""
        means = (buffer or ReusableBuffer()).get_array(*levels_db.shape)
        block_shape = -1, self.arms_per_rate
        _fill_means(
            means.reshape(block_shape),
            levels_db.ravel().reshape(block_shape),
            self.rewards,
            self._max_zero_reward_db,
        )
        return means

    def get_success_probability(self, rate_index: int, snr_db: float) -> float:
        """Return the probability that a packet is decoded at a mean SNR."""
        reward = np.interp(snr_db, _SNR_GRID_DB, self.rewards[rate_index])
        return float(reward / self.payoffs[rate_index])

    def select_best_rates(self, snr_db: FloatArray) -> IntArray:
        """Return the index of the rate with the highest expected reward at each SNR."""
        return np.asarray(interpolate_rewards_by_rate(self.rewards, snr_db).argmax(axis=0))


def interpolate_rewards_by_rate(rewards: FloatArray, snr_db: FloatArray) -> FloatArray:
    """Interpolate the table `RewardModel.rewards`. The result has shape (rate, *snr_db.shape)."""
    return np.array([np.interp(snr_db, _SNR_GRID_DB, rate_rewards) for rate_rewards in rewards])


def interpolate_reward(rewards: FloatArray, rate_index: int, snr_db: float) -> float:
    """Interpolate the table `RewardModel.rewards` at one point, for compiled code."""
    position = get_table_position(rewards.shape[1], snr_db * (-1 / FLOOR_DB))
    return interpolate_table(rewards[rate_index], position)


def _tabulate_packet_success(radio: RadioConfig, mcs: Mcs) -> FloatArray:
    """Return the success probability on the SNR grid. All blocks of a packet fade together."""

    def compute_awgn_success(snr_db: FloatArray) -> FloatArray:
        model = radio.bler or BlerModel()
        block_success = compute_success(model, snr_db - radio.margin_db, mcs, radio.block_bits)
        return block_success**radio.blocks

    # Rounding gives exactly 0 and 1 at the ends, and no subnormal numbers to slow the engine.
    return average_over_fading(compute_awgn_success, _SNR_GRID_DB, radio.fading_k_factor_db).round(
        12
    )


@non_allocating_kernel
def _fill_means(
    means: FloatArray, levels_db: FloatArray, rewards: FloatArray, max_zero_reward_db: FloatArray
) -> None:
    """`means` and `levels_db` have shape (block, arm). Their blocks cycle through the rates."""
    for block in range(len(means)):
        rate_index, arm_count = block % len(rewards), means.shape[1]
        max_zero_db = max_zero_reward_db[rate_index]
        start, stop = np.int32(arm_count), np.int32(0)  # AVX2 has no minimum of 64-bit integers
        for arm in range(arm_count):  # vectorised, unlike the lookups below
            has_reward = levels_db[block, arm] > max_zero_db
            start = min(start, np.int32(arm if has_reward else arm_count))
            stop = max(stop, np.int32(arm + 1 if has_reward else 0))
            means[block, arm] = 0
        for offset in range(stop - start):
            index = block, np.uint64(start + offset)
            means[index] = interpolate_reward(rewards, rate_index, levels_db[index])
