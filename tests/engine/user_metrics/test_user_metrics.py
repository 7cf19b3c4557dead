"""Users' metrics: their inputs, reductions, validation, and path to the report and `tune`."""

import math

import numpy as np
import pytest

import v2x_sim
from tests.network.support import make_short_highway
from tests.support import SHIFT_LARGE, get_arms_and_rewards, record_run, run_study
from v2x_sim import InputError, Metric
from v2x_sim.analysis.report import PAGE, write_report
from v2x_sim.analysis.standings import Standings
from v2x_sim.analysis.tuning import tune
from v2x_sim.policies import UCB, Fixed, Policy, TwoStageSweep

ARMS = SHIFT_LARGE | {"slots": 150}
TRACE = {
    "kind": "trace",
    "values": np.array([[0, -9], [-9, 0], [-2, 0], [0, -4], [0, -1], [-9, 0]]),
    "passes": [1, 1, 2, 2, 2, 2],
    "unit": "db",
    "probes": 1,
}
ROAD = {
    "kind": "road",
    "duration_s": 0.03,
    "choose": "unit",
    "open": {},
    "unit": [{"x_m": 0, "y_m": -17}, {"x_m": 300, "y_m": -17}],
    "vehicle": [{"x_m": 0, "y_m": 6}, {"x_m": 250, "y_m": 6}, {"x_m": 280, "y_m": 9}],
}
METRIC_SOURCE = '''
from v2x_sim import Metric

class Share(Metric):
    """It counts one arm."""
    goal, unit, bounds = "max", "$ & co", (0, 1)
    arm: int = 1

    def compute_slot_values(self, plays):
        return plays.arm == self.arm
'''


class TotalGap(Metric):
    reduction = "sum"

    def compute_slot_values(self, plays):
        return plays.best_mean - plays.mean * (1 - plays.overhead)


class TotalReward(TotalGap):
    def compute_slot_values(self, plays):
        return plays.reward * (1 - plays.overhead)


class MeanLoss(Metric):
    def compute_slot_values(self, plays):
        return plays.best_level_db - plays.level_db


class LongestBurst(Metric):
    reduction, state_size = "max", 1

    def compute_slot_values(self, plays):
        lengths = np.zeros(plays.reward.shape)
        for index, reward in enumerate(plays.reward):
            plays.state[:] = lengths[index] = (plays.state + 1) * (reward == 0)
        return lengths


def assert_builtin_metrics_are_reproduced(scenario, policy):
    has_levels = scenario["kind"] != "arms"
    metrics = [TotalGap, TotalReward, *[MeanLoss] * has_levels]
    runs = run_study(scenario, policy, metrics=metrics, runs=4 if scenario is ARMS else 1).runs
    assert runs.regret.min() > 0
    assert list(runs.total_gap) == pytest.approx(list(runs.regret))
    assert list(runs.total_reward) == pytest.approx(list(runs.reward))
    if has_levels:
        assert list(runs.mean_loss) == pytest.approx(list(runs.loss_db))


def test_compiled_play_log_reproduces_builtin_metrics():
    assert_builtin_metrics_are_reproduced(ARMS, UCB())


