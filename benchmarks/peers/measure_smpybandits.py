"""Measures SMPyBandits with the shared parameters. This script runs in its virtual environment."""

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import workload
from measurement import LearnerMethods, measure_peer
from workload import Problem

# SMPyBandits imports `jit` from this removed module. Without it, its KL solver is not compiled.
sys.modules["numba.decorators"] = numba
from SMPyBandits import Policies  # noqa: E402

UCB_ALPHA = 2 * workload.UCB_C**2
make_ucb = partial(Policies.UCBalpha, alpha=UCB_ALPHA)


def make_explore_then_commit(problem: Problem) -> Any:
    """Return explore-then-commit with `workload.PULLS_PER_ARM` exploration pulls per arm."""
    policy = Policies.ETC_FixedBudget(problem.arm_count, problem.slot_count)
    policy.max_t = problem.arm_count * workload.PULLS_PER_ARM - 1  # the last exploration slot
    return policy


def make_monitored_ucb(problem: Problem) -> Any:
    """Return M-UCB with the workload's window, threshold and exploration rate."""
    return Policies.Monitored_IndexPolicy(
        problem.arm_count,
        policy=make_ucb,
        w=workload.MONITOR_WINDOW,
        b=workload.MONITOR_THRESHOLD,
        gamma=workload.EXPLORATION_RATE,
    )


def make_cusum_ucb(problem: Problem) -> Any:
    """Return CUSUM-UCB with the workload's drift, warm-up, threshold and exploration rate."""
    policy = Policies.CUSUM_IndexPolicy(
        problem.arm_count,
        policy=make_ucb,
        horizon=problem.slot_count,
        max_nb_random_events=len(problem.phases) - 1,
        epsilon=workload.CUSUM_DRIFT,
        min_number_of_observation_between_change_point=workload.CUSUM_WARMUP,
        use_localization=False,
    )
    # The constructor has no arguments for these two.
    policy.threshold_h, policy.proba_random_exploration = (
        workload.CUSUM_THRESHOLD,
        workload.EXPLORATION_RATE,
    )
    return policy


def make_glr_kl_ucb(problem: Problem) -> Any:
    """Return GLR-klUCB with global restarts and deterministic forced exploration."""
    return Policies.BernoulliGLR_IndexPolicy_WithDeterministicExploration(
        problem.arm_count,
        policy=Policies.klUCB,
        delta=workload.GLR_DELTA,
        alpha0=workload.EXPLORATION_RATE,
        per_arm_restart=False,
        use_localization=False,
    )


POLICIES: dict[str, Callable[[Problem], Any]] = {
    "ucb": lambda problem: make_ucb(problem.arm_count),
    "discounted ucb": lambda problem: Policies.DiscountedUCB(
        problem.arm_count, alpha=UCB_ALPHA, gamma=workload.DISCOUNT
    ),
    # In this class, α is c² and not 2c².
    "windowed ucb": lambda problem: Policies.SWUCB(
        problem.arm_count, tau=workload.WINDOW, alpha=workload.UCB_C**2
    ),
    "kl-ucb": lambda problem: Policies.klUCB(problem.arm_count),
    "thompson": lambda problem: Policies.Thompson(problem.arm_count),
    "discounted thompson": lambda problem: Policies.DiscountedThompson(
        problem.arm_count, gamma=workload.DISCOUNT
    ),
    "moss": lambda problem: Policies.MOSSH(problem.arm_count, horizon=problem.slot_count),
    "ucb-v": lambda problem: Policies.UCBV(problem.arm_count),
    "ucb-tuned": lambda problem: Policies.UCBVtuned(problem.arm_count),
    "epsilon-greedy": lambda problem: Policies.EpsilonGreedy(
        problem.arm_count, epsilon=workload.EPSILON
    ),
    "etc": make_explore_then_commit,
    "exp3": lambda problem: Policies.Exp3(problem.arm_count, gamma=workload.EXP3_GAMMA),
    "exp3s": lambda problem: Policies.Exp3S(
        problem.arm_count, gamma=workload.EXP3_GAMMA, alpha=workload.EXP3S_ALPHA
    ),
    "monitored ucb": make_monitored_ucb,
    "cusum ucb": make_cusum_ucb,
    "glr kl-ucb": make_glr_kl_ucb,
}

DIFFERENCES = {
    "discounted ucb": "is faulty: it rounds its discounted counts down to integers, and discounts"
    " an arm only when it plays it",
    "discounted thompson": "is faulty: it discounts the played arm K times, and the others never",
    "ucb-tuned": "leaves out the cap of ¼ on the variance",
    "epsilon-greedy": "is faulty: it ranks arms by their sums of rewards, and never explores the"
    " last arm",
    "exp3": "first plays each arm once",
    "exp3s": "first plays each arm once",
    "monitored ucb": "is faulty: its test returns a tuple, which is always true, so every full"
    " span raises an alarm",
    "cusum ucb": "tests every tenth reward, counts the warm-up in its sums, keeps the reward that"
    " raised the alarm, and never explores the last arm",
    "glr kl-ucb": "tests every tenth split of every tenth reward, and keeps the reward that raised"
    " the alarm",
}


def create_learner(
    make_policy: Callable[[Problem], Any], problem: Problem, seed: int
) -> LearnerMethods:
    """Return the select and update functions of a new SMPyBandits learner."""
    random.seed(seed)
    np.random.seed([seed, 1])  # noqa: NPY002  (it uses both global generators)
    policy = make_policy(problem)
    policy.startGame()
    return policy.choice, policy.getReward


if __name__ == "__main__":
    np.seterr(all="ignore")  # SMPyBandits divides 0 by 0 for untried arms
    measure_peer(
        {name: partial(create_learner, make_policy) for name, make_policy in POLICIES.items()},
        DIFFERENCES,
    )
