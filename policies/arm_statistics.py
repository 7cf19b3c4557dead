"""The per-arm reward statistics of index policies: full-history, discounted or sliding-window."""

from math import inf, sqrt

import numpy as np

from v2x_sim.core.fast_math import inverse_sqrt, ln
from v2x_sim.core.jit_struct import CompileTimeConstant
from v2x_sim.core.task import Task
from v2x_sim.policies.parameters import Part, param
from v2x_sim.policies.slot_state import NO_ARM
from v2x_sim.policies.static_typing import declare_parameters, declare_state

_RESCALE_THRESHOLD = 1e-100
_MIN_WEIGHT = 1e-150  # keeps the mean of a long-unplayed arm from underflowing with its count


def validate_window(window: int, task: Task) -> None:
    """Raise ValueError if feedback would arrive after it has left a window of this many slots."""
    if window <= task.delay:
        raise ValueError(
            f"window={window} would drop all feedback at delay={task.delay};"
            " make the window longer than the delay"
        )


class Memory(Part):
    """The pull count, mean and variance of each arm, over the full history.

    Attributes:
        t: The sum of all arms' pulls.
        log_t: ln max(t, 1), as of the start of the slot.
    """

    def start(self, task: Task) -> None:
        """Allocate empty statistics for the arms of `task`."""
        # Sums, not running means, so that equal histories give exactly equal scores.
        self.counts, self.reward_sums, self.squared_reward_sums = np.zeros((3, task.arms))
        self.means = np.zeros(task.arms)
        self.inverse_sqrt_counts = np.full(task.arms, inf)
        self.count_scale = 1.0  # pulls = counts × count_scale
        self.t = self.log_t = self.width_scale = 0.0

    def tried(self, arm: int) -> bool:
        """Return whether the arm has n > 0."""
        return bool(self.inverse_sqrt_counts[arm] < inf)

    def pulls(self, arm: int) -> float:
        """Return the pull count n, which is fractional with a discount."""
        return float(self.counts[arm] * self.count_scale)

    def mean(self, arm: int) -> float:
        """Return the mean reward, or 0 while n = 0."""
        return float(self.means[arm])

    def variance(self, arm: int) -> float:
        """Return the variance of the rewards, with divisor n. It requires n > 0."""
        mean_square = self.squared_reward_sums[arm] / self.counts[arm]
        return float(max(0.0, mean_square - self.means[arm] ** 2))

    def width(self, arm: int) -> float:
        """Return the confidence width √(ln t / n), at the cost of one multiplication."""
        return float(self.width_scale * self.inverse_sqrt_counts[arm])

    def refresh_width(self) -> None:
        """Recompute `log_t`, and the factor of `width` that all arms share."""
        self.log_t = ln(max(self.t, 1.0))
        self.width_scale = sqrt(self.log_t / self.count_scale)

    def advance_slot(self) -> None:
        """Age the statistics by one slot."""

    def add_reward(self, arm: int, reward: float, age_slots: int) -> None:
        """Add the reward of a play made `age_slots` before the slot that has just ended."""
        self.add_weighted_reward(arm, 1.0, reward)

    def forget_arm(self, arm: int) -> None:
        """Remove all of the arm's rewards, and subtract its pulls from `t`."""
        self.t = max(0.0, self.t - self.pulls(arm))
        self.clear_arm(arm)

    def add_weighted_reward(self, arm: int, weight: float, reward: float) -> None:
        """Add a reward with `weight` in units of `counts`. A negative weight removes it."""
        count = self.counts[arm] + weight
        reward_sum = self.reward_sums[arm] + weight * reward
        self.t += weight * self.count_scale
        self.counts[arm] = count
        self.reward_sums[arm] = reward_sum
        self.squared_reward_sums[arm] += weight * reward * reward
        self.means[arm] = reward_sum / count
        self.inverse_sqrt_counts[arm] = inverse_sqrt(count)

    def clear_arm(self, arm: int) -> None:
        """Reset the arm's statistics to n = 0, without changing `t`."""
        self.counts[arm] = self.means[arm] = 0.0
        self.reward_sums[arm] = self.squared_reward_sums[arm] = 0.0
        self.inverse_sqrt_counts[arm] = inf


