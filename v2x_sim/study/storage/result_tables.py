"""Builds the tables of curves, passes, distributions, choices and links from accumulated runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from v2x_sim.array_types import FloatArray
from v2x_sim.engine.run_result import RecordingConfig, RunResult
from v2x_sim.engine.time_series import CURVE_SUMS, SAMPLED_TOTALS
from v2x_sim.metrics.intervals import (
    compute_fraction_skewness,
    compute_interval_columns,
    compute_mean_skewness,
)
from v2x_sim.metrics.registry import get_metric_spec, list_pass_metrics
from v2x_sim.metrics.running_moments import RunningMoments, compute_standard_error
from v2x_sim.study.spec.plan import Configuration

Columns = dict[str, Any]


class RunningTotals:
    """The sufficient statistics of one configuration's runs, and the samples of its first run.

    Args:
        configuration: The configuration whose results are added.
        first_result: The result of its first group of runs, which sets the array shapes.
        recording_config: How the first run was sampled, if it was.
    """

    def __init__(
        self,
        configuration: Configuration,
        first_result: RunResult,
        recording_config: RecordingConfig | None,
    ) -> None:
        self.configuration = configuration
        self.recording_config = recording_config
        self.samples = first_result.samples
        self.metric_names = list(first_result.metrics)
        self.metric_moments = RunningMoments(len(self.metric_names))
        self.pass_moments = RunningMoments(first_result.reduce_runs().passes.shape[1])
        self.pass_slot_counts = first_result.passes[0, :, 2]
        self.curve_sums = np.zeros(first_result.curves.shape)
        self.distribution_sums = np.zeros(first_result.distribution_sums.shape)
        self.run_count = 0

    def add_result(self, result: RunResult) -> None:
        """Add a group of runs."""
        moments = result.reduce_runs()
        self.metric_moments.add_moments(moments.metrics)
        self.pass_moments.add_moments(moments.passes)
        self.curve_sums += result.curves
        self.distribution_sums += result.distribution_sums
        self.run_count += result.run_count


def get_metric_bounds(
    metric: str, all_totals: Sequence[RunningTotals]
) -> tuple[FloatArray, FloatArray]:
    """Return the minimum and maximum of `metric`, each with shape (configuration,)."""
    points = [totals.configuration.sweep_point for totals in all_totals]
    spec = get_metric_spec(metric, *(point.metadata for point in points[:1]))
    bounds = {point: spec.get_bounds(point.metadata) for point in set(points)}
    minimum, maximum = np.array([bounds[point] for point in points], float).reshape(-1, 2).T
    return minimum, maximum


def build_curves_table(all_totals: Sequence[RunningTotals], run_count: int) -> pa.Table:
    """Return a row for each configuration and time bin, with means over `run_count` runs."""
    if not all_totals:
        return _concatenate_tables("cell", {})
    bin_end_slots = []
    for totals in all_totals:
        config = totals.configuration.sweep_point.engine_config
        bin_numbers = np.arange(1, len(totals.curve_sums) + 1)
        bin_end_slots.append(np.minimum(bin_numbers * config.curve_step, config.slots))
    row_counts = [len(slots) for slots in bin_end_slots]
    columns = {
        "cell": np.repeat([totals.configuration.index for totals in all_totals], row_counts),
        "slot": np.concatenate(bin_end_slots),
    }
    stacked_sums = np.concatenate([totals.curve_sums for totals in all_totals])
    sums = dict(zip(CURVE_SUMS, stacked_sums.T, strict=True))
    plays_per_run = np.where(sums["plays"] > 0, sums["plays"], np.nan) / run_count
    for metric, sum_name, divisor in (
        ("regret", "regret", 1),
        ("best_share", "hits", plays_per_run),
        ("reward_per_play", "reward", plays_per_run),
    ):
        total = sums[sum_name]
        mean = total / run_count
        squared_deviations = sums[f"{sum_name}_2"] - total**2 / run_count
        cubed_deviations = sums[f"{sum_name}_3"] - mean * (3 * squared_deviations + mean * total)
        standard_error = compute_standard_error(squared_deviations, run_count)
        skewness = compute_mean_skewness(squared_deviations, cubed_deviations)
        minimum, maximum = np.repeat(get_metric_bounds(metric, all_totals), row_counts, axis=1)
        if metric == "regret":  # prorate the bound of a whole run to each slot
            slot_counts = np.repeat([slots[-1] for slots in bin_end_slots], row_counts)
            maximum *= columns["slot"] / slot_counts
        columns |= compute_interval_columns(
            metric,
            mean / divisor,
            standard_error / divisor,
            skewness,
            run_count,
            (minimum, maximum),
        )
    return pa.table(columns)


def build_passes_table(all_totals: Sequence[RunningTotals]) -> pa.Table:
    """Return a row for each configuration and vehicle pass of a trace, with means over runs."""
    columns_by_index = {}
    for totals in all_totals:
        scenario = totals.configuration.sweep_point.metadata
        if pass_names := scenario.pass_names:
            means = totals.pass_moments.mean.reshape(len(pass_names), -1).T
            columns_by_index[totals.configuration.index] = {
                "pass": np.array(pass_names),
                "slots": totals.pass_slot_counts.astype(np.int64),
                **dict(zip(list_pass_metrics(scenario), means, strict=True)),
            }
    return _concatenate_tables("cell", columns_by_index)


def build_distributions_table(all_totals: Sequence[RunningTotals]) -> pa.Table:
    """Return a row for each configuration and histogram bin of a network with packets."""
    columns_by_index = {}
    for totals in all_totals:
        if len(totals.distribution_sums):
            bin_columns = totals.configuration.sweep_point.engine_config.get_distribution_columns()
            fraction_columns = _compute_fraction_columns(totals.distribution_sums)
            columns_by_index[totals.configuration.index] = bin_columns | fraction_columns
    return _concatenate_tables("cell", columns_by_index)


def build_choices_table(all_totals: Sequence[RunningTotals]) -> pa.Table:
    """Return a row for each sampled slot and play of agent 0 in each recorded first run.

    Slots are numbered from 1, and arms from 0.
    """
    columns_by_index = {}
    for totals in all_totals:
        if totals.recording_config:
            arms = totals.samples["arms"]
            sample_indices, agent_indices, play_indices = np.nonzero(arms[:, :1] >= 0)
            cumulative_totals = totals.samples["totals"][sample_indices, agent_indices]
            columns_by_index[totals.configuration.index] = {
                "slot": sample_indices * totals.recording_config.step + 1,
                "lane": agent_indices,
                "arm": arms[sample_indices, agent_indices, play_indices],
                **dict(zip(SAMPLED_TOTALS, cumulative_totals.T, strict=True)),
            }
    return _concatenate_tables("cell", columns_by_index)


def build_links_table(all_totals: Sequence[RunningTotals]) -> pa.Table:
    """Return the true mean of each arm at each sampled slot, for each recorded sweep point."""
    columns_by_index = {}
    for totals in all_totals:
        if totals.recording_config:
            means = totals.samples["means"]
            sample_indices, arms = np.indices(means.shape).reshape(2, -1)
            columns_by_index[totals.configuration.sweep_point.index] = {
                "slot": sample_indices * totals.recording_config.step + 1,
                "arm": arms,
                "mean": means.ravel(),
            }
    return _concatenate_tables("point", columns_by_index)


def _compute_fraction_columns(distribution_sums: FloatArray) -> Columns:
    """Return each bin's count / total, pooled over runs, with its confidence interval.

    The standard error is that of a ratio estimator, so only the runs need to be independent.
    """
    count, total, count_squares, total_squares, cross_products, run_count = distribution_sums.T
    nonzero_total = np.where(total > 0, total, np.nan)
    mean_total = nonzero_total / np.maximum(run_count, 1)
    fraction = count / nonzero_total
    squared_residuals = count_squares - 2 * fraction * cross_products + fraction**2 * total_squares
    standard_error = compute_standard_error(squared_residuals, run_count) / mean_total
    skewness = compute_fraction_skewness(fraction, standard_error, run_count)
    return {
        "count": count.astype(np.int64),
        "total": total.astype(np.int64),
        **compute_interval_columns("share", fraction, standard_error, skewness, run_count, (0, 1)),
    }


def _concatenate_tables(key_column: str, columns_by_key: dict[int, Columns]) -> pa.Table:
    """Concatenate the values of `columns_by_key`, with their keys in the column `key_column`."""
    tables = []
    for key, columns in columns_by_key.items():
        row_count = len(next(iter(columns.values())))
        tables.append(pa.table({key_column: np.full(row_count, key), **columns}))
    return pa.concat_tables(tables) if tables else pa.table({key_column: np.zeros(0, np.int64)})
