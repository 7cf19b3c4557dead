"""The exploration rate of ε-greedy."""

import numpy as np
import pytest

from tests.support import make_arms_scenario, run_study
from v2x_sim.policies import EpsilonGreedy


@pytest.mark.parametrize(
    ("policy", "epsilons"),
    [
        (EpsilonGreedy(epsilon=0.2), np.full(300, 0.2)),
        (EpsilonGreedy(decay=4), np.minimum(1, 4 * 2 / np.maximum(np.arange(300), 1))),
    ],
)
def test_epsilon_greedy_explores_with_probability_epsilon(policy, epsilons):
    """Once the best arm has been played, the other is played in half of the exploration slots."""
    curves = run_study(make_arms_scenario([1, 0], 300), policy, runs=4000).curves
    expected = 1 - epsilons.reshape(100, 3).mean(axis=1) / 2
    assert (abs(curves.best_share - expected) < 4.5 * curves.best_share_se)[10:].all()
