"""Converts measured values to dB, after checking them against their declared unit."""

import re
from collections.abc import Sequence

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.imputation import Locate

MIN_LEVEL_DB = -1000
MAX_LEVEL_DB = 200
MIN_RANGE_CHECK_VALUES = 10
"""With fewer values than this, a range of 0 to 1 dB is not evidence of linear power."""
_DB_HEADER = re.compile(r"(?<![a-z])db[a-z]?(?![a-z])", re.IGNORECASE)
_LINEAR_HEADER = re.compile(r"(?<![a-z])(mw|watts?|lin|linear)(?![a-z])|[(\[]w[)\]]", re.IGNORECASE)


def convert_levels(
    values: FloatArray, measured: BoolArray, unit: str, names: Sequence[str], locate: Locate
) -> FloatArray:
    """Convert linear power to dB, and raise InputError if the file contradicts `unit`.

    Args:
        values: Finite values in the file's unit, with shape (row, beam).
        measured: False where a gap was filled, with the same shape.
        unit: `"db"`, `"linear"` (power) or `"probability"`.
        names: The beams' headers, which may state a unit.
        locate: Formats the file location of a row and a beam.

    Returns:
        Levels in dB, or the unchanged probabilities.
    """
    if unit == "db":
        is_invalid = (values < MIN_LEVEL_DB) | (values > MAX_LEVEL_DB)
        problem = 'is not a level in dB; try unit = "linear", or set missing_value'
    elif unit == "linear":
        is_invalid = values <= 0
        problem = 'is not a linear power; try unit = "db", or set missing_value'
    else:
        is_invalid = (values < 0) | (values > 1)
        problem = "is not a probability; check unit"
    if is_invalid.any():
        is_cause = is_invalid & measured  # a filled gap only inherits the invalid value
        row, beam = np.argwhere(is_cause if is_cause.any() else is_invalid)[0]
        raise InputError(f"{locate(row, beam)}: {values[row, beam]:g} {problem}")

    other_header, likely_unit = (_LINEAR_HEADER, "linear") if unit == "db" else (_DB_HEADER, "db")
    if all(map(other_header.search, names)):
        raise InputError(
            f'{locate(0, 0)}: the header contradicts unit = "{unit}"; '
            f'set unit = "{likely_unit}", or correct the headers'
        )
    if unit == "db" and values.min() >= 0 and np.count_nonzero(values) >= MIN_RANGE_CHECK_VALUES:
        # Zeros are excluded: a log of SNRs in dB may hold 0 for every undetected beam.
        fraction = np.count_nonzero((values > 0) & (values <= 1)) / np.count_nonzero(values)
        if fraction >= 0.9:
            amount = "all" if fraction == 1 else f"{np.floor(100 * fraction):.0f} % of the"
            raise InputError(
                f'{locate(0, None)}: unit = "db", but {amount} levels lie from 0 to 1 '
                f"({values.min():g} to {values.max():g}), so the values are linear; "
                'set unit = "linear"'
            )
    return 10 * np.log10(values) if unit == "linear" else values
