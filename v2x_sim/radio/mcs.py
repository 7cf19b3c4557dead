"""NR modulation and coding schemes (MCS), and a model of the block error rate (BLER)."""

import math
from typing import NamedTuple

from v2x_sim.array_types import FloatArray


class Mcs(NamedTuple):
    """One row of the MCS table, with its decoding threshold."""

    bits_per_symbol: int
    rate_x1024: int
    threshold_db: float
    """The SNR at which the BLER is 0.5: where the bit-interleaved capacity of Gray-mapped
    QAM equals the efficiency, plus 0.8 dB. This is a fit, and not part of the standard."""

    @property
    def efficiency(self) -> float:
        """Information bits per resource element."""
        return self.bits_per_symbol * self.rate_x1024 / 1024


# TS 38.214 Table 5.1.3.1-1. The efficiency decreases from MCS 16 to 17.
MCS = (
    Mcs(2, 120, -6.73),
    Mcs(2, 157, -5.45),
    Mcs(2, 193, -4.44),
    Mcs(2, 251, -3.11),
    Mcs(2, 308, -2.02),
    Mcs(2, 379, -0.86),
    Mcs(2, 449, 0.15),
    Mcs(2, 526, 1.17),
    Mcs(2, 602, 2.12),
    Mcs(2, 679, 3.06),
    Mcs(4, 340, 3.14),
    Mcs(4, 378, 3.84),
    Mcs(4, 434, 4.81),
    Mcs(4, 490, 5.73),
    Mcs(4, 553, 6.73),
    Mcs(4, 616, 7.71),
    Mcs(4, 658, 8.37),
    Mcs(6, 438, 8.75),
    Mcs(6, 466, 9.32),
    Mcs(6, 517, 10.34),
    Mcs(6, 567, 11.31),
    Mcs(6, 616, 12.24),
    Mcs(6, 666, 13.20),
    Mcs(6, 719, 14.22),
    Mcs(6, 772, 15.27),
    Mcs(6, 822, 16.28),
    Mcs(6, 873, 17.37),
    Mcs(6, 910, 18.24),
    Mcs(6, 948, 19.26),
)


def compute_block_success(snr_db: FloatArray, mcs: Mcs, block_bits: int) -> FloatArray:
    """Return 1 − BLER of one code block in white noise: Φ((SNR − threshold) / (9 dB / √bits)).

    The slope is fitted to Sionna's LDPC tables for 100 to 2,000 bits, and is constant for longer
    blocks. The receiver is ideal, and the fit has no data for a BLER below about 10⁻³.

    Args:
        snr_db: The instantaneous SNR.
        mcs: Sets the threshold.
        block_bits: The code block size, at least 100.
    """
    from scipy.special import ndtr

    if block_bits < 100:
        raise ValueError(f"block_bits ({block_bits}) is outside the BLER model; use 100 or more")
    std_db = 9 / math.sqrt(min(block_bits, 2000))
    return ndtr((snr_db - mcs.threshold_db) / std_db)
