"""States the outcome of the standings in prose: the winner, and the statistical basis."""

import math
from collections import Counter
from typing import NamedTuple

from v2x_sim.analysis import evaluation, formatting
from v2x_sim.analysis.report import findings
from v2x_sim.analysis.standings import ORACLE_VERDICT, Standings, read_estimate
from v2x_sim.analysis.statistics import Comparison, Estimate
from v2x_sim.analysis.tuning_record import find_edge_descriptions, read_tuning_records
from v2x_sim.core.scenario_metadata import PASS


class Conclusion(NamedTuple):
    """The text that opens the report, and that `v2x-sim run` prints."""

    headline: str
    details: list[str]
    """Effect sizes, the findings of a sweep, reliability verdicts and tuning warnings."""
    basis: str
    """The replication unit of the confidence intervals, and their limitations."""

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"- {line}" for line in self.details), self.basis])


def draw_conclusion(standings: Standings) -> Conclusion:
    """Summarise `standings`, and warn of tuned values that are on an edge of their range."""
    headline, details = _describe_comparisons(standings)
    warnings = [
        f"Tune {formatting.quote_label(label)} again with a wider range. {description}"
        for label, record in read_tuning_records(standings.results).items()
        for description in find_edge_descriptions(record)
    ]
    details += findings.describe_reliability(standings)
    return Conclusion(headline, details + warnings, describe_basis(standings))


def describe_basis(standings: Standings) -> str:
    """Describe how the confidence intervals were computed, and what they do not cover."""
    sample_size = standings.describe_sample_size()
    comparisons = standings.comparisons.values()
    sentences = []
    if max(standings.sample_sizes) > 1:
        weighting = ", weighted by length" if standings.replication_unit == PASS else ""
        sentences.append(f"Confidence intervals are 95 %, over {sample_size}{weighting}.")
        pair_count = sum(math.comb(len(comparison.gaps) + 1, 2) for comparison in comparisons)
        if pair_count == 1:
            sentences.append("Differences are paired.")
        elif pair_count > 1:
            sentences.append(
                "Differences are paired and corrected for multiple comparisons (Bonferroni)."
            )
        if findings.can_pair_scenarios(standings):
            sentences.append(
                "Differences between scenarios are paired too, and corrected as a separate family."
                if pair_count
                else "Differences between scenarios are paired, with Bonferroni's correction."
            )
        if any(comparison.is_undersampled for comparison in comparisons):
            sentences.append(
                "Where runs are too few for the leader's skewness, differences also allow for rare"
                " unobserved runs, such as lock-on to a wrong arm; intervals of means do not."
            )
    else:
        sentences.append(f"With {sample_size} there are no intervals: ask for more runs.")
    fixed_inputs = evaluation.get_fixed_inputs(standings.points)
    if fixed_inputs and standings.replication_unit != PASS:
        sentences.append(f"All runs have the same {fixed_inputs}, so this holds for them alone.")
    if (standings.table["verdict"] == ORACLE_VERDICT).any():
        sentences.append("Oracle baselines see the true means, and do not compete.")
    return " ".join(sentences)


def _describe_comparisons(standings: Standings) -> tuple[str, list[str]]:
    """Return the headline, and the lines that support it."""
    point_indices = list(standings.comparisons)
    if not point_indices:
        return "No winner: no policy competes on this metric.", []
    best_values = list(findings.describe_best_values(standings))
    if len(standings.points) == 1:
        effect_sizes = _describe_other_rivals(standings, point_indices[0])
        return _describe_point(standings, point_indices[0]), effect_sizes + best_values
    details = [
        f"With {standings.describe_scenario(index)}: {_describe_point(standings, index)}"
        for index in point_indices[: findings.MAX_SCENARIOS]
    ]
    if remainder_count := len(point_indices[findings.MAX_SCENARIOS :]):
        remainder = formatting.format_count(remainder_count, "more scenario")
        details.append(f"figures/{standings.file_name} has {remainder}.")
    headlines = _describe_sweep(standings)
    if results := findings.compare_scenarios(standings):
        headlines.append(findings.summarize_scenario_effect(standings, results))
    effects = [
        line for result in results for line in findings.describe_scenario_effects(standings, result)
    ]
    headline = " ".join(headlines) or "Each scenario has one competing policy."
    return headline, details + best_values + effects


