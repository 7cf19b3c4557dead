"""Claim (f): whether context reduces regret on a road, against a tuned context-free baseline."""

from typing import Any, NamedTuple

import pandas as pd

from v2x_sim.analysis import statistics
from v2x_sim.analysis.experiments.hypotheses import make_difference_test
from v2x_sim.analysis.experiments.page import describe_tuned_values
from v2x_sim.analysis.experiments.runner import (
    ExperimentResult,
    ExperimentRunner,
    get_metric_by_label,
    make_log_range,
)
from v2x_sim.analysis.formatting import format_with_range
from v2x_sim.study.spec.study import Study

DROP_COUNT, BUDGET = 12, 32
ROAD = {"kind": "road", "duration_s": 2, "candidates": 1, "highway": {"length_m": 200}}


class PolicyPair(NamedTuple):
    """Two policies with the same `keep` and `learner` settings, of which one uses context."""

    claim: str
    setting: str
    learner: str
    without_context: dict[str, Any]
    with_context: dict[str, Any]

    def make_study(self) -> Study:
        """Return a study of both policies on the highway."""
        road = ROAD | {"learner": self.learner}
        return Study(
            runs=DROP_COUNT, scenario=road, policy=[self.without_context, self.with_context]
        )


_UCB = {
    "label": "UCB",
    "name": "ucb",
    "c": make_log_range(1e-3, 1),
    "discount": make_log_range(0.7, 0.9999),
}
_TRACKER = {"label": "beam-tracker", "name": "beam-tracker"}
POLICY_PAIRS = [
    PolicyPair(
        "(f) Context helps UCB",
        "each vehicle starts a new learner",
        "vehicle",
        _UCB,
        {"label": "LinUCB", "name": "linucb", "discount": make_log_range(0.1, 0.999)},
    ),
    PolicyPair(
        "(f) Context helps UCB",
        "all vehicles share one learner",
        "unit",
        _UCB,
        _UCB | {"label": "UCB for each position bin", "context": {"x_m": make_log_range(1, 50)}},
    ),
    PolicyPair(
        "(f) Context helps a policy that already tracks the beam",
        "each vehicle learns alone, with keep",
        "vehicle",
        _TRACKER | {"position": False},
        _TRACKER | {"label": "beam-tracker with position", "position": True},
    ),
]


def run_experiment(runner: ExperimentRunner) -> ExperimentResult:
    """Tune each pair, and test that the contextual policy has lower regret."""
    rows, hypothesis_tests = [], []
    for pair in POLICY_PAIRS:
        tuning = runner.tune_study(pair.make_study(), BUDGET, run_count=1)
        regret = get_metric_by_label(runner.run_study(tuning.study), "regret_per_slot")
        for label in regret.columns:
            mean = format_with_range(statistics.mean(regret[label]))
            rows.append([pair.setting, label, mean, describe_tuned_values(tuning, label)])
        baseline_label, contextual_label = regret.columns
        measure = (
            f"regret per slot where {pair.setting},"
            f" tuned {baseline_label} minus tuned {contextual_label}"
        )
        hypothesis_tests.append(
            make_difference_test(
                pair.claim, measure, regret[baseline_label], regret[contextual_label]
            )
        )
    text: list[str | pd.DataFrame] = [
        f"Vehicles drive for {ROAD['duration_s']} s on a highway with one RSU with a codebook of 64"
        " beams. The context is their reported position, with 3 m of error on each axis, and only"
        " the second policy of each pair sees it. LinUCB reads each beam's offset from it, and so"
        " also knows which beams are neighbours; the other pairs differ in context alone. Each"
        f" policy gets {BUDGET} candidates on a traffic drop of another seed, and is evaluated on"
        f" {DROP_COUNT} drops.",
        pd.DataFrame(rows, columns=["where", "policy", "regret per slot", "tuned values"]),
    ]
    return ExperimentResult("Context, on a road", text, [], hypothesis_tests)
