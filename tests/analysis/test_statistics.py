import math

import numpy as np
import pytest
from scipy import stats

from v2x_sim.analysis.statistics import (
    compare,
    difference,
    estimate_means,
    iter_batches,
    mean,
    proportion,
    quantile,
)
from v2x_sim.metrics.intervals import TAIL_PROBABILITY

TRIAL_COUNT = 2000
COVERAGE_TOLERANCE = 3 * math.sqrt(0.95 * 0.05 / TRIAL_COUNT)
"""Three standard errors of a measured coverage."""


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def measure_coverage(estimates, true_value):
    return np.mean([estimate.low <= true_value <= estimate.high for estimate in estimates])


@pytest.mark.parametrize("sample_size", [2, 5, 100])
def test_mean_interval_has_nominal_coverage(rng, sample_size):
    samples = rng.normal(3, 2, (TRIAL_COUNT, sample_size))
    assert measure_coverage(estimate_means(samples), 3) == pytest.approx(
        0.95, abs=COVERAGE_TOLERANCE
    )


def test_weighted_mean_interval_has_nominal_coverage(rng):
    lengths = rng.integers(100, 2000, 29)
    estimates = [mean(sample, lengths) for sample in rng.normal(3, 2, (TRIAL_COUNT, 29))]
    assert measure_coverage(estimates, 3) == pytest.approx(0.95, abs=COVERAGE_TOLERANCE)
    assert mean([1, 4], [2, 1]).value == 2


def test_weighted_mean_interval_matches_hand_calculation():
    # Weights ½, ¼, ¼ and mean 2. Kish's effective size is 8/3, so 5/3 degrees of freedom.
    variance = (2 / 2) ** 2 / (1 / 2) + (1 / 4) ** 2 / (3 / 4) + (3 / 4) ** 2 / (3 / 4)
    t_low, t_high = stats.t.interval(0.95, 5 / 3)
    value, low, high = mean([0, 3, 5], [2, 1, 1])
    assert (value, high) == pytest.approx((2, 2 + t_high * math.sqrt(variance)))
    terms, margin = np.array([-1, 1 / 4, 3 / 4]), (low - 2) / math.sqrt(variance)
    skewness = 1.25 * np.sum(terms**3) / np.sum(terms**2) ** 1.5
    assert margin < t_low
    assert margin**2 == pytest.approx(t_low**2 + stats.norm.ppf(0.975) ** 2 * skewness * margin)


def test_batched_means_equal_the_means_without_missing_values(rng):
    samples, weights = rng.exponential(size=(5, 20)), rng.integers(1, 9, (5, 20))
    for sample, missing_count in zip(samples, [0, 7, 18, 19, 20], strict=True):
        sample[:missing_count] = np.nan
    maxima = np.array([1.2, 9, 9, 9, 9])
    estimates = estimate_means(samples, weights, bounds=(0, maxima))
    for index, is_valid in enumerate(~np.isnan(samples)):
        expected = mean(
            samples[index, is_valid], weights[index, is_valid], bounds=(0, maxima[index])
        )
        assert estimates[index] == pytest.approx(expected, nan_ok=True)
    assert np.isnan(estimates).sum(axis=1).tolist() == [0, 0, 0, 2, 3]


def test_batches_keep_the_order_and_separate_sample_sizes():
    samples = enumerate(np.zeros(size) for size in [3, 3, 5, 10**5, 10**5, 3])
    assert [(keys, batch.shape) for keys, batch in iter_batches(samples)] == [
        ((0, 1), (2, 3)),
        ((2,), (1, 5)),
        ((3,), (1, 10**5)),
        ((4,), (1, 10**5)),
        ((5,), (1, 3)),
    ]


def draw_lock_on_regret(rng, shape):
    """Regret that is about 3, except in the 3 % of runs that lock on to the wrong arm."""
    regret = np.where(
        rng.random(shape) < 0.03, rng.uniform(0, 600, shape), rng.exponential(3, shape)
    )
    return regret, 0.03 * 300 + 0.97 * 3


def test_mean_interval_covers_skewed_regret_where_students_t_does_not(rng):
    samples, expected = draw_lock_on_regret(rng, (TRIAL_COUNT, 150))
    t_low, t_high = stats.ttest_1samp(samples, 0, axis=1).confidence_interval()
    assert np.mean((t_low <= expected) & (expected <= t_high)) < 0.9
    assert 0.93 <= measure_coverage(estimate_means(samples), expected) <= 0.98


