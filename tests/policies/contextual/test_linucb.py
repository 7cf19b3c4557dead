"""LinUCB and its sliding-window and discounted variants, against a NumPy reference."""

from math import inf, sqrt

import numpy as np
import pytest

from tests.policies.support import begin_slot, start_policy
from v2x_sim import Learner
from v2x_sim.policies import Feedback, LinUCB

pytestmark = pytest.mark.usefixtures("interpreted")

C, RIDGE = 0.7, 0.5


def compute_upper_bound(samples, features, current_slot, window=inf, discount=1.0):
    """Return one arm's upper confidence bound. A sample is (slot, features, reward)."""
    gram = squared_weight_gram = RIDGE * np.eye(len(features))
    moment = np.zeros(len(features))
    for slot, sample_features, reward in samples:
        weight = discount ** (current_slot - 1 - slot) if slot >= current_slot - window else 0.0
        outer_product = np.outer(sample_features, sample_features)
        gram = gram + weight * outer_product
        squared_weight_gram = squared_weight_gram + weight**2 * outer_product
        moment += weight * reward * sample_features
    solution = np.linalg.solve(gram, features)
    return solution @ moment + C * sqrt(solution @ squared_weight_gram @ solution)


@pytest.mark.parametrize("memory", [{}, {"window": 15}, {"discount": 0.9}], ids=str)
@pytest.mark.parametrize(("delay", "vehicle_count"), [(0, 1), (4, 1), (2, 3)])
@np.errstate(over="ignore")
def test_linucb_bounds_match_the_reference(memory, delay, vehicle_count):
    policy = LinUCB(c=C, ridge=RIDGE, **memory)
    learner = start_policy(
        policy, 3, context=("a", "x_m"), delay=delay, max_agents_per_learner=vehicle_count
    )
    rng, plays, samples_by_arm = np.random.default_rng(0), [], [[], [], []]
    contexts = rng.normal([0, 500], [1, 10], (50, vehicle_count, 2))
    for slot in range(50):
        for context in contexts[slot]:
            begin_slot(learner, context)
            features = np.array([1, context[0], (context[1] - contexts[0, 0, 1]) / 10])
            expected = [
                compute_upper_bound(samples, features, slot, **memory) for samples in samples_by_arm
            ]
            np.testing.assert_allclose(learner.upper_bounds, expected, atol=1e-9)
            arm = learner.pick()
            assert expected[arm] == pytest.approx(max(expected))
            plays.append((slot, arm, features, rng.random()))
        learner.dispatch_slot_end()
        for play_slot, arm, features, reward in plays:
            if play_slot == slot - delay and play_slot % 7:  # every seventh slot's feedback is lost
                learner.dispatch_feedback(Feedback(arm, reward, play_slot, 1.0, np.nan))
                samples_by_arm[arm].append((play_slot, features, reward))
        if slot == 30:
            learner.dispatch_arm_reset(1)
            samples_by_arm[1] = []
            plays = [play for play in plays if play[1] != 1]


def test_linucb_recovers_from_a_change_point_only_with_a_window_or_discount():
    def measure_final_regret(**memory):
        learner = Learner(LinUCB(c=0.3, **memory), 2, context=("a",), noise=0.1)
        rng, regrets = np.random.default_rng(0), []
        for slot, feature in enumerate(rng.uniform(-1, 1, 900)):
            means = np.array([feature, -feature]) * (1 if slot < 700 else -1)
            arm = learner.select(context=[feature])
            learner.update(arm, rng.normal(means[arm], 0.1))
            regrets.append(means.max() - means[arm])
        return np.mean(regrets[-100:])

    assert measure_final_regret(window=60) < 0.05
    assert measure_final_regret(discount=0.96) < 0.05
    assert measure_final_regret() > 0.3


def test_linucb_rejects_feedback_later_than_the_delay():
    learner = Learner(LinUCB(), 2, context=("a",))
    first_arm = learner.select(context=[0])
    learner.select(context=[1])
    with pytest.raises(ValueError, match="longer delay"):
        learner.update(first_arm, 1.0, slot=0)
