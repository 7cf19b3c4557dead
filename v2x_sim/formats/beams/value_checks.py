"""Rejects candidate beam columns whose values suggest another quantity, such as a time or an id.

Each check takes the table, the indices of the candidate columns, and their values with shape
(row, candidate), and raises InputError for the first suspect column.
"""

import re

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.validation import make_ambiguous_column_error
from v2x_sim.formats.tables.table import SourceTable

_MAX_KEY_COLUMNS = 8
_MAX_ID_CHECK_ROWS = 1000


def reject_keyed_rows(table: SourceTable, columns: list[int], values: FloatArray) -> None:
    """Reject two columns that index the rows together, as a time and a vehicle or beam id do."""
    if len(table) < 4:
        return
    increments = np.diff(values[:, :_MAX_KEY_COLUMNS], axis=0)
    is_sorted_with_repeats = (
        (increments >= 0).all(axis=0) & (increments > 0).any(axis=0) & (increments == 0).any(axis=0)
    )
    for index in np.flatnonzero(is_sorted_with_repeats & (values[0, :_MAX_KEY_COLUMNS] >= 0)):
        group_indices = np.unique(values[:, index], return_inverse=True)[1]
        for key_column in range(min(len(table.names), _MAX_KEY_COLUMNS)):
            keys, key_indices = table.get_distinct_values(key_column)
            is_id = not any(re.fullmatch(r"-.*|\d*[.,]\d*[1-9]\d*", key) for key in keys)
            if (
                (is_id or not (values[:, index] % 1).any())
                and max(len(keys), group_indices.max() + 1) <= 0.75 * len(table)
                and len(np.unique(group_indices * len(keys) + key_indices)) == len(table)
            ):
                first, second = map(table.describe_column, sorted((columns[index], key_column)))
                raise InputError(
                    f"{table.locate_row(0)}: {first} and {second} repeat like a time and an id, so "
                    "the columns may not be beams; for trajectories, set time_column, id_column, "
                    "x_column and y_column; for one beam in each row, set time_column, beam_column "
                    'and value_column; or keep every column with beam_columns = "rest"'
                )


def reject_counters(table: SourceTable, columns: list[int], values: FloatArray) -> None:
    """Reject a non-negative column that increases like a time, a step or a pass number."""
    for column, series in zip(columns, values.T, strict=True):
        series = series[~np.isnan(series)]
        if len(series) < 3 or series.min() < 0:
            continue
        increments = np.diff(series)
        median = np.median(increments)
        is_first = column == columns[0]
        is_linear = median > 0 and np.mean(abs(increments - median) <= median / 4) > 0.7
        is_increasing = is_first and len(increments) > 9 and (increments > 0).all()
        is_counter = series.max() > 1 and np.isin(increments, [0, 1]).all() and increments.any()
        if (is_linear and (is_first or len(increments) > 6)) or is_increasing or is_counter:
            raise make_ambiguous_column_error(
                table, column, "counts up like a time, a step or a pass"
            )


def reject_headerless_ids(table: SourceTable, columns: list[int], values: FloatArray) -> None:
    """Reject an unnamed column of integers among columns of decimals."""
    has_decimals = values[:_MAX_ID_CHECK_ROWS] % 1 > 0
    if len(values) < 4 or has_decimals.mean(axis=0).max() < 0.75:
        return
    minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
    is_id = ~has_decimals.any(axis=0) & (minima >= 0) & (maxima > np.maximum(minima, 1))
    for index in np.flatnonzero(is_id):
        if not table.names[columns[index]]:
            reason = "contains integers, like an id or a label"
            raise make_ambiguous_column_error(table, columns[index], reason)


def reject_row_maximum(table: SourceTable, columns: list[int], values: FloatArray) -> None:
    """Reject a column that repeats each row's maximum, which would be an arm with zero regret."""
    is_maximum = values == np.fmax.reduce(values, axis=1)[:, None]
    is_varying = np.fmin.reduce(values) < np.fmax.reduce(values)
    indices = np.flatnonzero(is_maximum.all(axis=0) & is_varying)
    if len(indices) == 1 and len(values) > 2 and is_maximum.sum(axis=1).min() > 1:
        reason = "repeats the maximum of the others"
        raise make_ambiguous_column_error(table, columns[indices[0]], reason)


def reject_disjoint_ranges(table: SourceTable, columns: list[int], values: FloatArray) -> None:
    """Reject the smaller group if two or more columns split into groups with disjoint ranges."""
    minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
    # Levels in dBm, and probabilities, are plausible however far apart their ranges are.
    if maxima.max() < 0 or (minima.min() >= 0 and maxima.max() <= 1):
        return
    order = np.argsort(minima)
    range_gaps = minima[order][1:] - np.maximum.accumulate(maxima[order])[:-1]
    if range_gaps.max() > 0:
        lower_group, upper_group = np.split(order, [range_gaps.argmax() + 1])
        smaller_group = min(upper_group, lower_group, key=len)
        reason = "is outside the range of the others"
        raise make_ambiguous_column_error(table, columns[smaller_group.min()], reason)