def test_mean_interval_extends_only_toward_the_long_tail(rng):
    values = rng.exponential(size=30)
    t_low, t_high = stats.ttest_1samp(values, 0).confidence_interval()
    value, low, high = mean(values)
    assert low == pytest.approx(t_low)
    assert high > t_high
    assert mean(-values) == pytest.approx((-value, -high, -low))


def test_intervals_are_clipped_to_bounds():
    assert mean([0.7, 0.9], bounds=(0, 1)) == pytest.approx((0.8, 0, 1))
    assert difference([0.7, 0.9], [0.6, 0.2], bounds=(0, 1)) == pytest.approx((0.4, -1, 1))


@pytest.mark.parametrize("run_count", [15, 40, 100])
@pytest.mark.parametrize("sign", [1, -1])
def test_compare_rarely_names_a_winner_whose_outliers_are_unobserved(rng, run_count, sign):
    risky, _ = draw_lock_on_regret(rng, (400, run_count))  # its mean is 11.9
    pairs = [{"risky": sign * row, "safe": sign * rng.normal(9, 1, run_count)} for row in risky]
    options = {"lower_is_better": sign > 0, "bounds": tuple(sorted((0, sign * 600)))}
    unguarded, guarded = (
        np.mean(
            [compare(pair, has_rare_outliers=flag, **options).winner == "risky" for pair in pairs]
        )
        for flag in (False, True)
    )
    assert guarded <= TAIL_PROBABILITY < unguarded


def test_compare_applies_the_rule_of_three_only_to_an_undersampled_leader(rng):
    options = {"bounds": (0, 600), "has_rare_outliers": True}
    constant = compare({"a": np.full(100, 6.0), "b": np.full(100, 106.0)}, **options)
    assert (constant.is_undersampled, constant.winner) == (True, "a")
    assert constant.gaps["b"].low == pytest.approx(100 - (1 - 0.05**0.01) * (600 - 6))
    symmetric = compare({"a": rng.normal(6, 1, 100), "b": rng.normal(7, 1, 100)}, **options)
    assert (symmetric.is_undersampled, symmetric.winner) == (False, "a")


@pytest.mark.parametrize("probability", [0.05, 0.5, 0.95])
def test_quantile_interval_has_nominal_coverage(rng, probability):
    estimates = [
        quantile(sample, probability) for sample in rng.exponential(size=(TRIAL_COUNT, 1000))
    ]
    assert (
        0.95 - COVERAGE_TOLERANCE < measure_coverage(estimates, -math.log(1 - probability)) < 0.975
    )


def test_intervals_match_scipy(rng):
    first, gaps = rng.exponential(size=200), rng.normal(size=100)
    second = first + 1 + np.concatenate([gaps, -gaps])  # differences with no skewness
    paired = stats.ttest_rel(first, second)
    assert difference(first, second)[1:] == pytest.approx(paired.confidence_interval())
    joint = paired.confidence_interval(1 - 0.05 / 6)
    assert difference(first, second, comparisons=6)[1:] == pytest.approx(joint)
    assert quantile(first, 0.9)[1:] == tuple(
        stats.quantile_test(first, p=0.9).confidence_interval()
    )
    for success_count in 0, 7, 50:
        exact = stats.binomtest(success_count, 50).proportion_ci()
        assert proportion(np.arange(50) < success_count) == pytest.approx(
            (success_count / 50, *exact)
        )


def test_too_few_values_give_no_interval():
    assert mean([2, math.nan]) == pytest.approx((2, math.nan, math.nan), nan_ok=True)
    assert math.isnan(mean([]).value)
    assert quantile(range(20), 0.95).high == math.inf
    assert compare({"a": [1], "b": [100]}).winner is None


def test_paired_comparison_cancels_common_noise(rng):
    common_noise = rng.normal(0, 100, 50)
    candidates = {
        "a": common_noise + rng.normal(0, 1, 50),
        "b": common_noise + rng.normal(2, 1, 50),
    }
    assert compare(candidates).winner == "a"
    assert compare(candidates, lower_is_better=False).winner == "b"


def test_compare_false_positive_rate_is_bounded(rng):
    comparisons = [compare(dict(enumerate(samples))) for samples in rng.normal(size=(400, 8, 20))]
    assert np.mean([len(comparison.tied_candidates) < 7 for comparison in comparisons]) <= 0.05


def test_identical_or_rounded_samples_give_no_winner(rng):
    values = rng.exponential(size=1000)
    assert compare({"a": values, "b": values, "c": values + 1}).tied_candidates == ["b"]
    assert compare({"a": values, "b": values * (1 + 1e-15)}).winner is None


def test_constant_differences_need_a_significant_sign_test():
    assert math.isnan(difference([1] * 5, [0] * 5).low)
    assert difference([1] * 6, [0] * 6).low == 1
