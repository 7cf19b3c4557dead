"""The clock of a trace: its timestamps, its sample period, and the duration of a slot."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams import BeamTable, deepsense
from v2x_sim.formats.beams.samples import compute_increments
from v2x_sim.formats.options import BeamOptions

MAX_RELATIVE_JITTER = 0.25
"""Timestamps are irregular if their intervals' mean absolute deviation exceeds this × the mean."""


class SamplePeriod(NamedTuple):
    """The time between consecutive samples of a trace that has no timestamps."""

    period_ms: float
    source: str
    """Where the value comes from, for the report."""


_PUBLISHED = "the average capture rate that DeepSense 6G publishes for this scenario"
_NOMINAL = SamplePeriod(
    100.0,
    "DeepSense 6G's nominal rate; its scenarios range from 100 to 180 ms, so set sample_period_ms"
    " or use the timestamped download for an exact clock",
)
DEEPSENSE_PERIODS = dict.fromkeys(range(1, 10), _NOMINAL) | {
    3: SamplePeriod(1000 / 6.04, _PUBLISHED),
    4: SamplePeriod(1000 / 5.56, _PUBLISHED),
    5: SamplePeriod(1000 / 7.05, _PUBLISHED),
    9: SamplePeriod(111.0, "the timestamps of the scenario's download"),
}
"""By scenario number. The arrays of Morais et al. have no timestamps."""


def find_deepsense_period(path: Path, options: BeamOptions) -> SamplePeriod | None:
    """The sample period of DeepSense 6G scenarios 1 to 9, or None for any other input."""
    if not deepsense.is_deepsense(path, options):
        return None
    match = re.match(r"scenario(\d+)", deepsense.list_deepsense_files(path)[0].name, re.IGNORECASE)
    return DEEPSENSE_PERIODS.get(int(match[1])) if match else None


def compute_period_indices(table: BeamTable) -> FloatArray:
    """Return each sample's time in sample periods, so that a gap in `table.steps` takes time.

    The median increment of the step is one period. Raises InputError if another increment is not
    a multiple of it.
    """
    period_counts = np.ones(len(table.values))
    if table.steps is not None and len(table.values) > len(table.pass_names):
        indices, increments = compute_increments(table.steps, table.pass_starts)
        stride = np.quantile(increments, 0.5, method="lower")
        period_counts[indices] = np.round(increments / stride)
        is_irregular = ~np.isclose(increments / stride, period_counts[indices])
        if is_irregular.any():
            first = is_irregular.argmax()
            raise InputError(
                f"{table.locate(indices[first], None)}: the step increases by"
                f" {increments[first]:g}, which is not a multiple of its median increment"
                f" ({stride:g}), so the sample period is ambiguous; add a time column, or list the"
                " step in ignore_columns if the rows are evenly spaced"
            )
    return np.cumsum(period_counts) - 1


def add_timestamps(table: BeamTable, period: SamplePeriod) -> BeamTable:
    """Return `table` with timestamps from `period`. Raises InputError if it already has any."""
    if table.times_s is not None:
        raise InputError(
            f"sample_period_ms is {period.period_ms:g}, but the trace has its own timestamps;"
            " remove sample_period_ms"
        )
    note = f"Samples are {period.period_ms:.4g} ms apart, from {period.source}."
    times_s = compute_period_indices(table) * (period.period_ms / 1000)
    return replace(table, times_s=times_s, notes=(*table.notes, note))


def compute_slot_ms(intervals_s: FloatArray, slots_per_sample: int) -> float | None:
    """The mean duration of a slot, where each interval between samples has equally many slots.

    Returns:
        The duration in ms, or None if the intervals are too irregular to share one.
    """
    mean_s = intervals_s.mean()
    if abs(intervals_s - mean_s).mean() > MAX_RELATIVE_JITTER * mean_s:
        return None
    return float(f"{1000 * mean_s / slots_per_sample:.9g}")  # drops the timestamps' rounding error
