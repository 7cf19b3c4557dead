"""Applies the scripted change points of a synthetic scenario, each as a SimPy process.

The time of a change point may differ between runs. Its process spans the earliest to the latest
possible time, and the means in between are computed for each run.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import simpy

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.compiler import jit
from v2x_sim.core.interpolation import get_broadcast_index
from v2x_sim.world.synthetic.config import ChangePointConfig, SyntheticConfig

_SETTLING_TIME_CONSTANTS = 40
"""After this many time constants, an exponential transition is complete to machine precision."""


@dataclass(eq=False)
class MeanTransition:
    """The transition of the means at one change point. The run axis has size 1 if runs agree."""

    config: ChangePointConfig
    start_slots: IntArray
    """Shape (run,): the first slot that is affected."""
    initial_means: FloatArray
    """Shape (run, arm)."""
    final_means: FloatArray

    def apply_to_means(self, base_means: FloatArray, slots: IntArray) -> FloatArray:
        """Return the means with shape (row, run, arm).

        Args:
            base_means: The means without this transition, broadcastable to the result.
            slots: Shape (row, run or 1).
        """
        elapsed, duration = slots - self.start_slots + 1, self.config.over
        if not duration:
            weights = np.zeros(elapsed.shape)
        elif self.config.shape == "linear":
            weights = np.clip(1 - elapsed / duration, 0, 1)
        else:
            is_settling = elapsed < _SETTLING_TIME_CONSTANTS * duration
            weights = np.where(is_settling, np.exp(-np.maximum(elapsed, 0) / duration), 0)
        initial_means, final_means = self.initial_means[None], self.final_means[None]
        shape = np.broadcast(base_means, initial_means, final_means, elapsed[..., None]).shape
        means = np.empty(shape)
        _interpolate_means(means, base_means, initial_means, final_means, elapsed, weights)
        return means

    def count_slots_to_crossing(self) -> FloatArray:
        """Return, for each run, the slots for which an initially best arm stays best, or inf."""
        initial_means, final_means = np.broadcast_arrays(self.initial_means, self.final_means)
        initial_gaps = initial_means.max(axis=1, keepdims=True) - initial_means
        incumbent_means = np.where(initial_gaps == 0, final_means, -np.inf)
        final_leads = final_means - incumbent_means.max(axis=1, keepdims=True)
        overtakes = final_leads > 0
        total_changes = np.where(overtakes, initial_gaps + final_leads, 1)
        # The fraction of the transition at which the first arm overtakes.
        progress = np.where(overtakes, initial_gaps / total_changes, 1).min(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            time = progress if self.config.shape == "linear" else -np.log1p(-progress)
            return np.where(progress < 1, np.floor(time * self.config.over + 1e-9), np.inf)


@jit.non_allocating_kernel
def _interpolate_means(
    means: FloatArray,
    base_means: FloatArray,
    initial_means: FloatArray,
    final_means: FloatArray,
    elapsed_slots: IntArray,
    initial_weights: FloatArray,
) -> None:
    """Fill `means`. NumPy's broadcasting over the short last axis is several times slower."""
    for row in range(len(means)):
        for run in range(means.shape[1]):
            has_started = elapsed_slots[get_broadcast_index(elapsed_slots, row, run)] > 0
            weight = initial_weights[get_broadcast_index(initial_weights, row, run)]
            initial = initial_means[get_broadcast_index(initial_means, row, run)]
            final = final_means[get_broadcast_index(final_means, row, run)]
            base = base_means[get_broadcast_index(base_means, row, run)]
            for arm in range(means.shape[2]):
                interpolated = final[arm] + weight * (initial[arm] - final[arm])
                means[row, run, arm] = interpolated if has_started else base[arm]


class ArmState:
    """The means and the availability of the arms, as the processes of the change points set them.

    Args:
        env: The environment of those processes, whose time is in slots.
        scenario: Gives the initial availability.
        initial_means: Shape (run or 1, arm).
    """

    def __init__(
        self, env: simpy.Environment, scenario: SyntheticConfig, initial_means: FloatArray
    ) -> None:
        self._env = env
        self._base_means = initial_means
        self._transitions: list[MeanTransition] = []
        self._available = np.array(scenario.available or [True] * scenario.arm_count)[None, None]
        self._pending_availability: tuple[IntArray, BoolArray] | None = None

    @property
    def is_changing(self) -> bool:
        """Whether the means or the availability can vary before the next SimPy event."""
        return bool(self._transitions or self._pending_availability)

    def compute_means(self, slots: IntArray) -> FloatArray:
        """Return shape (row or 1, run or 1, arm), for `slots` with shape (row, run or 1)."""
        means = self._base_means[None]
        for transition in self._transitions:
            means = transition.apply_to_means(means, slots)
        return means

    def compute_availability(self, slots: IntArray) -> BoolArray:
        """Return the action mask, with the shapes of `compute_means`."""
        if self._pending_availability is None:
            return self._available
        start_slots, available = self._pending_availability
        return np.where((slots >= start_slots)[..., None], available, self._available)

    def change_means(
        self, config: ChangePointConfig, start_slots: IntArray, final_means: FloatArray
    ) -> Generator[simpy.Event, None, None]:
        """Run a transition, which starts from the previous slot's means and ends earlier ones."""
        yield self._env.timeout(config.earliest_slot)
        initial_means = self.compute_means(start_slots[None] - 1)[0]
        transition = MeanTransition(config, start_slots, initial_means, final_means)
        self._transitions.append(transition)
        duration = config.over * (1 if config.shape == "linear" else _SETTLING_TIME_CONSTANTS)
        yield self._env.timeout(config.latest_slot - config.earliest_slot + np.ceil(duration))
        if transition in self._transitions:
            self._base_means = final_means
            del self._transitions[: self._transitions.index(transition) + 1]

    def change_availability(
        self, config: ChangePointConfig, start_slots: IntArray
    ) -> Generator[simpy.Event, None, None]:
        """Switch to `config.available` at each run's entry of `start_slots`."""
        yield self._env.timeout(config.earliest_slot)
        available = np.array(config.available)
        self._pending_availability = start_slots, available
        yield self._env.timeout(config.latest_slot - config.earliest_slot)
        self._available = available[None, None]
        self._pending_availability = None
