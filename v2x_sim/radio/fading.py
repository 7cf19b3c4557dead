"""Rician fading with unit mean power. K is the specular over the diffuse power (TR 38.901 7.5)."""

from collections.abc import Callable

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.radio import db_to_linear

# Integration limits. Rayleigh fading exceeds them with a probability of 10⁻⁷.
_MAX_FADE_DB = 70.0
_MAX_GAIN_DB = 15.0


def compute_rician_density(power: FloatArray, k_factor_db: float) -> FloatArray:
    """Return the density of the power gain x: (K + 1) exp(−K − (K + 1) x) I₀(2 √(K (K + 1) x))."""
    from scipy.special import i0e

    k = 10 ** (k_factor_db / 10)
    scaled_power = (k + 1) * power
    exponential = np.exp(-((np.sqrt(scaled_power) - np.sqrt(k)) ** 2))
    density: FloatArray = (k + 1) * exponential * i0e(2 * np.sqrt(k * scaled_power))
    return density


def average_over_fading(
    function: Callable[[FloatArray], FloatArray], snr_db: FloatArray, k_factor_db: float
) -> FloatArray:
    """Return the expectation of `function` over Rician fading, at each mean SNR.

    Args:
        function: Maps instantaneous SNRs in dB to values, element by element.
        snr_db: Evenly spaced mean SNRs. Their spacing is the integration step, so keep it small.
        k_factor_db: The Rician K-factor.
    """
    step_db = (snr_db[-1] - snr_db[0]) / (len(snr_db) - 1)
    fade_step_count = round(_MAX_FADE_DB / step_db)
    gain_step_count = round(_MAX_GAIN_DB / step_db)
    power = db_to_linear(np.arange(-fade_step_count, gain_step_count + 1) * step_db)
    weights = power * compute_rician_density(power, k_factor_db)  # the density per dB
    steps = np.arange(-fade_step_count, len(snr_db) + gain_step_count)
    return np.correlate(function(snr_db[0] + steps * step_db), weights / weights.sum(), "valid")
