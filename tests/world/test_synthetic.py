"""Tests of the means and the availability that a synthetic scenario generates."""

import numpy as np
import pytest
from scipy import stats

from tests.support import make_arms_scenario, run_study
from v2x_sim.policies import Fixed
from v2x_sim.world.synthetic import world
from v2x_sim.world.synthetic.scenario import SyntheticScenario


def collect_chunk_field(scenario, runs=range(1), field="means"):
    """Return a field of all chunks, with shape (slot, run, arm)."""
    world = SyntheticScenario.model_validate(scenario).build()
    return np.concatenate(
        [
            np.broadcast_to(getattr(chunk, field), (chunk.slot_count, len(runs), world.task.arms))
            for chunk in world.iter_chunks(0, runs)
        ]
    )


def compute_single_arm_means(slot_count, *shifts):
    return collect_chunk_field(make_arms_scenario([1], slot_count, shift=list(shifts)))[:, 0, 0]


def test_abrupt_shift_changes_the_mean_in_one_slot():
    assert compute_single_arm_means(5, {"after": 2, "means": [0.25]}).tolist() == [
        1,
        1,
        0.25,
        0.25,
        0.25,
    ]


def test_linear_shift_interpolates_over_its_duration():
    assert compute_single_arm_means(7, {"after": 1, "means": [0], "over": 4}).tolist() == [
        1,
        0.75,
        0.5,
        0.25,
        0,
        0,
        0,
    ]


def test_exponential_shift_decays_to_exactly_its_target():
    means = compute_single_arm_means(
        1000, {"after": 3, "means": [0.2], "over": 12.5, "shape": "exponential"}
    )
    np.testing.assert_allclose(means[2:], 0.2 + 0.8 * np.exp(-np.arange(998) / 12.5), atol=1e-15)
    assert means[-1] == 0.2


def test_shift_supersedes_an_unfinished_transition():
    first_shift, second_shift = (
        {"after": 1, "means": [0], "over": 8},
        {"after": 5, "means": [1], "over": 2},
    )
    assert compute_single_arm_means(12, first_shift, second_shift).tolist() == [
        1,
        0.875,
        0.75,
        0.625,
        0.5,
        0.75,
        *[1] * 6,
    ]


def test_random_change_point_is_uniform_and_common_to_means_and_availability():
    shift = {"after": {"uniform": [3, 6]}, "means": [0, 0], "available": [True, False]}
    scenario = make_arms_scenario([1, 1], 10, shift=[shift])
    after = collect_chunk_field(scenario, range(2000))[..., 0].sum(axis=0)
    assert (
        after == collect_chunk_field(scenario, range(2000), "available")[..., 1].sum(axis=0)
    ).all()
    assert set(after) == {3, 4, 5, 6}
    assert stats.chisquare(np.unique(after, return_counts=True)[1]).pvalue > 0.001


@pytest.mark.usefixtures("interpreted")
def test_recovery_is_measured_from_each_runs_change_point():
    scenario = make_arms_scenario(
        [1, 0], 30, shift=[{"after": {"uniform": [3, 20]}, "means": [0, 1]}]
    )
    runs = run_study(scenario, Fixed(), runs=20).runs
    assert (runs.regret_after_shift_1 == 30 - runs.reward).all()
    assert (runs.recovery_slots_1 == runs.regret).all()
    assert runs.regret.nunique() > 5


def test_random_means_are_uniform_and_independent():
    means = collect_chunk_field(
        make_arms_scenario([0.5, *[{"uniform": [0.2, 0.4]}] * 2], 1), range(2000)
    )[0]
    assert (means[:, 0] == 0.5).all()
    assert stats.kstest(means[:, 1], stats.uniform(0.2, 0.2).cdf).pvalue > 0.001
    assert abs(np.corrcoef(means[:, 1], means[:, 2])[0, 1]) < 0.1


def test_periodic_means_are_phase_shifted_and_clipped():
    means = collect_chunk_field(
        make_arms_scenario([0.5, 0.8], 5, periodic={"period": 4, "amplitude": 0.3})
    )[:, 0]
    np.testing.assert_allclose(means.T, [[0.5, 0.8, 0.5, 0.2, 0.5], [0.8, 0.5, 0.8, 1, 0.8]])


def test_random_walk_is_gaussian_or_reflected_at_the_bounds():
    unbounded = collect_chunk_field(
        make_arms_scenario([2, 2], 101, rewards="gaussian", walk={"step": [0.1, 0]}), range(1000)
    )
    assert (unbounded[0] == 2).all()
    assert (unbounded[..., 1] == 2).all()
    assert stats.kstest(unbounded[100, :, 0], stats.norm(2, 1).cdf).pvalue > 0.001
    reflected = collect_chunk_field(make_arms_scenario([0.9], 101, walk={"step": 0.2}), range(1000))
    assert stats.kstest(reflected[100, :, 0], "uniform").pvalue > 0.001


def test_gilbert_elliott_chain_is_stationary_with_the_configured_sojourn_times():
    markov = {"bad_means": 0.1, "good_slots": 12, "bad_slots": 4}
    is_bad = (
        collect_chunk_field(make_arms_scenario([0.9, 0.6], 200, markov=markov), range(2000)) == 0.1
    )
    assert (is_bad[0].mean(), is_bad[-1].mean()) == pytest.approx((0.25, 0.25), abs=0.025)
    assert (~is_bad[1:])[is_bad[:-1]].mean() == pytest.approx(1 / 4, rel=0.02)
    assert is_bad[1:][~is_bad[:-1]].mean() == pytest.approx(1 / 12, rel=0.02)


def test_run_is_independent_of_its_batch_and_chunk_size(monkeypatch):
    scenario = make_arms_scenario(
        [{"uniform": [0, 1]}] * 2,
        90,
        shift=[
            {"after": {"uniform": [5, 30]}, "means": {"uniform": [0, 1]}, "over": 40},
            {"after": {"uniform": [31, 50]}, "means": [0.1, 0.2], "over": 7},
        ],
        walk={"step": 0.01},
        markov={"good_slots": 9, "bad_slots": 3},
    )
    batched_means = collect_chunk_field(scenario, range(10))
    monkeypatch.setattr(world, "_MAX_VARYING_CHUNK_VALUES", 7)
    assert (collect_chunk_field(scenario, range(7, 8))[:, 0] == batched_means[:, 7]).all()
