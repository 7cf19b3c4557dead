"""Measures MABWiser with the shared parameters. This script runs in its virtual environment."""

import itertools
import math
import random
from functools import partial
from typing import Any

import numpy as np
import workload
from mabwiser.mab import MAB, LearningPolicy
from measurement import LearnerMethods, measure_peer
from workload import Problem

POLICIES = {
    "ucb": LearningPolicy.UCB1(alpha=workload.UCB_C / math.sqrt(2)),
    "thompson": LearningPolicy.ThompsonSampling(),
    "epsilon-greedy": LearningPolicy.EpsilonGreedy(epsilon=workload.EPSILON),
}

DIFFERENCES = {"epsilon-greedy": "gives every tie to the first arm"}


def create_learner(policy: Any, problem: Problem, seed: int) -> LearnerMethods:
    """Return the select and update functions of a new MABWiser learner."""
    arms = list(range(problem.arm_count))
    # MABWiser's UCB never plays an untried arm and breaks ties by order, so a shuffled pass starts.
    initial_arms = []
    if isinstance(policy, LearningPolicy.UCB1):
        initial_arms = arms = random.Random(seed).sample(arms, len(arms))
    bandit = MAB(arms, policy, seed=seed)
    bandit.fit([], [])
    choices = itertools.chain(initial_arms, iter(bandit.predict, None))

    def update_bandit(arm: int, reward: float) -> None:
        bandit.partial_fit(np.array([arm]), np.array([reward]))

    return partial(next, choices), update_bandit


if __name__ == "__main__":
    measure_peer(
        {name: partial(create_learner, policy) for name, policy in POLICIES.items()}, DIFFERENCES
    )
