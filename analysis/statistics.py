"""Estimates with 95 % confidence intervals. Each input value must be an independent replication.

Only scipy.special is used, because importing scipy.stats takes longer than writing a report.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from v2x_sim.array_types import FloatArray
from v2x_sim.metrics.intervals import (
    CONFIDENCE,
    TAIL_PROBABILITY,
    UNBOUNDED,
    Bounds,
    compute_clopper_pearson_interval,
    compute_interval,
    compute_mean_skewness,
)

Key = TypeVar("Key")

WINNER, UNRESOLVED, BEHIND = "winner", "unresolved", "behind"

_ROUNDING_TOLERANCE = 1e-11
"""Values within this relative tolerance differ only by floating-point summation order."""
_MAX_BATCH_VALUES = 1 << 14
"""Temporary arrays of this size stay in the CPU's cache."""


class Estimate(NamedTuple):
    """A point estimate with its confidence limits, which are NaN if the variance is unknown."""

    value: float
    low: float = math.nan
    high: float = math.nan


def mean(
    values: ArrayLike,
    weights: ArrayLike | None = None,
    comparisons: int = 1,
    *,
    bounds: Bounds = UNBOUNDED,
) -> Estimate:
    """Estimate a mean, with the skewness-adjusted t interval of `compute_interval`.

    Args:
        values: Shape (replication,). NaN values are left out.
        weights: Such as the lengths of passes, with the same shape. The standard error is then the
            sandwich estimate (HC2), and the degrees of freedom come from Kish's effective size.
            Equal weights give the unweighted interval.
        comparisons: The number of intervals that must hold jointly (Bonferroni).
        bounds: The minimum and maximum of the mean, to which the interval is clipped.
    """
    (estimate,) = estimate_means(_make_batch(values), weights, comparisons, bounds=bounds)
    return estimate


def estimate_means(
    samples: FloatArray,
    weights: ArrayLike | None = None,
    comparisons: int = 1,
    *,
    bounds: tuple[ArrayLike, ArrayLike] = UNBOUNDED,
) -> list[Estimate]:
    """Apply `mean` to each row of `samples`, which has shape (sample, replication).

    `weights` broadcast to that shape, and each of `bounds` to (sample,).
    """
    samples, weights = _mask_missing(samples, weights)
    means = _compute_averages(samples, weights)
    has_variance = np.count_nonzero(weights, axis=1) > 1
    weights /= np.where(has_variance, weights.sum(axis=1), np.nan)[:, None]
    terms = weights * (samples - means[:, None])
    squares = np.square(terms)
    standard_errors = np.sqrt((squares / (1 - weights)).sum(axis=1))
    skewness = compute_mean_skewness(squares.sum(axis=1), (squares * terms).sum(axis=1))
    effective_sizes = 1 / np.where(has_variance, (weights**2).sum(axis=1), np.nan)
    lows, highs = compute_interval(
        means,
        standard_errors,
        skewness,
        effective_sizes - 1,
        bounds,
        _get_tail_probability(comparisons),
    )
    return [
        Estimate(value, low, high) if has_interval else Estimate(value)
        for value, low, high, has_interval in zip(
            means.tolist(), lows.tolist(), highs.tolist(), has_variance, strict=True
        )
    ]


