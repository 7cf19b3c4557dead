"""Measures river with the shared parameters. This script runs in its virtual environment."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import workload
from measurement import LearnerMethods, measure_peer
from river import bandit
from workload import Problem

POLICIES = {
    "ucb": partial(bandit.UCB, delta=workload.UCB_C / math.sqrt(2)),
    "thompson": bandit.ThompsonSampling,
    "epsilon-greedy": partial(bandit.EpsilonGreedy, epsilon=workload.EPSILON),
    "exp3": partial(bandit.Exp3, gamma=workload.EXP3_GAMMA),
}

DIFFERENCES = {"epsilon-greedy": "gives every tie to the first arm"}


def create_learner(make_policy: Callable[..., Any], problem: Problem, seed: int) -> LearnerMethods:
    """Return the select and update functions of a new River learner."""
    policy = make_policy(seed=seed)
    return partial(policy.pull, list(range(problem.arm_count))), policy.update


if __name__ == "__main__":
    measure_peer(
        {name: partial(create_learner, make_policy) for name, make_policy in POLICIES.items()},
        DIFFERENCES,
    )
