"""Results agree with independent implementations, within four combined standard errors."""

import numpy as np
import pandas as pd
import pytest

import v2x_sim
from tests.support import SHIFT_LARGE, run_study
from v2x_sim.policies import UCB


def assert_means_agree(mean, error, expected, expected_error):
    z_score = abs(np.asarray(mean) - expected) / np.hypot(np.asarray(error), expected_error)
    assert (z_score < 4).all(), z_score


@pytest.mark.parametrize(
    "study", ["shift-moderate", "shift-large", "besson-1", "besson-2", "drive-1"]
)
def test_reference_study_matches_the_reference_regret(shared, study):
    expected = pd.read_csv(shared / "reference/regret.csv").query("study == @study")
    (metric,) = set(expected.metric)
    results = v2x_sim.run(shared / f"reference/studies/{study}.toml", workers=1)
    actual = results.summary.set_index("label").loc[expected.label]
    assert len(actual) == len(results.summary)
    errors = expected.standard_error.to_numpy()
    assert_means_agree(actual[metric], actual[f"{metric}_se"], expected["mean"].to_numpy(), errors)


def test_ucb_regret_after_a_large_shift_matches_the_reference():
    actual = run_study(SHIFT_LARGE, *(UCB(c) for c in (0.25, 0.5, 1.0)), runs=20_000).summary
    assert_means_agree(
        actual.regret, actual.regret_se, [41.26, 38.106, 53.204], [0.046, 0.02, 0.014]
    )


def test_gaussian_testbed_matches_the_reference():
    """Over the last 100 slots. A run of 900 slots has the same random numbers, so subtract it."""
    scenario = {"kind": "arms", "slots": 1000, "arms": 10, "rewards": "gaussian"}
    scenario["means"] = {"uniform": [-2, 2]}
    policies = {"name": "epsilon-greedy", "epsilon": [0, 0.01, 0.1]}, UCB(c=2)
    full_runs, short_runs = (
        run_study(scenario | {"slots": slots}, *policies, runs=20_000).runs for slots in (1000, 900)
    )
    reward = ((full_runs.reward - short_runs.reward) / 100).groupby(full_runs.cell)
    optimal = (10 * full_runs.best_share - 9 * short_runs.best_share).groupby(full_runs.cell)
    assert_means_agree(reward.mean(), reward.sem(), [1.199, 1.442, 1.451, 1.584], 0.004)
    assert_means_agree(optimal.mean(), optimal.sem(), [0.322, 0.543, 0.754, 0.810], 0.0035)
