"""Elementary functions as polynomials, which vectorise where C library calls do not."""

from math import floor, pi, sqrt

import numpy as np

_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_LN_2 = 0.6931471805599453
_LN_SQRT_2_PI = 0.9189385332046728
_MAX_TABULATED_INTEGER = 1024
_INVERSE_SQRTS = 1 / np.sqrt(np.arange(1, _MAX_TABULATED_INTEGER + 1))


def ln(x: float) -> float:
    """Return the natural logarithm of a positive, normal float, with an error of at most 2 ULP."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # between √½ and √2
    s = (mantissa - 1) / (mantissa + 1)  # ln(mantissa) = 2 artanh(s)
    z = s * s
    high_order_terms = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * high_order_terms)))
    logarithm: float = exponent * _LN_2 + 2 * (s + s * z * series)
    return logarithm


def bound_ln_below(x: float) -> float:
    """Return a lower bound on ln(x) that is within 0.06 of it, for a positive, normal float."""
    # The high bits are a fixed-point number that interpolates log₂ between powers of 2.
    high_bits = np.int32(np.float64(x).view(np.int64) >> 32)
    return (float(high_bits) / 1048576 - 1023) * _LN_2


def ln_gamma(x: float) -> float:
    """Return ln Γ(x) for x ≥ 1, by Stirling's series. The error is below 1e-13 max(1, result)."""
    product = 1.0
    while x < 10:
        product, x = product * x, x + 1
    inverse = 1 / x
    z = inverse * inverse
    series = 1 / 12 - z * (1 / 360 - z * (1 / 1260 - z * (1 / 1680 - z * (1 / 1188))))
    logarithm = (x - 0.5) * ln(x) - x + _LN_SQRT_2_PI + inverse * series
    return logarithm if product == 1 else logarithm - ln(product)


def inverse_sqrt(x: float) -> float:
    """Return exactly 1 / √x. Small integers come from a table, which is faster in scalar code."""
    if 1 <= x <= _MAX_TABULATED_INTEGER and int(x) == x:
        return float(_INVERSE_SQRTS[np.uint64(int(x) - 1)])
    return 1 / sqrt(x)


def round_to_nearest(x: float) -> int:
    """Return the nearest integer, with halves rounded up."""
    return int(floor(x + 0.5))  # noqa: RUF046  (on a GPU, floor gives a float)


def sin_2pi(turns: float) -> float:
    """Return sin(2π `turns`), with an absolute error of at most 1e-11."""
    phase = turns - floor(turns + 0.25)  # between −¼ and ¾
    x = 2 * pi * min(phase, 0.5 - phase)
    z = x * x
    high_order_terms = 1 / 362880 - z * (
        1 / 39916800 - z * (1 / 6227020800 - z * (1 / 1307674368000))
    )
    return x * (1 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * high_order_terms))))


def sample_normal_pair(u: float, v: float) -> tuple[float, float]:
    """Transform two uniform samples in [0, 1) to two standard normal ones (Box-Muller)."""
    radius = sqrt(-2 * ln(1 - u))
    return radius * sin_2pi(v), radius * sin_2pi(v + 0.25)
