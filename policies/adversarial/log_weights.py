"""Exponential weights stored in the log domain, so that they neither overflow nor underflow."""

from math import exp, inf

import numpy as np

from v2x_sim.core.jit_struct import JitStruct

_RENORMALIZATION_DRIFT = 200.0
_MIN_EXPONENT = -600.0  # keeps the total positive when only negligible weights are available


class LogWeights(JitStruct):
    """A vector of `weight_count` weights, initially all 1.

    Attributes:
        log_weights: The exact state, up to a common offset.
        weights: exp(log_weights), with a positive lower bound.
        weight_sum: The sum of `weights`. It is accurate only while no weight decreases.
        max_drift: A bound on the change of any log weight since the largest was 0.
    """

    def __init__(self, weight_count: int) -> None:
        self.log_weights = np.zeros(weight_count)
        self.weights = np.ones(weight_count)
        self.weight_sum = float(weight_count)
        self.max_drift = 0.0

    def add_log_weight(self, index: int, exponent: float) -> None:
        """Multiply the weight at `index` by exp(exponent)."""
        if exponent == 0:
            return
        self.log_weights[index] += exponent
        self.max_drift += abs(exponent)
        if self.max_drift > _RENORMALIZATION_DRIFT:
            self.subtract_maximum()
        else:
            weight = exp(max(self.log_weights[index], _MIN_EXPONENT))
            self.weight_sum += weight - self.weights[index]
            self.weights[index] = weight

    def subtract_maximum(self) -> None:
        """Renormalise, so that the largest weight is 1."""
        max_log_weight = -inf
        for index in range(len(self.log_weights)):
            max_log_weight = max(max_log_weight, self.log_weights[index])
        self.weight_sum = self.max_drift = 0.0
        for index in range(len(self.log_weights)):
            self.log_weights[index] -= max_log_weight
            self.weights[index] = exp(max(self.log_weights[index], _MIN_EXPONENT))
            self.weight_sum += self.weights[index]

    def reset_weights(self) -> None:
        """Set all weights to 1."""
        for index in range(len(self.log_weights)):
            self.log_weights[index] = 0.0
        self.subtract_maximum()

    def raise_to_maximum(self, index: int) -> None:
        """Set the weight at `index` to the largest weight, so that it is explored again."""
        self.subtract_maximum()
        self.add_log_weight(index, -self.log_weights[index])
