"""Index policies and arm statistics against reference implementations, decision for decision."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.policies import reference_policies
from tests.support import get_arms_and_rewards, make_arms_scenario, record_run
from v2x_sim import Learner
from v2x_sim.cli.options import parse_overrides
from v2x_sim.policies import KLUCB, MOSS, UCB, Discounted, Greedy, Policy, Windowed
from v2x_sim.policies.stochastic.kl_ucb import compute_kl_upper_bound
from v2x_sim.study.spec import policy_registry
from v2x_sim.study.spec.plugin_loader import PluginLoader

pytestmark = pytest.mark.usefixtures("interpreted")

ARM_COUNT, SLOT_COUNT = 4, 120
MEANS = np.repeat([[0.1, 0.85, 0.3, 0.5], [0.1, 0.1, 0.3, 0.5]], SLOT_COUNT // 2, axis=0)
REWARDS = (np.random.default_rng(1).random(MEANS.shape) < MEANS).astype(float)
INDEX_FUNCTIONS = reference_policies.make_index_functions(ARM_COUNT, SLOT_COUNT)
MEMORIES = [{}, {"discount": 0.9}, {"window": 17}]

compute_scores = partial(reference_policies.compute_scores, arm_count=ARM_COUNT)


def build_policy(specification, **memory):
    name, *overrides = specification.split()
    return policy_registry.build_policy(
        policy_registry.list_builtin_classes(Policy)[name],
        parse_overrides(overrides) | memory,
        PluginLoader(Path()),
    )


def assert_maximizes_scores(policy, score_function, delay=0, rewards=REWARDS, **task):
    """Assert that each selected arm maximises `score_function(delivered_history, slot)`."""
    learner, history = Learner(policy, ARM_COUNT, SLOT_COUNT, **task), []
    for slot in range(SLOT_COUNT):
        scores = score_function(history[: max(0, slot - delay)], slot)
        arm = learner.select()
        assert scores[arm] >= scores.max() - 1e-9, f"slot {slot}"
        history.append((slot, arm, rewards[slot, arm]))
        if slot >= delay:
            play_slot, played_arm, reward = history[slot - delay]
            learner.update(played_arm, reward, slot=play_slot)


@pytest.mark.parametrize("memory", MEMORIES, ids=str)
@pytest.mark.parametrize("specification", INDEX_FUNCTIONS)
def test_index_policy_selects_the_highest_index(specification, memory):
    score_function = partial(compute_scores, INDEX_FUNCTIONS[specification], **memory)
    assert_maximizes_scores(build_policy(specification, **memory), score_function)


@pytest.mark.parametrize("memory", MEMORIES, ids=str)
def test_delayed_feedback_is_aged_from_the_slot_of_its_play(memory):
    score_function = partial(compute_scores, INDEX_FUNCTIONS["ucb c=0.4"], **memory)
    assert_maximizes_scores(build_policy("ucb c=0.4", **memory), score_function, delay=5)


def test_window_drops_feedback_as_old_as_its_length():
    window = 6
    learner = Learner(build_policy("ucb c=0.4", window=window), ARM_COUNT, SLOT_COUNT)
    delays = np.random.default_rng(0).choice([0, window - 1, window], SLOT_COUNT)
    delivery_slots = np.arange(SLOT_COUNT) + delays
    history = []
    for slot in range(SLOT_COUNT):
        delivered = [play for play in history if delivery_slots[play[0]] < slot]
        scores = compute_scores(INDEX_FUNCTIONS["ucb c=0.4"], delivered, slot, window=window)
        arm = learner.select()
        assert scores[arm] >= scores.max() - 1e-9, f"slot {slot}"
        history.append((slot, arm, REWARDS[slot, arm]))
        for history_index in np.flatnonzero(delivery_slots == slot):
            play_slot, played_arm, reward = history[history_index]
            learner.update(played_arm, reward, slot=play_slot)


@pytest.mark.parametrize("memory", MEMORIES, ids=str)
@pytest.mark.parametrize("specification", INDEX_FUNCTIONS)
def test_recorded_scores_equal_the_reference_indices(specification, memory):
    """An index can be slightly wrong without changing any decision, so compare the values."""
    scenario = make_arms_scenario([0.1, 0.85, 0.3, 0.5], SLOT_COUNT, delay=2)
    samples = record_run(scenario, build_policy(specification, **memory), scores=True).samples
    history = list(zip(range(SLOT_COUNT), *get_arms_and_rewards(samples), strict=True))
    for slot in range(2, SLOT_COUNT, 7):
        expected = compute_scores(
            INDEX_FUNCTIONS[specification], history[: slot - 2], slot, **memory
        )
        np.testing.assert_allclose(samples["scores"][slot, 0], expected, atol=1e-7)


def test_ucb_tuned_uses_the_variance_after_many_pulls():
    scenario = make_arms_scenario([0.99], 400)
    samples = record_run(scenario, build_policy("ucb-tuned"), scores=True).samples
    history = list(zip(range(400), *get_arms_and_rewards(samples), strict=True))
    expected = compute_scores(INDEX_FUNCTIONS["ucb-tuned"], history[:-1], 399, arm_count=1)
    np.testing.assert_allclose(samples["scores"][-1, 0], expected, atol=1e-9)


@pytest.mark.parametrize("initial", [0.0, 5.0])
@pytest.mark.parametrize("memory", MEMORIES, ids=str)
def test_greedy_selects_the_highest_mean_or_initial_value(initial, memory):
    def compute_estimates(history, slot):
        statistics = reference_policies.compute_arm_statistics(history, slot, ARM_COUNT, **memory)
        return np.array([mean if pulls else initial for pulls, mean, _ in statistics])

    policy = build_policy(f"greedy initial={initial}", **memory)
    gaussian_rewards = MEANS + np.random.default_rng(2).normal(size=MEANS.shape)
    assert_maximizes_scores(policy, compute_estimates, rewards=gaussian_rewards, noise=1.0)


def test_greedy_with_a_step_selects_the_highest_moving_average():
    def compute_estimates(history, slot):
        estimates = np.full(ARM_COUNT, 2.0)
        for _, arm, reward in history:
            estimates[arm] += 0.2 * (reward - estimates[arm])
        return estimates

    assert_maximizes_scores(Greedy(initial=2, step=0.2), compute_estimates)


@pytest.mark.parametrize("memory", MEMORIES, ids=str)
def test_multiple_plays_select_the_highest_indices(memory):
    learner = Learner(build_policy("kl-ucb", **memory), ARM_COUNT, SLOT_COUNT, plays=2)
    history = []
    for slot in range(SLOT_COUNT):
        scores = compute_scores(INDEX_FUNCTIONS["kl-ucb"], history, slot, **memory)
        arms = learner.select()
        assert len(set(arms)) == 2
        np.testing.assert_allclose(scores[arms], np.sort(scores)[:-3:-1], atol=1e-9)
        for arm in arms:
            history.append((slot, arm, REWARDS[slot, arm]))
            learner.update(arm, REWARDS[slot, arm])


def test_kl_upper_bound_matches_a_root_finder_over_its_domain():
    for mean in 0, 1e-12, 1e-4, *np.linspace(0.01, 0.99, 40), 1 - 1e-6, 1:
        for max_divergence in 0, 1e-9, 1e-5, *np.geomspace(1e-3, 80, 80), 1e250:
            expected = reference_policies.solve_kl_bound(mean, max_divergence)
            assert compute_kl_upper_bound(mean, max_divergence) == pytest.approx(expected, abs=1e-9)


def test_overridden_index_is_not_pruned_by_the_inherited_ceiling():
    class LowestMean(KLUCB):
        def index(self, statistics, arm):
            return 5 - statistics.mean(arm)

    assert_maximizes_scores(LowestMean(), partial(compute_scores, lambda n, m, v, t: 5 - m))


def test_discounted_statistics_do_not_underflow():
    """After 3,000 slots at γ = ½, an unplayed arm's count is far below the smallest float."""
    learner = Learner(Greedy(initial=0.9, memory=Discounted(0.5)), 2)
    learner.update(learner.select([True, False]), 0.25)
    for _ in range(3000):
        assert learner.select() == 1  # arm 0 must not count as untried
        learner.update(1, 0.5)
    for reward in 0.3, 0.0:
        learner.update(learner.select([False, True]), reward)
    assert learner.select() == 0  # its mean is still 0.25


def test_window_of_one_slot_holds_only_the_last_reward():
    learner = Learner(UCB(memory=Windowed(1)), 2)
    arms = []
    for _ in range(10):
        arms.append(learner.select())
        learner.update(arms[-1], 1.0)
    assert np.diff(arms).all()


def test_moss_index_is_unchanged_by_an_overridden_update():
    class LastArmRecorder(MOSS):
        def update(self, feedback):
            self.last_arm = feedback.arm

    def compute_index(n, m, v, t):
        return m + np.sqrt(max(0, np.log(SLOT_COUNT / ARM_COUNT / n)) / n)

    assert_maximizes_scores(LastArmRecorder(), partial(compute_scores, compute_index))
