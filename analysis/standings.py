"""Ranks the policies of each sweep point on one metric, over the study's replication unit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from v2x_sim.analysis import evaluation, formatting, lazy_columns, statistics
from v2x_sim.analysis.evaluation import ORACLE_POLICIES
from v2x_sim.analysis.statistics import Comparison, Estimate
from v2x_sim.array_types import FloatArray
from v2x_sim.core.labels import Label
from v2x_sim.core.scenario_metadata import PASS
from v2x_sim.errors import InputError
from v2x_sim.metrics.intervals import Bounds
from v2x_sim.metrics.registry import MetricSpec, get_metric_spec
from v2x_sim.study.results import Results
from v2x_sim.study.spec.validation_errors import suggest_name

GAP, RANK = "gap_to_leader", "rank_in_scenario"
ORACLE_VERDICT = "yardstick"
"""The verdict of an oracle baseline, which is not compared with the other policies."""


class Standings:
    """The ranking of stored results.

    A configuration index is a value of the `cell` column, and a point index one of `point`.

    Args:
        results: The stored results.
        metric: The metric to rank by. The default depends on the scenario.
    """

    def __init__(self, results: Results, metric: str | None = None) -> None:
        self.results = results
        self.points = results.scenario_metadata
        """The scenario metadata of each sweep point."""
        # The swept keys are the columns between `policy` and `cell`.
        self.swept_keys: list[str] = list(results.cells.columns[2:-3])
        self.policy_keys = [
            key for key in self.swept_keys if key not in self.points[0].swept_values
        ]
        """The swept keys that are parameters of policies."""
        self.labels = results.labels.distinguish_keys(self.swept_keys)
        self.metric = metric or evaluation.get_report_metric(self.points)
        self._validate_metric()
        self.lower_is_better = self.get_spec().lower_is_better
        self.file_name = f"standings-{self.metric}.csv"
        self.replication_unit = evaluation.get_replication_unit(self.points, self.metric)
        self._access_order = results.cells.sort_values("point", kind="stable")["cell"].tolist()
        self._point_indices = dict(zip(results.cells["cell"], results.cells["point"], strict=True))
        self._columns: dict[str, lazy_columns.LazyColumn] = {}
        self._cached_comparisons: dict[tuple[tuple[int, ...], int], Comparison[int]] = {}

    @cached_property
    def sample_sizes(self) -> list[int]:
        """The number of replications (runs, traffic drops or passes) of each sweep point."""
        if self.replication_unit == PASS:
            return [scenario.pass_count for scenario in self.points]
        return [int(self.results.manifest["runs"])] * len(self.points)

    def describe_sample_size(self, point_index: int | None = None) -> str:
        """Return text such as "29 passes", for one sweep point or for all.

        The number is omitted if it differs between the sweep points.
        """
        sizes = set(self.sample_sizes) if point_index is None else {self.sample_sizes[point_index]}
        if len(sizes) > 1:
            return formatting.pluralize_noun(self.replication_unit)
        return formatting.format_count(sizes.pop(), self.replication_unit)

    def describe_scenario(self, point_index: int) -> str:
        """Return a sweep point's swept values, such as "speed = 30 km/h", or "" if none."""
        return formatting.format_settings(self.points[point_index].swept_values, self.labels)

    def get_titles(self, rows: pd.DataFrame) -> list[str]:
        """Return the label and swept policy values of each of these summary rows."""
        return [
            formatting.format_title(
                row["label"], {key: row[key] for key in self.policy_keys}, self.labels
            )
            for row in rows[["label", *self.policy_keys]].to_dict("records")
        ]

    def get_replication_values(self, configuration_index: int) -> FloatArray:
        """Return one configuration's metric, with shape (replication,)."""
        return self._get_column(self.metric)[configuration_index]

    @property
    def user_metrics(self) -> list[str]:
        """The names of the study's own metrics, which every sweep point has."""
        return [metric.name for metric in self.points[0].user_metrics]

    def get_spec(self, metric: str | None = None) -> MetricSpec:
        """Return the spec of a built-in or user's metric. By default, of the ranking metric."""
        spec = get_metric_spec(metric or self.metric, self.points[0])
        label = self.labels.apply_override(spec.name, Label(spec.quantity, spec.unit))
        return replace(spec, quantity=label.quantity, unit=label.unit)

    def get_bounds(self, metric: str, point_index: int) -> Bounds:
        """Return the minimum and maximum of `metric` at one sweep point."""
        return self.get_spec(metric).get_bounds(self.points[point_index])

    @cached_property
    def comparisons(self) -> dict[int, Comparison[int]]:
        """By point index: the comparison of its ranked configurations, if it has any.

        The confidence intervals of all comparisons hold jointly.
        """
        summary = self.results.summary
        rows = summary[~summary["policy"].isin(ORACLE_POLICIES) & summary[self.metric].notna()]
        indices_by_point = defaultdict(list)
        for point_index, index in sorted(zip(rows["point"], rows["cell"], strict=True)):
            indices_by_point[point_index].append(index)
        family_count = sum(len(indices) > 1 for indices in indices_by_point.values())
        return {
            point_index: self.compare_configurations(indices, family_count)
            for point_index, indices in indices_by_point.items()
        }

    @cached_property
    def table(self) -> pd.DataFrame:
        """The metric, the gap to the leader and the verdict, indexed by configuration.

        `title` identifies a row within its sweep point, and `RANK` is 0 for that point's best.
        """
        gaps: dict[int, Estimate] = {}
        verdicts: dict[int, str] = {}
        for comparison in self.comparisons.values():
            gaps |= comparison.gaps
            verdicts |= comparison.verdicts
        summary = self.results.summary.set_index("cell")
        table = summary[["point", "label", "policy", *self.swept_keys]].copy()
        table["title"] = self.get_titles(table)
        table[get_interval_columns(self.metric)] = self.get_estimates(
            self.metric, self._access_order
        )
        table[get_interval_columns(GAP)] = _make_estimates_frame(gaps, GAP)
        table["verdict"] = np.where(table["policy"].isin(ORACLE_POLICIES), ORACLE_VERDICT, "")
        table.update(pd.DataFrame({"verdict": verdicts}, dtype=str))
        costs = table[self.metric] * (1 if self.lower_is_better else -1)
        ranks = costs.groupby(table["point"]).rank(method="first", na_option="bottom")
        return table.assign(**{RANK: ranks.astype(int) - 1})

    def get_estimates(self, metric: str, configuration_indices: Sequence[int]) -> pd.DataFrame:
        """Return the mean of `metric` and its confidence limits, indexed by configuration.

        The limits are NaN if `metric` is not stored for the replication unit. They are computed
        from the stored values, so they do not depend on the version that wrote the summary.
        """
        summary = self.results.summary[["cell", "point", metric]].set_index("cell")
        rows = summary.loc[list(configuration_indices)]
        stored_unit = evaluation.get_replication_unit(self.points, metric)
        if self.replication_unit == PASS and stored_unit != PASS:
            return rows.reindex(columns=get_interval_columns(metric)).rename_axis(None)
        if metric == self.metric:
            column = self._get_column(metric)
        else:
            column = self._open_column(metric, configuration_indices)
        bounds = {point: self.get_bounds(metric, point) for point in rows["point"].unique()}
        means: dict[int, Estimate] = {}
        batches = statistics.iter_batches((index, column[index]) for index in configuration_indices)
        for indices, samples in batches:
            minima, maxima = np.transpose([bounds[self._point_indices[index]] for index in indices])
            estimates = statistics.estimate_means(
                samples, self._get_weights(indices), bounds=(minima, maxima)
            )
            means.update(zip(indices, estimates, strict=True))
        return _make_estimates_frame(means, metric)

    def compare_configurations(
        self, configuration_indices: list[int], family_count: int
    ) -> Comparison[int]:
        """Compare configurations by paired differences, jointly with other such comparisons.

        Args:
            configuration_indices: They must have the same replications.
            family_count: The number of comparisons of this size that must hold jointly.
        """
        if len(configuration_indices) == 1:
            return Comparison(configuration_indices[0], {})
        key = tuple(configuration_indices), family_count
        if key not in self._cached_comparisons:
            self._cached_comparisons[key] = self._compare(configuration_indices, family_count)
        return self._cached_comparisons[key]

    def _compare(self, configuration_indices: list[int], family_count: int) -> Comparison[int]:
        point_indices = {self._point_indices[index] for index in configuration_indices}
        minima, maxima = zip(
            *(self.get_bounds(self.metric, index) for index in point_indices), strict=True
        )
        return statistics.compare(
            lazy_columns.LazyColumnSubset(self._get_column(self.metric), configuration_indices),
            self._get_weights(configuration_indices[:1]),
            lower_is_better=self.lower_is_better,
            families=family_count,
            bounds=(min(minima), max(maxima)),
            has_rare_outliers=any(
                evaluation.has_rare_outliers([self.points[index]]) for index in point_indices
            ),
        )

    def _get_weights(self, configuration_indices: Sequence[int]) -> FloatArray | None:
        """Weight passes by their slot count, so that their mean equals that of the whole run.

        The shape is (configuration, pass).
        """
        if self.replication_unit != PASS:
            return None
        return np.array([self._get_column("slots")[index] for index in configuration_indices])

    def _get_column(self, name: str) -> lazy_columns.LazyColumn:
        if name not in self._columns:
            self._columns[name] = self._open_column(name, self._access_order)
        return self._columns[name]

    def _open_column(self, name: str, access_order: Sequence[int]) -> lazy_columns.LazyColumn:
        table_name = "passes" if self.replication_unit == PASS else "runs"
        max_row_count = max(self.sample_sizes)
        return lazy_columns.LazyColumn(self.results, table_name, name, access_order, max_row_count)

    def _validate_metric(self) -> None:
        summary = self.results.summary
        rankable_metrics = [
            name for name in summary.columns if f"{name}_se" in summary and self.get_spec(name).goal
        ]
        if self.metric not in rankable_metrics:
            hint = suggest_name(self.metric, rankable_metrics)
            raise InputError(f"these results cannot be ranked by {self.metric!r}; {hint}")


def get_interval_columns(metric: str) -> list[str]:
    """Return the column names of the mean of `metric` and of its two confidence limits."""
    return [metric, f"{metric}_low", f"{metric}_high"]


def read_estimate(frame: pd.DataFrame, configuration_index: int, metric: str) -> Estimate:
    """Read the `get_interval_columns` of `metric` from one row of `frame`."""
    columns = get_interval_columns(metric)
    return Estimate(*(float(frame[name][configuration_index]) for name in columns))


def _make_estimates_frame(estimates: dict[int, Estimate], metric: str) -> pd.DataFrame:
    values = np.reshape(list(estimates.values()), (-1, 3))
    return pd.DataFrame(values, index=list(estimates), columns=get_interval_columns(metric))