@pytest.mark.usefixtures("interpreted_engine")
class TestInterpreted:
    @pytest.mark.parametrize(
        "scenario",
        [
            ARMS | {"plays": 2, "probes": 1, "delay": 3},
            TRACE,
            ROAD,
            ROAD | {"network": {"packets": {"arrivals": "full-buffer"}}, "choose": "beam"},
        ],
    )
    def test_play_log_reproduces_builtin_metrics(self, scenario):
        assert_builtin_metrics_are_reproduced(scenario, UCB())

    def test_overhead_includes_a_networks_requested_measurements(self):
        scenario = ROAD | {"network": {"packets": {"arrivals": "full-buffer"}}, "choose": "beam"}
        assert_builtin_metrics_are_reproduced(scenario, TwoStageSweep())

    def test_failed_policy_does_not_stop_the_others_when_vehicles_arrive(self):
        class Failing(Policy):
            def pick(self):
                return self.arms

        scenario = make_short_highway(duration_s=2, choose="unit")
        with pytest.raises(v2x_sim.StudyFailed) as failure:
            run_study(scenario, Failing(), UCB(), metrics=[TotalGap], runs=1)
        runs = failure.value.results.runs
        assert list(runs.total_gap) == pytest.approx(list(runs.regret))

    def test_metric_changes_no_other_result(self):
        expected = run_study(ARMS, UCB()).runs
        actual = run_study(ARMS, UCB(), metrics=[TotalGap]).runs
        assert actual[expected.columns].equals(expected)

    def test_state_persists_across_chunks(self):
        scenario = {"kind": "arms", "slots": 300, "means": [0.01, 0.5]}
        _, rewards = get_arms_and_rewards(record_run(scenario, Fixed()).samples)
        expected = np.diff([-1, *np.flatnonzero(rewards), 300]).max() - 1
        assert (
            run_study(scenario, Fixed(), metrics=[LongestBurst]).runs.longest_burst[0] == expected
        )
        scenario["means"] = [0, 1]
        assert run_study(scenario, Fixed(), metrics=[LongestBurst]).runs.longest_burst[0] == 300

    def test_state_is_zeroed_at_each_pass(self):
        trace = TRACE | {"values": np.tile([-90, 0], (6, 1))}
        results = run_study(trace, Fixed(), metrics=[LongestBurst])
        assert results.summary.longest_burst[0] == results.passes.slots.max()

    def test_selected_plays_and_run_value_combine(self):
        class LateSlot(Metric):
            def select_plays(self, plays):
                return plays.slot >= 140

            def compute_slot_values(self, plays):
                return plays.slot

            def compute_run_value(self, run):
                return run["late_slot"] + run["pulls_1"]

        assert run_study(ARMS, Fixed(), metrics=[LateSlot]).summary.late_slot[0] == 144.5 + 150

    def test_mean_on_a_trace_has_its_interval_over_passes(self):
        class MeanGap(TotalGap):
            reduction = "mean"

        results = run_study(TRACE, Fixed(), metrics=[MeanLoss, LongestBurst, MeanGap])
        assert list(results.passes.mean_gap) == pytest.approx(list(results.passes.regret_per_slot))
        estimate = Standings(results).get_estimates("mean_loss", [0]).iloc[0]
        assert estimate.mean_loss == pytest.approx(results.summary.loss_db[0])
        assert estimate.mean_loss_low < estimate.mean_loss < estimate.mean_loss_high

    def test_results_rank_and_report_without_the_metric_file(self, tmp_path):
        (path := tmp_path / "share.py").write_text(METRIC_SOURCE)
        keys = {"metrics": [f"{path}:Share"], "sweep": {"metrics.arm": [0, 3]}}
        run_study(ARMS | {"slots": 60}, Fixed(), UCB(), out=tmp_path / "out", **keys)
        path.unlink()
        results = v2x_sim.load(tmp_path / "out")
        assert list(results.summary.share[results.summary.label == "fixed"]) == [1, 0]
        assert results.summary.share_high.max() == 1
        assert list(Standings(results, "share").table.rank_in_scenario) == [0, 1, 1, 0]
        write_report(results, metric="share")
        page = (results.folder / PAGE).read_text(encoding="utf-8")
        assert "Share ($ &amp; co)" in page
        assert "Share (arm = 3). It counts one arm." in page

    def test_tune_optimises_a_user_metric(self):
        policy = {"name": "ucb", "c": {"from": 0.01, "to": 10}}
        study = {"scenario": ARMS | {"slots": 60}, "policy": [policy], "metrics": [TotalGap()]}
        trials = tune(study, budget=8, runs=2, minimise="total_gap", workers=1).trials
        assert (
            trials.total_gap[trials.best].item() == trials.total_gap.min() < trials.total_gap.max()
        )

    @pytest.mark.parametrize(
        ("compute_values", "message"),
        [
            (lambda plays: plays.mean * 0 + 1.2, r"compute_slot_values returned 1.2 at index"),
            (lambda plays: plays.mean * np.nan, "compute_slot_values returned nan"),
            (lambda plays: plays.mean.sum(), r"compute_slot_values returned shape \(\)"),
            (lambda plays: plays.level_db, "raised AttributeError: this scenario has no signal"),
            (lambda plays: plays.context["x"], "there is no context feature x"),
            (lambda plays: np.maximum.accumulate(plays.mean), "other values when .* split"),
            (lambda plays: plays.reward * plays.reward.mean(1, keepdims=True), "other values"),
        ],
    )
    def test_invalid_slot_values_are_an_error_that_names_the_class(self, compute_values, message):
        class Faulty(Metric):
            bounds = 0, 1

            def compute_slot_values(self, plays):
                return compute_values(plays)

        with pytest.raises(InputError, match=f"Faulty.*{message}"):
            run_study(ARMS, UCB(), metrics=[Faulty])

    @pytest.mark.parametrize(
        ("compute_value", "message"),
        [
            (lambda run: math.nan, "compute_run_value returned nan"),
            (lambda run: [0, 1], r"returned shape \(2,\)"),
            (lambda run: 1.2, r"is 1.2 in run 0, outside its bounds \(0, 1\)"),
            (lambda run: run["regert"], "there is no metric regert; try: regret"),
        ],
    )
    def test_invalid_run_value_is_an_error_that_names_the_class(self, compute_value, message):
        class Faulty(Metric):
            bounds = 0, 1

            def compute_run_value(self, run):
                return compute_value(run)

        with pytest.raises(InputError, match=f"Faulty.*{message}"):
            run_study(ARMS, Fixed(), metrics=[Faulty])

    @pytest.mark.parametrize(
        ("keys", "message"),
        [
            ({"metrics": [TotalGap, TotalGap]}, "metrics.2: the column 'total_gap' .* conflicts"),
            ({"metrics": [TotalGap(label="regret_low")]}, "conflicts"),
            ({"metrics": ["regret"]}, "regret is built in"),
            ({"metrics": [Metric]}, "must define compute_slot_values"),
            ({"metrics": [type("Up", (TotalGap,), {"goal": "up"})]}, "Up.goal is 'up'"),
            ({"metrics": [TotalGap], "sweep": {"metrics.label": ["a", "b"]}}, "name or label"),
        ],
    )
    def test_invalid_metric_list_is_rejected(self, keys, message):
        with pytest.raises(InputError, match=message):
            run_study(ARMS, Fixed(), **keys)
