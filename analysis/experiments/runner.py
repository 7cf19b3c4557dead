"""Simulation helpers and result types shared by the experiments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from v2x_sim.analysis.experiments.hypotheses import HypothesisTest
from v2x_sim.analysis.tuning import tune
from v2x_sim.analysis.tuning.result import TuningResult
from v2x_sim.study.results import Results
from v2x_sim.study.runner import run
from v2x_sim.study.spec.study import Study


class FigureSpec(NamedTuple):
    """A figure with its file stem, its plotted data (`points`) and its caption."""

    name: str
    figure: Figure
    points: pd.DataFrame
    caption: str


@dataclass(frozen=True)
class ExperimentResult:
    """One experiment's section of the findings page, and its hypothesis tests."""

    title: str
    text: Sequence[str | pd.DataFrame]
    """Paragraphs and tables. Every result in them is computed, never hard-coded."""
    figures: Sequence[FigureSpec]
    hypothesis_tests: Sequence[HypothesisTest] = ()


@dataclass(frozen=True)
class ExperimentRunner:
    """Runs and tunes studies on `workers` threads (None for one per core)."""

    workers: int | None = None

    def run_study(self, study: Study) -> Results:
        """Run `study` without an output directory."""
        return run(study, workers=self.workers)

    def tune_study(self, study: Study, budget: int, run_count: int) -> TuningResult:
        """Tune each policy with `budget` candidates, each on `run_count` runs."""
        return tune(study, budget=budget, runs=run_count, workers=self.workers)

    def run_truncated(self, study: Study, slot_count: int) -> Results:
        """Run only the first `slot_count` slots of `study`.

        Random numbers are keyed by slot, so for a policy that ignores the horizon, the full
        run's totals minus these are the totals of the remaining slots.
        """
        shifts = study.document["scenario"].get("shift", [])
        earlier_shifts = [shift for shift in shifts if shift["after"] < slot_count]
        return self.run_study(
            study.with_settings({"scenario.slots": slot_count, "scenario.shift": earlier_shifts})
        )


def load_study_variant(name: str, settings: Mapping[str, Any]) -> Study:
    """Load the built-in study `name`, and override the dotted keys in `settings`."""
    return Study.from_source(name).with_settings(settings)


def make_log_range(low: float, high: float) -> dict[str, Any]:
    """Return a study's table for a log-scale search range from `low` to `high`."""
    return {"from": low, "to": high, "log": True}


def get_metric_by_label(results: Results, metric: str) -> pd.DataFrame:
    """Return `metric` with shape (run, label). The study must have no parameter sweep."""
    labels = results.cells.set_index("cell")["label"]
    return results.per_run(metric, list(labels.index)).set_axis(list(labels), axis="columns")
