"""Results depend only on the study, and not on how it is executed."""

from unittest import mock

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from tests.support import (
    SHIFT_LARGE,
    assert_results_equal,
    get_arms_and_rewards,
    make_arms_scenario,
    record_run,
    run_study,
)
from v2x_sim import Learner
from v2x_sim.compiler import jit
from v2x_sim.engine import batch_sizes
from v2x_sim.engine.episodes import EpisodeTracker
from v2x_sim.engine.simulation import Simulation
from v2x_sim.policies import UCB, Cusum, Exp3, Fixed, Stay, Thompson
from v2x_sim.study.storage import aggregation

RANDOM_WALK = SHIFT_LARGE | {"walk": {"step": 0.01}}


@pytest.mark.parametrize("scenario", [SHIFT_LARGE, RANDOM_WALK], ids=["scripted", "random-walk"])
def test_results_are_independent_of_worker_count(scenario):
    assert_results_equal(
        *(
            run_study(scenario, UCB(), Exp3(), runs=17_000, workers=worker_count)
            for worker_count in (1, 2)
        )
    )


@pytest.mark.parametrize("scenario", [SHIFT_LARGE, RANDOM_WALK], ids=["scripted", "random-walk"])
def test_results_are_independent_of_other_policies(scenario):
    def select_ucb_rows(table):
        return table[table.label == "ucb"].drop(columns="cell").reset_index(drop=True)

    alone = run_study(scenario, UCB(), runs=300)
    combined = run_study(scenario, Exp3(), UCB(), Thompson(), runs=300)
    for name in "summary", "runs", "curves":
        tables = (select_ucb_rows(getattr(results, name)) for results in (alone, combined))
        assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("is_compiled", [True, False])
def test_copied_agents_give_the_results_of_new_ones(monkeypatch, is_compiled):
    """A world that differs by run puts all policies in one work item."""
    policies = UCB(c=0.1), UCB(c=2), *(UCB(c=c, detector=Cusum(warmup=5)) for c in (0.1, 2)), UCB()
    scenario = RANDOM_WALK | {"slots": 80}
    monkeypatch.setattr(jit, "is_enabled", lambda: is_compiled)
    spy = mock.create_autospec(EpisodeTracker.copy_for, side_effect=EpisodeTracker.copy_for)
    monkeypatch.setattr(EpisodeTracker, "copy_for", spy)
    copied = run_study(scenario, *policies)
    assert spy.call_count == 2
    monkeypatch.setattr(Simulation, "_has_same_environment", lambda *_: False)
    assert_results_equal(copied, run_study(scenario, *policies))


@pytest.mark.parametrize("batch_bytes", [1, 100_000])
def test_results_are_independent_of_batch_size(monkeypatch, batch_bytes):
    expected = run_study(RANDOM_WALK, UCB(), runs=300)
    monkeypatch.setattr(batch_sizes, "BATCH_BYTES", batch_bytes)
    assert_results_equal(expected, run_study(RANDOM_WALK, UCB(), runs=300))


def test_curves_are_independent_of_aggregation_batch_size(monkeypatch):
    policy = {"name": "ucb", "c": [0.1, 0.2, 0.3, 0.4, 0.5]}
    expected = run_study(SHIFT_LARGE, policy)
    monkeypatch.setattr(aggregation, "_CURVES_PER_ROW_GROUP", 2)
    assert_results_equal(expected, run_study(SHIFT_LARGE, policy))


def test_compiled_results_equal_interpreted_results(monkeypatch):
    compiled = run_study(RANDOM_WALK, UCB(), Thompson(), Exp3(), runs=5)
    monkeypatch.setattr(jit, "is_enabled", lambda: False)
    assert_results_equal(compiled, run_study(RANDOM_WALK, UCB(), Thompson(), Exp3(), runs=5))


def test_policy_without_lockstep_is_independent_of_block_size(monkeypatch):
    in_blocks = run_study(RANDOM_WALK, Stay(), runs=70)
    monkeypatch.setattr(batch_sizes, "CACHE_BYTES", 0)
    assert_results_equal(in_blocks, run_study(RANDOM_WALK, Stay(), runs=70))


def test_results_depend_on_the_seed():
    summary = run_study(SHIFT_LARGE, UCB(), runs=50, sweep={"seed": [0, 1]}).summary
    assert summary.regret[0] != summary.regret[1]


def test_policies_use_common_random_numbers():
    def record_plays(policy):
        return get_arms_and_rewards(record_run(make_arms_scenario([0.5, 0.5], 100), policy).samples)

    table = np.column_stack([record_plays(Fixed(arm=name))[1] for name in (1, 2)])
    arms, rewards = record_plays(UCB())
    assert (rewards == table[range(100), arms]).all()
    assert (table[:, 0] != table[:, 1]).any()


@pytest.mark.parametrize("policy", [UCB(), Exp3()], ids=repr)
def test_online_learner_selects_the_same_arms_as_a_study(policy):
    samples = record_run(SHIFT_LARGE, policy).samples
    learner = Learner(policy, arms=5, horizon=400)
    for arm, reward in zip(*get_arms_and_rewards(samples), strict=True):
        assert learner.select() == arm
        learner.update(arm, reward)


def test_rewards_have_their_stated_distribution():
    reward_totals = run_study(make_arms_scenario([0.3], 50), UCB(), runs=20_000).runs.reward
    assert (reward_totals.mean(), reward_totals.var()) == pytest.approx((15, 10.5), rel=0.03)
    sums = run_study(
        make_arms_scenario([-2.0], 4, rewards="gaussian", sigma=3), UCB(), runs=20_000
    ).runs.reward
    assert stats.kstest(sums, stats.norm(-8, 6).cdf).pvalue > 0.001
