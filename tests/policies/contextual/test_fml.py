"""FML's exploration rule, and its rejection of memories in which it would never exploit."""

from math import log

import numpy as np
import pytest

from tests.policies.support import start_policy
from v2x_sim import InputError, Learner
from v2x_sim.policies import FML, ArmLayout, Discounted, Windowed
from v2x_sim.policies.contextual import fml

pytestmark = pytest.mark.usefixtures("interpreted")

TOO_SHORT_MEMORIES = [Windowed(3), Windowed(50), Windowed(200), Discounted(0.5), Discounted(0.99)]


def test_fml_explores_below_the_threshold_of_each_bin_and_otherwise_exploits():
    learner = Learner(FML(explore=0.2), 3, context=("x_m", "y_m"))
    rng, exploit_count = np.random.default_rng(0), 0
    pull_counts, reward_sums = np.zeros((2, 2, 3))  # each with shape (bin, arm)
    for x_m in rng.uniform(0, 8, 400):
        arm, bin_index = learner.select(context=[x_m, 1]), int(x_m // 4)
        t = max(pull_counts[bin_index].sum(), 1)
        is_underexplored = pull_counts[bin_index] <= 0.2 * t**0.4 * log(t)
        if is_underexplored.any():
            assert is_underexplored[arm]
        else:
            means = reward_sums[bin_index] / pull_counts[bin_index]
            assert means[arm] == means.max()
            exploit_count += 1
        reward = float(rng.random() < (0.9 if arm == bin_index else 0.3))
        learner.update(arm, reward)
        pull_counts[bin_index, arm] += 1
        reward_sums[bin_index, arm] += reward
    assert 300 < exploit_count < 380


def measure_suboptimal_fraction(policy):
    """Return the steady-state plays of 4 suboptimal arms out of 5, relative to random selection."""
    learner, arms = Learner(policy, 5), []
    for _ in range(1500):
        arms.append(learner.select())
        learner.update(arms[-1], float(arms[-1] == 0))
    return np.count_nonzero(arms[-800:]) / 800 / (4 / 5)


@pytest.mark.parametrize("memory", TOO_SHORT_MEMORIES, ids=repr)
def test_fml_rejects_a_memory_in_which_it_performs_like_random(memory, monkeypatch):
    policy = FML(context={}, memory=memory)
    with pytest.raises(InputError, match=r"with (window|discount)=.*decrease explore or z"):
        Learner(policy, 5)
    monkeypatch.setattr(fml, "MAX_EXPLORATION_FRACTION", np.inf)
    assert measure_suboptimal_fraction(policy) > 0.9


@pytest.mark.parametrize("memory", [Windowed(200), Discounted(0.99)], ids=repr)
@pytest.mark.parametrize("parameters", [{"explore": 0.05}, {"z": 0.4}], ids=str)
def test_fml_exploits_with_a_short_memory_and_a_lower_threshold(memory, parameters):
    assert measure_suboptimal_fraction(FML(context={}, memory=memory, **parameters)) < 0.4


@pytest.mark.parametrize(
    ("memory", "task_fields"),
    [
        (Windowed(2000), {}),
        (Discounted(1.0), {}),
        (Windowed(200), {"max_slots": 150}),
        (Windowed(200), {"max_agents_per_learner": 20}),
        (Windowed(200), {"grid": ArmLayout(sites=2, columns=3)}),
    ],
    ids=str,
)
def test_fml_accepts_a_memory_in_which_it_can_exploit(memory, task_fields):
    learner = start_policy(FML(context={}, memory=memory), 6, **task_fields)
    assert learner.explore == 1 / 6
