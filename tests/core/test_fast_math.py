"""The vectorisable approximations of elementary functions, against NumPy."""

import math

import numpy as np

from v2x_sim.core.fast_math import bound_ln_below, inverse_sqrt, ln, ln_gamma, sin_2pi


def test_ln_matches_numpy_over_the_float_range():
    values = np.exp(np.random.default_rng(9).uniform(-700, 700, 500))
    np.testing.assert_allclose([ln(value) for value in values], np.log(values), rtol=5e-16)


def test_inverse_sqrt_is_exact_within_and_beyond_its_table():
    values = [1e-150, 1e100, *np.arange(0.5, 1030, 0.5)]
    assert [inverse_sqrt(value) for value in values] == [1 / math.sqrt(value) for value in values]


def test_sin_2pi_matches_numpy():
    turns = np.linspace(0, 1.25, 501)
    np.testing.assert_allclose([*map(sin_2pi, turns)], np.sin(2 * np.pi * turns), atol=1e-11)


def test_ln_gamma_matches_the_standard_library():
    values = np.geomspace(1, 1e9, 300)
    expected = [math.lgamma(value) for value in values]
    np.testing.assert_allclose([ln_gamma(value) for value in values], expected, 1e-13, 1e-13)


def test_lower_bound_of_ln_is_within_its_stated_distance():
    gaps = [math.log(x) - bound_ln_below(x) for x in np.geomspace(2.0**-53, 1, 2000)]
    assert 0 <= min(gaps) <= max(gaps) < 0.06
