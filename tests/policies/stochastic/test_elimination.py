"""Explore-then-commit and the elimination policies against their definitions."""

from math import ceil, log, sqrt

import numpy as np
import pytest

from v2x_sim import Learner
from v2x_sim.policies import ExploreThenCommit, PhasedElimination, SuccessiveElimination

pytestmark = pytest.mark.usefixtures("interpreted")


def sample_rewards(means, slot_count, noise):
    """Return Gaussian rewards with shape (slot, arm). They have no ties between arms."""
    return np.random.default_rng(6).normal(means, noise, (slot_count, len(means)))


def run_policy(policy, rewards, noise):
    slot_count, arm_count = rewards.shape
    learner = Learner(policy, arm_count, slot_count, noise=noise, masked=False)
    arms = []
    for slot_rewards in rewards:
        arms.append(learner.select())
        learner.update(arms[-1], slot_rewards[arms[-1]])
    return arms


def run_reference_etc(rewards, pulls_per_arm):
    slot_count, arm_count = rewards.shape
    arms = [slot % arm_count for slot in range(min(pulls_per_arm * arm_count, slot_count))]
    reward_sums = np.bincount(arms, rewards[range(len(arms)), arms], arm_count)
    return arms + [reward_sums.argmax()] * (slot_count - len(arms))


def test_explore_then_commit_matches_the_reference():
    rewards = sample_rewards([0.2, 0.5, 0.4], 81, 1.0)
    assert run_policy(ExploreThenCommit(m=4), rewards, 1.0) == run_reference_etc(rewards, 4)
    default_m = 9  # (81/3)^⅔
    assert run_policy(ExploreThenCommit(), rewards, 1.0) == run_reference_etc(rewards, default_m)


def test_doubling_restarts_explore_then_commit_at_each_horizon():
    rewards, expected = sample_rewards([0.2, 0.5, 0.4], 255, 1.0), []
    for horizon in 2 ** np.arange(8):
        epoch_rewards = rewards[horizon - 1 : 2 * horizon - 1]
        expected += run_reference_etc(epoch_rewards, ceil((horizon / 3) ** (2 / 3)))
    assert run_policy(ExploreThenCommit(doubling=True), rewards, 1.0) == expected


def test_explore_then_commit_breaks_a_tie_once():
    arms = run_policy(ExploreThenCommit(m=2), np.ones((40, 3)), None)
    assert len(set(arms[6:])) == 1


def test_successive_elimination_matches_the_reference():
    rewards = sample_rewards([0, 2, -2, 1, 0.5], 600, 1.0)
    active_arms = list(range(5))
    samples = [[] for _ in range(5)]
    expected = []
    while len(expected) < 590:
        for arm in active_arms:
            samples[arm].append(rewards[len(expected), arm])
            expected.append(arm)
        radius = sqrt(2 * log(600) / len(samples[active_arms[0]]))
        lower_bound = max(np.mean(samples[arm]) for arm in active_arms) - radius
        active_arms = [arm for arm in active_arms if np.mean(samples[arm]) + radius >= lower_bound]
    assert active_arms == [1]
    assert run_policy(SuccessiveElimination(), rewards, 1.0)[: len(expected)] == expected


def test_phased_elimination_matches_the_reference():
    slot_count, noise = 2000, 0.2
    rewards = sample_rewards([0.1, 0.9, 0.55, 0.72], 2 * slot_count, noise)
    active_arms, expected, active_counts = list(range(4)), [], []
    for phase in 1, 2, 3:
        log_term = log(4 * phase * (phase + 1) * slot_count)
        pulls_per_arm = ceil(2 ** (2 * phase + 4) * noise**2 * log_term)
        phase_arms = active_arms * pulls_per_arm
        phase_rewards = rewards[range(len(expected), len(expected) + len(phase_arms)), phase_arms]
        means = np.bincount(phase_arms, phase_rewards, 4) / pulls_per_arm
        gaps = means[active_arms].max() - means
        active_arms = [arm for arm in active_arms if gaps[arm] < 2**-phase]
        expected += phase_arms
        active_counts.append(len(active_arms))
    assert active_counts == [3, 2, 1]
    expected += active_arms * (slot_count - len(expected))
    assert run_policy(PhasedElimination(), rewards[:slot_count], noise) == expected