@declare_parameters()
class Discounted(Memory):
    """Every slot, all arms' counts and sums are multiplied by γ (Garivier and Moulines 2011).

    One scale factor applies the discount to all arms, so a slot takes O(1) time.
    """

    discount: float = param(
        0.99, "γ: the discount factor per slot.", ge=1e-9, le=1, title="discount factor γ"
    )

    def advance_slot(self) -> None:
        self.t *= self.discount
        self.count_scale *= self.discount
        if self.count_scale < _RESCALE_THRESHOLD:
            for arm in range(len(self.counts)):
                if self.tried(arm):
                    scale = max(self.count_scale, _MIN_WEIGHT / self.counts[arm])
                    self.counts[arm] *= scale
                    self.reward_sums[arm] *= scale
                    self.squared_reward_sums[arm] *= scale
                    self.inverse_sqrt_counts[arm] = 1 / sqrt(self.counts[arm])
            self.count_scale = 1.0

    def add_reward(self, arm: int, reward: float, age_slots: int) -> None:
        weight = max(self.discount ** float(age_slots), _MIN_WEIGHT) if age_slots else 1.0
        self.add_weighted_reward(arm, weight / self.count_scale, reward)


@declare_parameters()
class Windowed(Memory):
    """A sliding window of the last τ slots, common to all arms (Garivier and Moulines 2011)."""

    window: int = param(
        200, "τ: the window length, in slots.", ge=1, le=10**7, title="window length τ (slots)"
    )

    max_updates_per_slot: CompileTimeConstant[int] = declare_state()

    def start(self, task: Task) -> None:
        validate_window(self.window, task)
        super().start(task)
        self.window = min(self.window, task.max_slots or self.window)
        self.max_updates_per_slot = task.max_updates_per_slot
        # Ring buffers with one row per slot. `buffer_index` is the row of the latest slot.
        self.window_arms = np.full((self.window, self.max_updates_per_slot), NO_ARM)
        self.window_rewards = np.zeros((self.window, self.max_updates_per_slot))
        self.slot_count = self.buffer_index = 0
        self.reset_slots = np.zeros(task.arms, np.int64)

    def advance_slot(self) -> None:
        self.slot_count += 1
        row_index = self.buffer_index + 1 if self.buffer_index + 1 < self.window else 0
        self.buffer_index = row_index
        for update_index in range(self.max_updates_per_slot):
            arm = self.window_arms[row_index, update_index]
            if arm < 0:
                break
            self.window_arms[row_index, update_index] = NO_ARM
            if self.slot_count - self.window > self.reset_slots[arm]:  # not already forgotten
                if self.counts[arm] > 1:
                    expired_reward = self.window_rewards[row_index, update_index]
                    self.add_weighted_reward(arm, -1.0, expired_reward)
                else:
                    self.t -= 1
                    self.clear_arm(arm)

    def add_reward(self, arm: int, reward: float, age_slots: int) -> None:
        if age_slots >= self.window or self.slot_count - age_slots <= self.reset_slots[arm]:
            return
        row_index = self.buffer_index - age_slots
        if row_index < 0:
            row_index += self.window
        update_index = 0
        while self.max_updates_per_slot > 1 and self.window_arms[row_index, update_index] != NO_ARM:
            update_index += 1
            if update_index == self.max_updates_per_slot:
                raise OverflowError(
                    "sliding-window overflow: more than task.max_agents_per_learner vehicles"
                    " updated one learner in a slot; use discount in place of window"
                )
        self.window_arms[row_index, update_index] = arm
        self.window_rewards[row_index, update_index] = reward
        self.add_weighted_reward(arm, 1.0, reward)

    def forget_arm(self, arm: int) -> None:
        Memory.forget_arm(self, arm)
        self.reset_slots[arm] = self.slot_count
