"""Hypothesis tests of the experiments' claims, with a joint Bonferroni correction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
from numpy.typing import ArrayLike

from v2x_sim.analysis import statistics
from v2x_sim.analysis.statistics import Estimate

SUPPORTED, REFUTED, UNRESOLVED, MIXED = "supported", "refuted", "unresolved", "partly supported"


@dataclass(frozen=True)
class HypothesisTest:
    """A test of the claim `statement`: that the quantity `measure` exceeds `threshold`."""

    statement: str
    measure: str
    estimator: Callable[..., Estimate]
    """Takes `comparisons`, the total test count, which is known after all experiments have run."""
    threshold: float = 0.0


def make_difference_test(
    statement: str, measure: str, first: ArrayLike, second: ArrayLike
) -> HypothesisTest:
    """Test that the mean of `first` exceeds that of `second`, paired with shape (run,)."""
    return HypothesisTest(statement, measure, partial(statistics.difference, first, second))


def make_proportion_test(
    statement: str, measure: str, flags: ArrayLike, threshold: float
) -> HypothesisTest:
    """Test that the fraction of true `flags`, with shape (run,), exceeds `threshold`."""
    return HypothesisTest(statement, measure, partial(statistics.proportion, flags), threshold)


def get_verdict(estimate: Estimate, threshold: float) -> str:
    """Classify the confidence interval as above, below or containing `threshold`."""
    if estimate.low > threshold:
        return SUPPORTED
    return REFUTED if estimate.high < threshold else UNRESOLVED


def evaluate_hypotheses(tests: Sequence[HypothesisTest]) -> pd.DataFrame:
    """Return one row for each test. The 95 % confidence intervals hold jointly."""
    rows = []
    for test in tests:
        estimate = test.estimator(comparisons=len(tests))
        measure = f"{test.measure} (claimed: above {test.threshold:g})"
        rows.append([test.statement, measure, *estimate, get_verdict(estimate, test.threshold)])
    return pd.DataFrame(rows, columns=["claim", "measure", "value", "low", "high", "verdict"])


def summarize_verdicts(test_table: pd.DataFrame) -> pd.DataFrame:
    """Reduce the table of `evaluate_hypotheses` to one overall verdict for each claim."""
    rows = []
    for statement, verdicts in test_table.groupby("claim", sort=False)["verdict"]:
        verdict_counts = verdicts.value_counts()
        if SUPPORTED in verdict_counts:
            overall_verdict = SUPPORTED if len(verdict_counts) == 1 else MIXED
        else:
            overall_verdict = REFUTED if REFUTED in verdict_counts else UNRESOLVED
        breakdown = ", ".join(f"{count} {verdict}" for verdict, count in verdict_counts.items())
        rows.append([statement, overall_verdict, breakdown])
    return pd.DataFrame(rows, columns=["claim", "verdict", "tests"])
