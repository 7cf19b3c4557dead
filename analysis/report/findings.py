"""Answers a sweep's question: the best parameter values, and the effect of the scenario."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import pandas as pd

from v2x_sim.analysis import formatting
from v2x_sim.analysis.reliability import reliability
from v2x_sim.analysis.standings import Standings, read_estimate
from v2x_sim.analysis.statistics import Comparison, Estimate
from v2x_sim.core.scenario_metadata import PASS

MAX_SCENARIOS = 6
MAX_POLICIES = 6
MAX_KEYS = 2
_VERDICT_PHRASES = {
    "met": "is met by",
    "missed": "is missed by",
    "unresolved": "is neither shown to be met nor shown to be missed by",
}


class ScenarioComparison(NamedTuple):
    """One policy's configurations at the sweep points, compared by paired differences."""

    title: str
    comparison: Comparison[int]


def describe_objective(standings: Standings) -> str:
    """Return text such as "lowest mean regret"."""
    extreme = "lowest" if standings.lower_is_better else "highest"
    return f"{extreme} mean {standings.get_spec().label}"


def describe_gap(standings: Standings, gap: Estimate, index: int) -> str:
    """Format the lead over configuration `index`, also as a percentage of a positive mean."""
    reference = standings.table[standings.metric][index]
    minimum, _ = standings.get_bounds(standings.metric, standings.table["point"][index])
    if minimum < 0 or not (reference > 0 and gap.value > 0):
        return formatting.format_with_range(gap)
    percentage = 100 * gap.value / reference
    number = formatting.format_number(float(f"{percentage:.3g}"))
    direction = "lower" if standings.lower_is_better else "higher"
    return f"{formatting.format_with_range(gap)} ({number} % {direction})"


def describe_best_values(standings: Standings) -> Iterator[str]:
    """Yield a line for each policy with swept parameters: its best values in each scenario."""
    comparisons = standings.comparisons
    ranked_indices = [
        index
        for point_index in list(comparisons)[:MAX_SCENARIOS]
        for index in (comparisons[point_index].leader, *comparisons[point_index].gaps)
    ]
    rows = standings.table.loc[sorted(ranked_indices)]
    rows = rows[rows.duplicated(["label", "point"], keep=False)]
    pair_count = sum(math.comb(len(item.gaps) + 1, 2) for item in comparisons.values())
    for label, label_rows in list(rows.groupby("label", sort=False))[:MAX_POLICIES]:
        clauses = []
        for _, point_rows in label_rows.groupby("point"):
            # These pairs are among those of `standings.comparisons`, so they share its correction.
            family_count = math.ceil(pair_count / math.comb(len(point_rows), 2))
            comparison = standings.compare_configurations(point_rows.index.tolist(), family_count)
            clause = _describe_best_value(standings, point_rows, comparison)
            scenario = standings.describe_scenario(point_rows["point"].iloc[0])
            clauses.append(f"with {scenario}, {clause}" if len(standings.points) > 1 else clause)
        yield f"Best setting of {formatting.quote_label(str(label))}: {'; '.join(clauses)}."


def _describe_best_value(
    standings: Standings, rows: pd.DataFrame, comparison: Comparison[int]
) -> str:
    keys = [key for key in standings.policy_keys if rows[key].nunique() > 1]

    def format_row(index: int) -> str:
        values = {key: rows[key][index] for key in keys}
        return formatting.format_settings(values, standings.labels)

    remarks = ["significantly better than the others"]
    if tied_indices := comparison.tied_candidates:
        tied_settings = formatting.format_list(
            tied_indices, format_item=lambda index: format_row(index).replace(", ", " with ")
        )
        remarks = [f"not significantly different from {tied_settings}"]
    for key in keys:
        column = rows[key]
        is_range = column.dtype.kind in "iuf" and column.nunique() > 2
        if is_range and column[comparison.leader] in (column.min(), column.max()):
            name = standings.labels.get_label(key).short_name
            remarks.append(f"at the end of the swept range of {name}")
    return f"{format_row(comparison.leader)} ({', and '.join(remarks)})"


def can_pair_scenarios(standings: Standings) -> bool:
    """Return whether there are several sweep points, all with the same seed and passes."""
    is_by_pass = standings.replication_unit == PASS
    samples = {(scenario.seed, is_by_pass and scenario.pass_names) for scenario in standings.points}
    return len(standings.points) > 1 and len(samples) == 1


def compare_scenarios(standings: Standings) -> list[ScenarioComparison]:
    """Compare the sweep points for each policy, with the parameter values that are best overall.

    The confidence intervals hold jointly over all pairs of sweep points and all configurations.
    """
    if not can_pair_scenarios(standings):
        return []
    table = standings.table.dropna(subset=standings.metric)
    table = table[table.groupby("title")["point"].transform("size") == len(standings.points)]
    costs = table.groupby(["label", "title"], sort=False)[standings.metric].mean().reset_index()
    costs[standings.metric] *= 1 if standings.lower_is_better else -1
    best_rows = costs.loc[costs.groupby("label", sort=False)[standings.metric].idxmin()]
    return [
        ScenarioComparison(
            title,
            standings.compare_configurations(
                table.index[table["title"] == title].tolist(), len(costs)
            ),
        )
        for title in best_rows["title"][:MAX_POLICIES]
    ]


