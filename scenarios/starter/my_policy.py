"""Your own policies. Test one with: v2x-sim check my_policy.py:Mine

The methods that run in every slot are compiled if they use only arithmetic, `math` and array
indexing. Any other code runs interpreted, and a warning names the line that prevented compilation.
"""

from math import sqrt

import numpy as np

from v2x_sim.policies import Feedback, Index, Memory, Policy, Task


class Mine(Index):
    """mean + c sqrt(ln t / n)

    An Index plays each arm once, and then the arm with the highest index. It inherits the study
    keys `discount`, `window` and `detector`.
    """

    c: float = 0.5  # an annotated attribute is a parameter that a study can set and sweep

    def index(self, statistics: Memory, arm: int) -> float:
        return statistics.mean(arm) + self.c * sqrt(statistics.log_t / statistics.pulls(arm))


class MovingAverage(Policy):
    """An exponential moving average of each arm's rewards, plus Gaussian exploration noise.

    It shows a policy with its own state, which `start` creates.
    """

    step: float = 0.1  # the step size of the average
    noise: float = 0.05  # the standard deviation of the noise

    def start(self, task: Task) -> None:
        self.estimates = np.ones(task.arms)  # optimistic initial values

    def score(self, arm: int) -> float:
        return float(self.estimates[arm] + self.noise * self.slot.normal(arm))

    def update(self, feedback: Feedback) -> None:
        self.estimates[feedback.arm] += self.step * (feedback.reward - self.estimates[feedback.arm])
