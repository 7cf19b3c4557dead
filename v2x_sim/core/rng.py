"""Counter-based random numbers: each is a pure function of a key and a counter.

Results therefore do not depend on the order of sampling, or on other users of the generator.
"""

import functools
from enum import IntEnum, unique
from typing import Any

import numpy as np

from v2x_sim.core.fast_math import sample_normal_pair

Key = Any
"""A 64-bit unsigned NumPy integer, or an array of them."""

# Interpreted, creating these in each call would take most of the time of `fold_in`.
_ONE, _SHIFT_1, _SHIFT_2, _SHIFT_3 = map(np.uint64, (1, 30, 27, 31))
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIER_1, _MULTIPLIER_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@unique
class Stream(IntEnum):
    """The purposes of the NumPy generators that are seeded with [seed, run, stream, ...].

    NumPy ignores trailing zeros in a seed, so a further index does not separate two purposes.
    """

    USER_SCENARIO = 100
    TRAFFIC = 101
    RANDOM_FIELD = 102
    BLOCKAGE = 103
    BATCH_POLICY = 104
    CONTROLLED_VEHICLES = 105


def fold_in(key: Key, counter: Any) -> Key:
    """Derive a new key: output number `counter` of the SplitMix64 stream with seed `key`."""
    z = key + (np.uint64(counter) + _ONE) * _INCREMENT
    z = (z ^ (z >> _SHIFT_1)) * _MULTIPLIER_1
    z = (z ^ (z >> _SHIFT_2)) * _MULTIPLIER_2
    return z ^ (z >> _SHIFT_3)


def derive_key(seed: Any, *counters: Any) -> Key:
    """Apply `fold_in` to `seed` with each counter, outside compiled code. Arrays broadcast."""
    with np.errstate(over="ignore"):  # the arithmetic is modulo 2⁶⁴
        return functools.reduce(fold_in, counters, np.uint64(seed))


def sample_uniform_array(keys: Key, counter: Any) -> Any:
    """Apply `sample_uniform` outside compiled code. `keys` and `counter` broadcast."""
    with np.errstate(over="ignore"):
        return sample_uniform(keys, counter)


def sample_uniform(key: Key, counter: Any) -> float:
    """Return the uniform sample in [0, 1) for `key` and the integer `counter`."""
    return np.int64(fold_in(key, counter) >> np.uint64(11)) * 2.0**-53


def sample_normal(key: Key, counter: Any) -> float:
    """Return the standard normal sample for `key` and the integer `counter`."""
    subkey = fold_in(key, counter)
    return sample_normal_pair(sample_uniform(subkey, 0), sample_uniform(subkey, 1))[0]
