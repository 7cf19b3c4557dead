"""Converts the SNRs of all beams to dB.

They are sums in single precision, so the logarithm is too. A vector holds twice as many such
numbers, and AVX2 has their integer operations, which it lacks for those of `fast_math.ln`.
"""

import math

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.compiler.jit import non_allocating_kernel
from v2x_sim.world.road.channel.beam_gain import Float32Array
from v2x_sim.world.road.channel.coherent_sum import FLOOR_DB, FLOOR_SNR

_SQRT_HALF_BITS = 0x3F3504F3
_MANTISSA_BIT_COUNT = 23


@non_allocating_kernel
def convert_to_db(levels_db: FloatArray, ratios: Float32Array) -> None:
    """Write a flat array of power ratios to `levels_db`, within 1e-6 dB and at least FLOOR_DB."""
    for index in range(len(ratios)):
        level_db = _compute_ln(ratios[index]) * (10 / math.log(10))
        levels_db[index] = level_db if ratios[index] > FLOOR_SNR else FLOOR_DB


def _compute_ln(x: np.float32) -> float:
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BIT_COUNT)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BIT_COUNT)).view(np.float32)  # √½ to √2
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))  # ln(mantissa) = 2 artanh(s)
    z = s * s
    series = np.float32(2 / 3) + z * (np.float32(2 / 5) + z * np.float32(2 / 7))
    return float(np.float64(exponent) * math.log(2) + np.float64(s * (np.float32(2) + z * series)))
