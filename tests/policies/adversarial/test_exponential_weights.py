"""The exponential-weights policies against reference implementations.

A reference is a generator: it yields the arm probabilities, and is sent (arm, reward).
"""

from functools import partial
from math import ceil, e, exp, log, sqrt

import numpy as np
import pytest

from tests.policies.support import begin_slot, start_policy
from tests.support import get_arms_and_rewards, make_arms_scenario, record_run, run_study
from v2x_sim.policies import Exp3, Exp3IX, Exp3S, Exp4, Feedback, Rexp3

K, T = 3, 200  # the arm count and the horizon
MEANS = [0.2, 0.8, 0.5]
ADVICE = np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7]])
DEFAULT_ADVICE = np.vstack([np.eye(K), np.full(K, 1 / K)])
EPOCH_SLOTS = ceil((K * log(K)) ** (1 / 3) * (T / 2) ** (2 / 3))


def run_exp3(gamma, eta=None, alpha=0.0, epoch_slots=T):
    while True:
        weights = np.ones(K)
        for _ in range(epoch_slots):
            probabilities = (1 - gamma) * weights / weights.sum() + gamma / K
            arm, reward = yield probabilities
            shared_weight = e * alpha / K * weights.sum()
            weights[arm] *= exp((eta or gamma / K) * reward / probabilities[arm])
            weights += shared_weight


def run_exp3_ix(eta):
    losses = np.zeros(K)
    while True:
        weights = np.exp(-eta * (losses - losses.min()))
        probabilities = weights / weights.sum()
        arm, reward = yield probabilities
        losses[arm] += (1 - reward) / (probabilities[arm] + eta / 2)


def run_exp4(advice):
    expert_weights = np.full(len(advice), 1 / len(advice))
    eta = sqrt(2 * log(len(advice)) / (K * T))
    while True:
        probabilities = expert_weights @ advice
        arm, reward = yield probabilities
        estimates = np.ones(K)
        estimates[arm] = 1 - (1 - reward) / probabilities[arm]
        expert_weights *= np.exp(eta * advice @ estimates)
        expert_weights /= expert_weights.sum()


def compute_gamma(horizon):
    return sqrt(K * log(K) / ((e - 1) * horizon))


CASES = {
    "exp3": (Exp3(), partial(run_exp3, compute_gamma(T))),
    "exp3 eta": (Exp3(gamma=0.2, eta=2.5), partial(run_exp3, 0.2, eta=2.5)),
    "exp3s": (Exp3S(gamma=0.3, alpha=0.01), partial(run_exp3, 0.3, alpha=0.01)),
    "rexp3": (
        Rexp3(variation=2),
        partial(run_exp3, compute_gamma(EPOCH_SLOTS), epoch_slots=EPOCH_SLOTS),
    ),
    "exp3-ix": (Exp3IX(), partial(run_exp3_ix, sqrt(2 * log(K + 1) / (K * T)))),
    "exp4": (Exp4(experts=ADVICE.tolist()), partial(run_exp4, ADVICE)),
    "exp4 default": (Exp4(), partial(run_exp4, DEFAULT_ADVICE)),
}


@pytest.mark.parametrize("name", CASES)
def test_policy_samples_from_the_reference_distribution(name):
    policy, start_reference = CASES[name]
    excess_pulls, variances = np.zeros((2, K))
    for run_index in range(3):
        samples = record_run(make_arms_scenario(MEANS, T), policy, run_index, scores=True).samples
        arms, rewards = get_arms_and_rewards(samples)
        reference = start_reference()
        probabilities = next(reference)
        for arm, reward, weights in zip(arms, rewards, samples["scores"][:, 0], strict=True):
            np.testing.assert_allclose(weights / weights.sum(), probabilities, atol=1e-9)
            excess_pulls += (np.arange(K) == arm) - probabilities
            variances += probabilities * (1 - probabilities)
            probabilities = reference.send((arm, reward))
    assert (abs(excess_pulls) < 4 * np.sqrt(variances)).all()


def test_exp3_recovers_a_weight_below_the_float_range():
    """At the change point, the second arm's weight is e^−100000 times the first's."""
    shift = {"after": 2_500_000, "means": [0.1, 0.9]}
    scenario = make_arms_scenario([0.9, 0.1], 10**7, shift=[shift])
    curve = run_study(scenario, Exp3(gamma=0.1), runs=4).curves.set_index("slot").best_share
    actual = curve[[2_000_000, 4_000_000, 10**7]].tolist()
    assert actual == pytest.approx([0.95, 0.05, 0.95], abs=0.01)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("delay", [0, 3])
def test_exp4_updates_with_the_advice_from_the_slot_of_the_play(delay):
    rules = [{"a": 1.0}, {"a": -1.0, "constant": 3.0}, {"b": 4.0, "constant": -1.0}]
    learner = start_policy(Exp4(rules=rules), 4, context=("a", "b"), delay=delay)
    rng, expert_weights, plays = np.random.default_rng(0), np.ones(4), []
    for slot in range(60):
        a, b = rng.uniform(0, 3), rng.uniform(0, 2)
        begin_slot(learner, (a, b))
        advised_arms = np.rint([a, 3 - a, 4 * b - 1]).clip(0, 3).astype(int)
        advice = np.vstack([np.eye(4)[advised_arms], np.full(4, 1 / 4)])
        probabilities = expert_weights @ advice / expert_weights.sum()
        scores = np.array([learner.score(arm) for arm in range(4)])
        np.testing.assert_allclose(scores / scores.sum(), probabilities, atol=1e-9)
        arm = rng.choice(4, p=probabilities)
        reward = float(arm == advised_arms[1])
        plays.append((advice, Feedback(arm, reward, slot, probabilities[arm], np.nan)))
        learner.dispatch_slot_end()
        if slot >= delay:
            advice, feedback = plays[slot - delay]
            learner.dispatch_feedback(feedback)
            estimates = 1 - np.eye(4)[feedback.arm] * (1 - feedback.reward) / feedback.chance
            expert_weights *= np.exp(sqrt(2 * log(4) / (4 * 100)) * advice @ estimates)
    assert expert_weights.argmax() == 1
