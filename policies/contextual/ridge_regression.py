"""Online ridge regression with weighted samples, for discounting and sliding windows."""

from math import sqrt

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.core.jit_struct import CompileTimeConstant, JitStruct

_MIN_MODEL_WEIGHT = 1e-12  # a model below this total weight is cleared, and no longer discounted


def invert_matrix(matrix: FloatArray, size: int) -> None:
    """Overwrite a positive definite (size, size) matrix with its inverse.

    It uses Gauss-Jordan elimination, which needs no pivoting for such a matrix.
    """
    for pivot_index in range(size):
        scale = 1 / matrix[pivot_index, pivot_index]
        matrix[pivot_index, pivot_index] = 1.0
        for column_index in range(size):
            matrix[pivot_index, column_index] *= scale
        for row_index in range(size):
            if row_index != pivot_index:
                factor = matrix[row_index, pivot_index]
                matrix[row_index, pivot_index] = 0.0
                for column_index in range(size):
                    matrix[row_index, column_index] -= factor * matrix[pivot_index, column_index]


class RidgeRegression(JitStruct):
    """Independent ridge regressions of rewards r on features x, with sample weights w.

    Each model has V = Σ w x xᵀ + λI, Ṽ = Σ w² x xᵀ + λI and b = Σ w x r.

    Args:
        model_count: The number of regressions.
        feature_count: The length of x.
        penalty: λ, the L2 regularisation weight.

    Attributes:
        grams: V − λI, with shape (model, feature, feature).
        squared_weight_grams: Ṽ − λI, with the same shape.
        inverses: V⁻¹, with the same shape. It is out of date where `is_stale` is set.
        moments: b, with shape (model, feature).
    """

    feature_count: CompileTimeConstant[int]  # so that the short loops over features are unrolled

    def __init__(self, model_count: int, feature_count: int, penalty: float) -> None:
        self.feature_count = feature_count
        self.penalty = penalty
        self.is_discounted = False
        matrix_shape = model_count, feature_count, feature_count
        self.grams, self.squared_weight_grams, self.inverses = np.zeros((3, *matrix_shape))
        self.moments = np.zeros((model_count, feature_count))
        self.weight_sums = np.zeros(model_count)
        self.is_stale = np.ones(model_count, np.int64)
        self.solution = np.zeros(feature_count)  # scratch space for V⁻¹x

    def add_sample(
        self, model_index: int, features: FloatArray, reward: float, weight: float
    ) -> None:
        """Add one sample to a model. A `weight` of −1 removes a sample of weight 1."""
        for i in range(self.feature_count):
            self.moments[model_index, i] += weight * reward * features[i]
            for j in range(self.feature_count):
                self.grams[model_index, i, j] += weight * features[i] * features[j]
                self.squared_weight_grams[model_index, i, j] += (
                    weight * abs(weight) * features[i] * features[j]
                )
        self.weight_sums[model_index] += weight
        self.is_stale[model_index] = True

    def apply_discount(self, discount: float) -> None:
        """Multiply the weight of every sample in every model by `discount`."""
        self.is_discounted = True
        for model_index in range(len(self.weight_sums)):
            if self.weight_sums[model_index]:
                factor = discount if self.weight_sums[model_index] > _MIN_MODEL_WEIGHT else 0.0
                self.scale_model(model_index, factor)

    def scale_model(self, model_index: int, factor: float) -> None:
        """Multiply the weights of one model's samples by `factor`. A factor of 0 clears it."""
        for i in range(self.feature_count):
            self.moments[model_index, i] *= factor
            for j in range(self.feature_count):
                self.grams[model_index, i, j] *= factor
                self.squared_weight_grams[model_index, i, j] *= factor * factor
        self.weight_sums[model_index] *= factor
        self.is_stale[model_index] = True

    def predict_reward(self, model_index: int, features: FloatArray) -> tuple[float, float]:
        """Return the estimate xᵀV⁻¹b and its width √(xᵀV⁻¹ṼV⁻¹x). Without a discount, Ṽ = V."""
        if self.is_stale[model_index]:
            self.update_inverse(model_index)
        solution, feature_count = self.solution, self.feature_count
        for i in range(feature_count):
            solution[i] = 0.0
        for j in range(feature_count):
            for i in range(feature_count if features[j] else 0):
                solution[i] += self.inverses[model_index, j, i] * features[j]
        estimate = variance = 0.0
        for i in range(feature_count):
            estimate += solution[i] * self.moments[model_index, i]
            covariance_term = self.penalty * solution[i] if self.is_discounted else features[i]
            for j in range(feature_count if self.is_discounted else 0):
                covariance_term += self.squared_weight_grams[model_index, i, j] * solution[j]
            variance += solution[i] * covariance_term
        return estimate, sqrt(max(variance, 0.0))

    def update_inverse(self, model_index: int) -> None:
        """Recompute one model's V⁻¹."""
        for i in range(self.feature_count):
            for j in range(self.feature_count):
                diagonal_term = self.penalty if i == j else 0.0
                self.inverses[model_index, i, j] = self.grams[model_index, i, j] + diagonal_term
        invert_matrix(self.inverses[model_index], self.feature_count)
        self.is_stale[model_index] = False