def iter_batches(
    samples: Iterable[tuple[Key, ArrayLike]],
) -> Iterator[tuple[tuple[Key, ...], FloatArray]]:
    """Stack consecutive samples of equal size, and yield their keys and (sample, replication)."""
    for size, items in groupby(samples, lambda item: np.size(item[1])):
        while batch := list(islice(items, _MAX_BATCH_VALUES // (size + 1) + 1)):
            keys, rows = zip(*batch, strict=True)
            yield keys, np.array(rows, float)


def _make_batch(values: ArrayLike) -> FloatArray:
    return np.array(values, float, ndmin=2)


def _mask_missing(samples: FloatArray, weights: ArrayLike | None) -> tuple[FloatArray, FloatArray]:
    """Return copies of both, with 0 where a value is NaN or its weight is not positive."""
    weights = np.asarray(1 if weights is None else weights, float)
    is_valid = ~np.isnan(samples) & (weights > 0)
    return np.where(is_valid, samples, 0), np.where(is_valid, weights, 0)


def _compute_averages(samples: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each row's weighted mean, for the output of `_mask_missing`. It is NaN if empty."""
    counts = np.count_nonzero(weights, axis=1)
    totals = np.where(counts, weights.sum(axis=1), np.nan)
    means: FloatArray = (samples * weights).sum(axis=1) / totals
    means[counts == 1] = samples[counts == 1].sum(axis=1)  # a single value is not rounded
    return means


def difference(
    first: ArrayLike,
    second: ArrayLike,
    weights: ArrayLike | None = None,
    comparisons: int = 1,
    *,
    bounds: Bounds = UNBOUNDED,
) -> Estimate:
    """Estimate the mean of `first` − `second`, paired by index.

    `bounds` are those of each operand's mean. The other arguments are as for `mean`.
    """
    (estimate,) = _estimate_differences(
        _make_batch(first), np.asarray(second, float), weights, comparisons, bounds
    )
    return estimate


def _estimate_differences(
    samples: FloatArray,
    reference: FloatArray,
    weights: ArrayLike | None,
    comparisons: int,
    bounds: Bounds,
) -> list[Estimate]:
    """Apply `difference` to each row of `samples` and `reference`."""
    is_equal = np.isclose(samples, reference, rtol=_ROUNDING_TOLERANCE, atol=0)
    gaps = np.where(is_equal, 0, samples - reference)
    max_gap = bounds[1] - bounds[0]
    estimates = estimate_means(gaps, weights, comparisons, bounds=(-max_gap, max_gap))
    # A few differences can be equal by chance. An interval requires a significant sign test.
    is_valid = ~np.isnan(gaps)
    for index in np.flatnonzero(0.5 ** is_valid.sum(axis=1) > _get_tail_probability(comparisons)):
        if np.allclose(gaps[index, is_valid[index]], estimates[index].value, atol=0):
            estimates[index] = Estimate(estimates[index].value)
    return estimates


def proportion(happened: ArrayLike, comparisons: int = 1) -> Estimate:
    """Estimate the fraction of true values, with the exact Clopper-Pearson interval.

    Args:
        happened: Booleans with shape (replication,).
        comparisons: As for `mean`.
    """
    flags = np.asarray(happened, bool)
    if not flags.size:
        return Estimate(math.nan)
    success_count = int(flags.sum())
    low, high = compute_clopper_pearson_interval(
        success_count, flags.size - success_count, _get_tail_probability(comparisons)
    )
    return Estimate(success_count / flags.size, float(low), float(high))


def quantile(values: ArrayLike, share: float, comparisons: int = 1) -> Estimate:
    """Estimate a quantile, with a distribution-free interval between two order statistics.

    A limit is infinite if the sample is too small to bound that side.

    Args:
        values: Shape (replication,). NaN values are left out.
        share: The quantile's probability, such as 0.5 for the median.
        comparisons: As for `mean`.
    """
    sample = np.asarray(values, float)
    sample = np.sort(sample[~np.isnan(sample)])
    if not (sample_size := len(sample)):
        return Estimate(math.nan)

    def find_rank(probability: float) -> int:
        """Return the largest k with P(Binomial(sample_size, probability) < k) within the tail."""
        return bisect_right(
            range(sample_size),
            _get_tail_probability(comparisons),
            key=lambda rank: float(special.bdtr(rank, sample_size, probability)),
        )

    low_rank, high_rank = find_rank(share), find_rank(1 - share)
    return Estimate(
        float(np.quantile(sample, share)),
        float(sample[low_rank - 1]) if low_rank else -math.inf,
        float(sample[-high_rank]) if high_rank else math.inf,
    )


@dataclass(frozen=True)
class Comparison(Generic[Key]):
    """The paired comparison of several candidates with the one that has the best mean."""

    leader: Key
    """The candidate with the best sample mean, whether or not its lead is significant."""
    gaps: dict[Key, Estimate]
    """How much worse each other candidate is. The confidence intervals hold jointly."""
    is_undersampled: bool = False
    """Whether the gaps' lower limits allow for outliers that the leader's sample may lack."""

    @property
    def tied_candidates(self) -> list[Key]:
        """The candidates that are not significantly different from the leader."""
        return [key for key, gap in self.gaps.items() if not gap.low > 0]

    @property
    def winner(self) -> Key | None:
        """The leader if it is significantly better than every other candidate, or else None."""
        return self.leader if self.gaps and not self.tied_candidates else None

    @property
    def verdicts(self) -> dict[Key, str]:
        """WINNER, UNRESOLVED or BEHIND for each candidate. Empty if there is only one."""
        if not self.gaps:
            return {}
        tied_candidates = self.tied_candidates
        verdicts = {self.leader: UNRESOLVED if tied_candidates else WINNER}
        return (
            verdicts | dict.fromkeys(self.gaps, BEHIND) | dict.fromkeys(tied_candidates, UNRESOLVED)
        )


def compare(
    candidates: Mapping[Key, ArrayLike],
    weights: ArrayLike | None = None,
    *,
    lower_is_better: bool = True,
    families: int = 1,
    bounds: Bounds = UNBOUNDED,
    has_rare_outliers: bool = False,
) -> Comparison[Key]:
    """Compare candidates by paired differences over the same replications.

    The leader is selected from the data, so the Bonferroni correction covers all pairs, and not
    only those that include the leader.

    Args:
        candidates: Each one's values, with shape (replication,).
        weights: As for `mean`.
        lower_is_better: Whether the leader has the lowest mean or the highest.
        families: The number of such comparisons that must hold jointly.
        bounds: The minimum and maximum of a candidate's mean.
        has_rare_outliers: Whether a rare replication can score the worst value in `bounds`, as a
            learner does that locks on to a wrong arm. If the leader's sample is then too small for
            its skewness, a gap is significant only if such replications could not close it.
    """
    sign = 1 if lower_is_better else -1
    mean_costs: dict[Key, float] = {}
    for keys, samples in iter_batches(candidates.items()):
        costs = sign * _compute_averages(*_mask_missing(samples, weights))
        mean_costs.update(zip(keys, costs.tolist(), strict=True))
    leader = min(mean_costs, key=lambda key: (math.isnan(mean_costs[key]), mean_costs[key]))
    leader_costs = sign * np.asarray(candidates[leader], float)
    pair_count = math.comb(len(mean_costs), 2)
    gaps: dict[Key, Estimate] = {}
    for keys, samples in iter_batches(item for item in candidates.items() if item[0] != leader):
        estimates = _estimate_differences(
            sign * samples, leader_costs, weights, pair_count * families, bounds
        )
        gaps.update(zip(keys, estimates, strict=True))
    sample = leader_costs[~np.isnan(leader_costs)]
    if not has_rare_outliers or len(sample) < 2 or _is_large_sample(sample):
        return Comparison(leader, gaps)
    # The rule of three: the upper confidence limit of the probability of an unobserved event.
    outlier_probability = 1 - (1 - CONFIDENCE) ** (1 / len(sample))
    max_bias = outlier_probability * (max(sign * bound for bound in bounds) - mean_costs[leader])
    gaps = {key: gap._replace(low=min(gap.low, gap.value - max_bias)) for key, gap in gaps.items()}
    return Comparison(leader, gaps, is_undersampled=True)


def _is_large_sample(sample: FloatArray) -> bool:
    """Apply Cochran's rule for a nearly normal mean, n > 28 + 25 skewness².

    The constants are those of Sugden, Smith and Jones (2000). A constant sample has no skewness
    estimate, and fails.
    """
    if np.allclose(sample, sample[0], rtol=_ROUNDING_TOLERANCE, atol=0):
        return False
    deviations, sample_size = sample - sample.mean(), len(sample)
    squares = np.square(deviations)
    mean_skewness = compute_mean_skewness(squares.sum(), np.sum(squares * deviations))
    return bool(sample_size > 28 + 25 * sample_size * mean_skewness**2)


def _get_tail_probability(comparisons: int) -> float:
    """Return the Bonferroni-corrected error probability on each side of an interval."""
    return TAIL_PROBABILITY / comparisons
