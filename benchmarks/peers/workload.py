"""The problems and policy parameters of every library.

The peers' environments import this module, so it uses only the standard library.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

UCB_C = 0.5
EPSILON = 0.1
PULLS_PER_ARM = 10  # in the exploration phase of explore-then-commit
DISCOUNT, WINDOW = 0.99, 200
EXP3_GAMMA, EXP3S_ALPHA = 0.2, 0.002
EXPLORATION_RATE = 1 / 16  # arm_count / EXPLORATION_RATE is an integer, so no library rounds it
MONITOR_WINDOW, MONITOR_THRESHOLD = 40, 10.0
CUSUM_WARMUP, CUSUM_DRIFT, CUSUM_THRESHOLD = 20, 0.1, 5.0
GLR_DELTA = 0.05


@dataclass(frozen=True)
class Problem:
    """A piecewise-stationary Bernoulli bandit. Each phase is (slot_count, means)."""

    phases: tuple[tuple[int, tuple[float, ...]], ...]

    @property
    def arm_count(self) -> int:
        """The number of arms, which is the same in every phase."""
        return len(self.phases[0][1])

    @property
    def slot_count(self) -> int:
        """The horizon: the total number of slots in all phases."""
        return sum(slot_count for slot_count, _ in self.phases)

    def make_scenario(self) -> dict[str, Any]:
        """Return the equivalent `[scenario]` table of a v2x-sim study."""
        stop_slots = itertools.accumulate(slot_count for slot_count, _ in self.phases)
        initial_means, *shifted_means = (list(means) for _, means in self.phases)
        shifts = [
            {"after": slot, "means": means}
            for slot, means in zip(stop_slots, shifted_means, strict=False)
        ]
        return {"kind": "arms", "slots": self.slot_count, "means": initial_means, "shift": shifts}


def make_lobe(centre: int) -> tuple[float, ...]:
    """Return the means of 64 beams, with a Gaussian main lobe at the beam `centre`."""
    return tuple(0.05 + 0.85 * math.exp(-((beam - centre) ** 2) / 8) for beam in range(64))


SHIFT_LARGE = Problem(((50, (0, 0.85, 0.3, 0, 0.45)), (350, (0, 0.1, 0.3, 0, 0.45))))
JUMPING_LOBE = Problem(tuple((400, make_lobe(centre)) for centre in (8, 24, 40, 56, 16)))
PROBLEMS = SHIFT_LARGE, JUMPING_LOBE
