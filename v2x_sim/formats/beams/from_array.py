"""Builds a `BeamTable` from arrays in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.samples import BeamTable, RawSamples, make_beam_table
from v2x_sim.formats.tables.table import CategoricalColumn


def beams_from_array(
    values: ArrayLike,
    passes: ArrayLike | None = None,
    times_s: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> BeamTable:
    """Copy and validate per-beam measurements.

    Args:
        values: Shape (sample, beam), with NaN or a mask for missing values.
        passes: Shape (sample,): each sample's pass name. The default is a single pass.
        times_s: Shape (sample,), strictly increasing within each pass.
        names: The beams' names. The default is "1", "2", and so on.
    """
    if hasattr(values, "columns"):  # its time or step column would become a beam
        raise InputError("values is a data frame; give frame[beam_columns].to_numpy()")
    matrix = _convert_to_floats("values", values)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"values has shape {matrix.shape}; give an array of shape (sample, beam)")
    pass_names = None if passes is None else list(map(str, np.ravel(passes)))
    times = None if times_s is None else _convert_to_floats("times_s", times_s).ravel()
    sample_count, beam_count = matrix.shape
    for parameter, items, expected_count in (
        ("passes", pass_names, sample_count),
        ("times_s", times, sample_count),
        ("names", names, beam_count),
    ):
        if items is not None and len(items) != expected_count:
            raise InputError(
                f"{parameter} has {len(items)} items; give {expected_count}, to match the values"
            )
    if times is not None and np.isnan(times).any():
        raise InputError(f"times_s[{np.isnan(times).argmax()}] is NaN; give every sample a time")
    samples = RawSamples(
        source="the array",
        names=tuple(map(str, range(1, beam_count + 1) if names is None else names)),
        values=matrix,
        locate=_locate_element,
        passes=CategoricalColumn.from_texts(pass_names) if pass_names else None,
        times_s=times,
    )
    return make_beam_table(samples)


def _locate_element(sample_index: int, beam_index: int | None) -> str:
    if beam_index is None:
        return f"values[{sample_index}]"
    return f"values[{sample_index}, {beam_index}]"


def _convert_to_floats(parameter: str, values: ArrayLike) -> FloatArray:
    try:
        array = np.ma.filled(np.ma.asarray(values).astype(np.float64, casting="same_kind"), np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{parameter} must be real numbers, in rows of equal length") from None
    if np.isinf(array).any():
        index = np.argwhere(np.isinf(array))[0].tolist()
        raise InputError(
            f"{parameter}{index} is infinite; give a number, or NaN if it was not measured"
        )
    return np.array(array)
