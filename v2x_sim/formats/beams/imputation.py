"""Imputes values that were not measured."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.errors import InputError

Locate = Callable[[int, int | None], str]
"""Formats the file location of a sample index, or of a sample index and a beam index."""


def fill_gaps(
    values: FloatArray,
    clock: FloatArray,
    pass_starts: IntArray,
    gaps: str | None,
    locate: Locate,
    axis_description: str = "within their pass",
) -> str:
    """Replace every NaN in `values`, in place, and return a note on the method.

    Args:
        values: Shape (sample, beam), with at least one NaN.
        clock: Shape (sample,): the interpolation axis, increasing within each pass.
        pass_starts: Shape (pass + 1,): each pass's first sample index, then the sample count.
        gaps: "interpolate", "lowest" (the minimum of `values`) or "refuse" (raise InputError).
            None interpolates isolated gaps and sets the others to the minimum, and raises
            InputError if over half the values are missing.
        locate: Formats a value's location for messages.
        axis_description: Follows the word "interpolated" in the note.
    """
    is_missing = np.isnan(values)
    first_location = locate(*divmod(int(is_missing.argmax()), values.shape[1]))
    amount = f"{is_missing.sum():,} of {is_missing.size:,} values"
    if is_missing.all():
        raise InputError(f"{first_location}: every value is missing; check the beam columns")
    if gaps == "refuse" or (gaps is None and is_missing.mean() > 0.5):
        raise InputError(
            f"{first_location}: not measured, like {amount}; fill them in, or set "
            'gaps = "interpolate" or gaps = "lowest"'
        )
    min_value = np.nanmin(values)
    if gaps != "lowest":
        interpolate_gaps(values, clock, pass_starts)
    if gaps is None:  # receivers omit beams that they cannot detect, so longer gaps are weak beams
        values[is_missing & ~_has_measured_neighbours(is_missing, pass_starts)] = np.nan
    is_unfilled = np.isnan(values)
    values[is_unfilled] = min_value
    unfilled_count = is_unfilled.sum()
    counts_by_method = {
        f"interpolated {axis_description}, in the file's unit": is_missing.sum() - unfilled_count,
        f"set to the lowest value in the file, {min_value:g}": unfilled_count,
    }
    methods = [f"{count:,} were {method}" for method, count in counts_by_method.items() if count]
    return f"{amount} were not measured, the first at {first_location}: {' and '.join(methods)}."


def _has_measured_neighbours(is_missing: BoolArray, pass_starts: IntArray) -> BoolArray:
    """Return whether the beam was measured in both adjacent samples of the same pass."""
    has_neighbours = ~np.roll(is_missing, 1, axis=0) & ~np.roll(is_missing, -1, axis=0)
    has_neighbours[pass_starts[:-1]] = has_neighbours[pass_starts[1:] - 1] = False
    return has_neighbours


def interpolate_gaps(values: FloatArray, clock: FloatArray, pass_starts: IntArray) -> None:
    """Interpolate NaNs linearly within each pass, in place, with the arguments of `fill_gaps`.

    The ends of a pass take the nearest value. A column with no value in a pass stays NaN.
    """
    for start, stop in pairwise(pass_starts):
        pass_values, times = values[start:stop], clock[start:stop]
        is_missing = np.isnan(pass_values)
        for column in np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0)):
            is_gap = is_missing[:, column]
            pass_values[is_gap, column] = np.interp(
                times[is_gap], times[~is_gap], pass_values[~is_gap, column]
            )