def summarize_scenario_effect(standings: Standings, results: list[ScenarioComparison]) -> str:
    """Return one sentence on the sweep point that is significantly best for the most policies."""
    winners = [
        standings.table["point"][comparison.winner]
        for _, comparison in results
        if comparison.winner is not None
    ]
    if not winners:
        return "No scenario is significantly better than all the others."
    point_index = max(winners, key=winners.count)
    policies = (
        "the policy"
        if len(results) == 1
        else f"{winners.count(point_index)} of {len(results)} policies"
    )
    return (
        f"The scenario with {standings.describe_scenario(point_index)} is significantly better than"
        f" the others for {policies}."
    )


def describe_scenario_effects(standings: Standings, result: ScenarioComparison) -> list[str]:
    """Describe how the swept scenario keys change one policy's metric, one key at a time."""
    keys = [key for key in standings.points[0].swept_values if standings.table[key].nunique() > 1]
    if len(keys) < 2:
        return [_describe_best_scenario(standings, result)]
    return [_describe_key_effect(standings, result.title, key, keys) for key in keys[:MAX_KEYS]]


def _describe_best_scenario(standings: Standings, result: ScenarioComparison) -> str:
    """Describe one policy's best sweep point, against its worst and those that tie with it."""
    table, comparison = standings.table, result.comparison

    def format_scenario(index: int) -> str:
        estimate = formatting.format_with_range(read_estimate(table, index, standings.metric))
        return f"{estimate} with {standings.describe_scenario(table['point'][index])}"

    worst_index, gap = max(comparison.gaps.items(), key=lambda item: item[1].value)
    tied_indices = comparison.tied_candidates
    verdict = "not statistically" if worst_index in tied_indices else "statistically"
    text = (
        f"For {formatting.quote_label(result.title)}, the mean {standings.get_spec().label} is"
        f" {format_scenario(comparison.leader)}, against {format_scenario(worst_index)}: a paired"
        f" difference of {describe_gap(standings, gap, worst_index)}, which is {verdict}"
        " significant."
    )
    if others := [index for index in tied_indices if index != worst_index]:
        scenarios = [standings.describe_scenario(table["point"][index]) for index in others]
        text += (
            f" The former does not differ significantly from {formatting.format_list(scenarios)}."
        )
    return text


def _describe_key_effect(standings: Standings, title: str, key: str, keys: list[str]) -> str:
    """Compare the values of `key` for one policy, at each setting of the other `keys`."""
    table = standings.table.dropna(subset=standings.metric)
    rows = table[table["title"] == title]
    other_keys = [other for other in keys if other != key]
    # These pairs are among those of `compare_scenarios`, so they share its correction.
    pair_count = math.comb(len(rows), 2) * table["title"].nunique()
    clauses = []
    for values, group in islice(rows.groupby(other_keys, sort=False), MAX_SCENARIOS):
        family_count = math.ceil(pair_count / math.comb(len(group), 2))
        comparison = standings.compare_configurations(group.index.tolist(), family_count)
        settings = dict(zip(other_keys, values, strict=True))
        clauses.append(
            f"with {formatting.format_settings(settings, standings.labels)},"
            f" {_describe_largest_gap(standings, key, comparison)}"
        )
    return (
        f"Paired effect of {standings.labels.get_label(key).quantity} on"
        f" {formatting.quote_label(title)}: {'; '.join(clauses)}."
    )


def _describe_largest_gap(standings: Standings, key: str, comparison: Comparison[int]) -> str:
    worst_index, gap = max(comparison.gaps.items(), key=lambda item: item[1].value)
    best_value, worst_value = (
        formatting.format_quantity(standings.table[key][index], standings.labels.get_label(key))
        for index in (comparison.leader, worst_index)
    )
    lead = describe_gap(standings, gap, worst_index)
    verdict = "significant" if gap.low > 0 else "not significant"
    return f"{best_value} leads {worst_value} by {lead}, which is {verdict}"


def describe_reliability(standings: Standings) -> Iterator[str]:
    """Yield a line for each scenario with a reliability target: who meets it, and who misses it."""
    if not any(scenario.service and scenario.service.reliability for scenario in standings.points):
        return
    table = reliability(standings.results).dropna(subset="target")
    titles = standings.table["title"].map(formatting.quote_label)
    for point_index in table["point"].unique()[:MAX_SCENARIOS]:
        verdicts = table["verdict"][table["point"] == point_index]
        clauses = [
            f"{phrase} {formatting.format_list(titles[indices].tolist(), MAX_POLICIES)}"
            for verdict, phrase in _VERDICT_PHRASES.items()
            if len(indices := verdicts.index[verdicts == verdict])
        ]
        service = standings.points[point_index].service
        assert service
        assert service.reliability
        scenario = standings.describe_scenario(point_index)
        yield (
            f"{f'With {scenario}, the' if scenario else 'The'} reliability target of"
            f" {100 * service.reliability:.10g} % within {service.deadline_ms:g} ms"
            f" {'; it '.join(clauses)} (one-sided 95 % confidence for each)."
        )
