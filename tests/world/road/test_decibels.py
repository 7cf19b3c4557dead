"""Tests of the conversion of SNRs to dB."""

import numpy as np

from v2x_sim.world.road.channel.coherent_sum import FLOOR_DB, FLOOR_SNR
from v2x_sim.world.road.channel.decibels import convert_to_db


def test_conversion_is_within_a_millionth_of_a_db():
    expected_db = np.random.default_rng(0).uniform(FLOOR_DB, 200, 10_000)
    levels_db = np.empty_like(expected_db)
    convert_to_db(levels_db, (10 ** (expected_db / 10)).astype(np.float32))
    np.testing.assert_allclose(levels_db, expected_db, rtol=0, atol=1e-6)


def test_no_signal_has_exactly_the_floor_level():
    levels_db = np.empty(3)
    convert_to_db(levels_db, np.array([0, FLOOR_SNR / 2, FLOOR_SNR], np.float32))
    assert levels_db.tolist() == [FLOOR_DB] * 3