def _get_rival_gaps(standings: Standings, comparison: Comparison[int]) -> dict[int, Estimate]:
    """Return the gap of each other policy's closest configuration, in ascending order.

    A policy is a label with all its swept parameter values. Its closest configuration is the best
    of those that tie with the leader, or else its best. If there is only one policy, its
    configurations are the rivals.
    """
    labels = standings.table["label"][[comparison.leader, *comparison.gaps]].to_dict()
    tied_indices = set(comparison.tied_candidates)
    gaps = sorted(
        comparison.gaps.items(), key=lambda item: (item[0] not in tied_indices, item[1].value)
    )
    closest_indices: dict[str, int] = {labels[comparison.leader]: comparison.leader}
    for index, _ in gaps:
        closest_indices.setdefault(labels[index], index)
    _, *rival_indices = closest_indices.values()
    return {index: comparison.gaps[index] for index in rival_indices} or dict(gaps)


def _describe_point(standings: Standings, point_index: int) -> str:
    comparison = standings.comparisons[point_index]
    titles = standings.table["title"]
    leader = formatting.quote_label(titles[comparison.leader])
    estimate = read_estimate(standings.table, comparison.leader, standings.metric)
    value = formatting.format_with_range(estimate)
    if not comparison.gaps:
        return f"The mean {standings.get_spec().label} of {leader} is {value}."
    if all(gap.value == 0 and not gap.high > 0 for gap in comparison.gaps.values()):
        return f"No winner. All policies have the same mean {standings.get_spec().label}, {value}."
    text = f"{leader} has the {findings.describe_objective(standings)}, {value}"
    gaps = _get_rival_gaps(standings, comparison)
    tied_titles = [
        formatting.quote_label(titles[index]) for index in gaps if not gaps[index].low > 0
    ]
    if tied_titles:
        return (
            f"No winner. {text}, but over {standings.describe_sample_size(point_index)} it is not"
            f" significantly different from {formatting.format_list(tied_titles)}."
        )
    text += f", ahead of {_describe_lead(standings, *next(iter(gaps.items())))}."
    if len(comparison.gaps) > 1:
        text += " Its lead over every other policy is statistically significant."
    return text


def _describe_lead(standings: Standings, index: int, gap: Estimate) -> str:
    title = formatting.quote_label(standings.table["title"][index])
    return f"{title} by {findings.describe_gap(standings, gap, index)}"


def _describe_other_rivals(standings: Standings, point_index: int) -> list[str]:
    """Return a line with the significant leads that the headline does not state."""
    comparison = standings.comparisons[point_index]
    gaps = _get_rival_gaps(standings, comparison)
    indices = [index for index in list(gaps)[1:] if gaps[index].low > 0]
    leads = formatting.format_list(
        indices, format_item=lambda index: _describe_lead(standings, index, gaps[index])
    )
    leader = formatting.quote_label(standings.table["title"][comparison.leader])
    return [f"{leader} leads {leads}."] if leads else []


def _describe_sweep(standings: Standings) -> list[str]:
    """Return the sentences that count each policy's wins, if any scenario has several policies."""
    comparisons = [comparison for comparison in standings.comparisons.values() if comparison.gaps]
    if not comparisons:
        return []
    objective = findings.describe_objective(standings)
    scenarios = formatting.format_count(len(comparisons), "scenario")
    rows = standings.table[standings.table["verdict"] != ORACLE_VERDICT]
    names = rows["label" if rows["label"].nunique() > 1 else "title"]
    win_counts = Counter(
        formatting.quote_label(names[comparison.leader])
        for comparison in comparisons
        if all(gap.low > 0 for gap in _get_rival_gaps(standings, comparison).values())
    )
    if not win_counts:
        return [
            f"No winner: in {scenarios}, no lead in {standings.get_spec().label} is significant."
        ]
    (best_name, max_win_count), *other_winners = win_counts.most_common()
    clauses = [
        f"By {objective}, {best_name} wins {max_win_count:,} of {scenarios}",
        *(f"{name} wins {win_count:,}" for name, win_count in other_winners),
    ]
    sentences = [f"{formatting.format_list(clauses)}."]
    if unresolved_count := len(comparisons) - win_counts.total():
        sentences.append(
            f"In the other {unresolved_count:,}, no lead is statistically significant."
        )
    return sentences
