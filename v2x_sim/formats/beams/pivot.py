"""Pivots a long table, with one value in each row, to one sample in each row."""

from dataclasses import replace

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.column_detection import find_numbered_columns
from v2x_sim.formats.beams.samples import RawSamples
from v2x_sim.formats.limits import MAX_BEAMS, check_count, check_shape
from v2x_sim.formats.tables.table import CategoricalColumn


def pivot_long_table(rows: RawSamples, beams: CategoricalColumn) -> RawSamples:
    """Group rows into samples by pass and by time or step.

    Args:
        rows: The long table, whose `values` have shape (row, 1).
        beams: Each row's beam.

    Returns:
        Samples sorted by pass and time, with NaN where a sample has no row for a beam.
    """
    names, beam_indices = beams
    check_count(rows.source, len(names), MAX_BEAMS, "beams", "check beam_column")
    numeric_order = find_numbered_columns(dict(enumerate(names)))
    if len(numeric_order) == len(names):
        names = tuple(names[index] for index in numeric_order)
        beam_indices = np.argsort(numeric_order)[beam_indices]
    first_rows, sample_indices = _group_rows(rows)
    check_shape(rows.source, len(first_rows), len(names))
    row_count = len(beam_indices)
    source_rows = np.full((len(first_rows), len(names)), row_count)  # row_count means no row
    np.minimum.at(source_rows, (sample_indices, beam_indices), np.arange(row_count))
    is_duplicate = source_rows[sample_indices, beam_indices] != np.arange(row_count)
    if is_duplicate.any():
        raise InputError(
            f"{rows.locate(int(is_duplicate.argmax()), None)}: this beam already has a value in "
            "this sample; delete one, or mark separate drives in a column named pass"
        )
    locate_row = rows.locate  # so that the closure does not keep `rows` in memory

    def locate_sample(sample_index: int, beam_index: int | None) -> str:
        location = locate_row(first_rows[sample_index], None)
        if beam_index is None:
            return location
        if source_rows[sample_index, beam_index] == row_count:
            return f"{location} (beam {names[beam_index]} of that sample)"
        return locate_row(source_rows[sample_index, beam_index], 0)

    row_arrays = {key: getattr(rows, key) for key in ("times_s", "steps", "positions_m")}
    return replace(
        rows,
        names=names,
        values=np.append(rows.values, np.nan)[source_rows],
        locate=locate_sample,
        passes=rows.passes and rows.passes.select_rows(first_rows),
        **{key: array[first_rows] for key, array in row_arrays.items() if array is not None},
    )


def _group_rows(rows: RawSamples) -> tuple[IntArray, IntArray]:
    """Return each sample's first row index, and each row's sample index."""
    clocks = [clock for clock in (rows.steps, rows.times_s) if clock is not None]
    if not clocks:
        raise InputError(
            f"{rows.source} has a row for each beam, but no column that groups rows into samples; "
            "add a column named time or step, or set time_column"
        )

    def group_by_clock(clock: FloatArray) -> tuple[IntArray, IntArray]:
        distinct_times = np.unique(clock)
        keys = distinct_times.searchsorted(clock)
        if rows.passes:
            keys += rows.passes.codes * len(distinct_times)
        return np.unique(keys, return_index=True, return_inverse=True)[1:]

    # A step may count rows, and the time may vary within a beam sweep: use the coarser grouping.
    return min(map(group_by_clock, clocks), key=lambda grouping: len(grouping[0]))
