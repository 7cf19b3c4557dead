"""Each metric equals a direct computation from the recorded slots."""

from itertools import pairwise
from typing import ClassVar

import numpy as np
import pytest

from tests.support import SHIFT_LARGE, make_arms_scenario, record_run, run_study
from v2x_sim.engine.oracles import BestFixed, Oracle
from v2x_sim.policies import UCB, Fixed, Monitor, Policy, Random
from v2x_sim.world.trace import TraceScenario

pytestmark = pytest.mark.usefixtures("interpreted")


class Scripted(Policy):
    """Selects `order[slot]` in each slot."""

    order: list[int] = []  # noqa: RUF012

    def pick(self):
        return self.order[self.slot.number]


def get_first_run_metrics(result):
    return {name: values[0] for name, values in result.metrics.items()}


def test_metrics_equal_a_direct_computation():
    result = record_run(SHIFT_LARGE | {"switch_cost": 0.25}, UCB(c=0.5))
    arms, means = result.samples["arms"][:, 0, 0], result.samples["means"]
    gaps, metrics = means.max(axis=1) - means[range(400), arms], get_first_run_metrics(result)
    switches = np.count_nonzero(np.diff(arms))
    assert metrics["regret"] == pytest.approx(gaps.sum())
    assert metrics["regret_per_slot"] == pytest.approx(gaps.mean())
    assert metrics["regret_after_shift_1"] == pytest.approx(gaps[50:].sum())
    assert metrics["best_share"] == (gaps == 0).mean()
    assert (metrics["switches"], metrics["switching_cost"]) == (switches, switches / 4)
    assert metrics["reward"] == result.samples["totals"][-1, 0, 1] - switches / 4
    assert [metrics[f"pulls_{n}"] for n in range(1, 6)] == np.bincount(arms).tolist()


def test_curves_are_the_mean_and_error_of_the_runs():
    results = run_study(make_arms_scenario([0.2, 0.8], 250), UCB(), runs=3)
    samples = [
        record_run(make_arms_scenario([0.2, 0.8], 250), UCB(), run_index).samples
        for run_index in range(3)
    ]
    regret = np.array([run_samples["totals"][:, 0, 0] for run_samples in samples])[
        :, results.curves.slot - 1
    ]
    assert results.curves.slot.tolist() == [*range(3, 250, 3), 250]
    np.testing.assert_allclose(results.curves.regret, regret.mean(axis=0))
    np.testing.assert_allclose(
        results.curves.regret_se, regret.std(axis=0, ddof=1) / 3**0.5, atol=1e-7
    )
    hits = (
        np.array([run_samples["arms"][:249, 0, 0] for run_samples in samples])
        .reshape(3, -1, 3)
        .mean(axis=2)
    )
    np.testing.assert_allclose(results.curves.best_share[:-1], hits.mean(axis=0))
    assert results.curves.regret_high.iloc[-1] == pytest.approx(results.summary.regret_high[0])


def test_ties_count_as_best():
    assert (
        get_first_run_metrics(record_run(make_arms_scenario([0.45, 0.3, 0.45], 10), Fixed(arm=3)))[
            "best_share"
        ]
        == 1
    )


@pytest.mark.parametrize(
    ("after_shift", "slots", "never_recovered"),
    [
        ([1] * 60, 0, 0),
        ([0] * 23 + [1] * 37, 23, 0),
        ([1, 1, 1, 1, 0] * 12, 3, 0),  # 16 of 20 is enough
        ([1, 1, 1, 0] * 15, 60, 1),  # 15 of 20 is not, so the whole segment is counted
        ([0] * 45 + [1] * 15, 60, 1),
    ],
)
def test_recovery_time_requires_16_of_20_optimal_selections(after_shift, slots, never_recovered):
    scenario = make_arms_scenario([1, 0], 90, shift=[{"after": 30, "means": [0, 1]}])
    metrics = get_first_run_metrics(record_run(scenario, Scripted(order=[0] * 30 + after_shift)))
    assert (metrics["recovery_slots_1"], metrics["never_recovered_1"]) == (slots, never_recovered)


def test_detector_metrics_count_alarms_and_delay():
    """The detector sees 0.1 → 0 as no change, and fires on the third reward after 0 → 1."""
    shifts = [{"after": 20, "means": [1e-9]}, {"after": 40, "means": [1]}]
    policy = UCB(detector=Monitor(span=8, threshold=2.5, explore=0))
    metrics = get_first_run_metrics(record_run(make_arms_scenario([0], 60, shift=shifts), policy))
    names = "alarms", "false_alarms", "missed_changes", "detection_delay"
    assert [metrics[name] for name in names] == [1, 0, 1, 3]
    assert (
        get_first_run_metrics(
            record_run(make_arms_scenario([0], 60, shift=shifts, delay=4), policy)
        )["detection_delay"]
        == 7
    )
    noisy_metrics = get_first_run_metrics(
        record_run(make_arms_scenario([0.5], 200), UCB(detector=Monitor(span=4, threshold=1)))
    )
    assert noisy_metrics["false_alarms"] == noisy_metrics["alarms"] > 0


def test_multiple_play_regret_is_against_the_top_k_arms():
    result = record_run(make_arms_scenario([0.9, 0.1, 0.6, 0.3], 50, plays=2), Random())
    arms, means = result.samples["arms"][:, 0], np.array([0.9, 0.1, 0.6, 0.3])
    metrics = get_first_run_metrics(result)
    assert (arms[:, 0] != arms[:, 1]).all()
    assert metrics["regret"] == pytest.approx(50 * 1.5 - means[arms].sum())
    assert metrics["regret_per_slot"] == pytest.approx(metrics["regret"] / 50)
    assert metrics["best_share"] == (means[arms] >= 0.6).mean()
    assert metrics["switches"] == sum(len({*new} - {*old}) for old, new in pairwise(arms))
    assert (
        get_first_run_metrics(
            record_run(make_arms_scenario([0.9, 0.1, 0.6, 0.3], 50, plays=2), Oracle())
        )["regret"]
        == 0
    )


def test_regret_is_against_the_best_available_arm():
    shifts = [
        {"after": 10, "available": [False, False, False]},
        {"after": 15, "available": [False, True, True]},
    ]
    scenario = make_arms_scenario([0.9, 0.2, 0.5], 35, shift=shifts)
    metrics = get_first_run_metrics(record_run(scenario, Fixed(arm=2)))
    assert metrics["decisions"] == metrics["pulls_2"] == 30
    assert metrics["regret"] == pytest.approx(10 * 0.7 + 20 * 0.3)
    assert get_first_run_metrics(record_run(scenario | {"plays": 3}, UCB()))[
        "regret"
    ] == pytest.approx(0)


def test_best_fixed_selects_per_run_and_per_pass():
    assert get_first_run_metrics(record_run(SHIFT_LARGE, BestFixed()))["pulls_5"] == 400
    values = [[0.9, 0.1]] * 3 + [[0.2, 0.7]] * 2
    trace = TraceScenario(values=values, passes=[1, 1, 1, 2, 2], unit="probability")
    metrics = get_first_run_metrics(record_run(trace, BestFixed()))
    assert (metrics["pulls_1"], metrics["pulls_2"], metrics["switches"]) == (20, 10, 0)


def test_signal_metrics_equal_hand_computed_values():
    trace = TraceScenario(values=[[0, -0.5, -9]] * 2, unit="db", threshold_db=-5.0)
    metrics = get_first_run_metrics(
        record_run(trace, Scripted(order=[0, 2, 2, 1, 2, 0, 0, 0, 1, 0]))
    )
    assert (metrics["top1_accuracy"], metrics["accuracy_1db"]) == (0.5, 0.7)
    assert (metrics["outage_share"], metrics["outage_slots"]) == (0.3, 1.5)
    assert (metrics["loss_db"], metrics["success_rate"]) == pytest.approx((2.8, 0.7))


class FeedbackLogger(Policy):
    received: ClassVar[list] = []
    uses_probes = True

    def pick(self):
        return self.slot.action_index

    def update(self, feedback):
        self.received.append((self.slot.number, feedback))


@pytest.mark.parametrize("delay", [0, 1, 6])
def test_feedback_arrives_delay_slots_late(delay):
    FeedbackLogger.received.clear()
    record_run(make_arms_scenario([1, 0], 20, delay=delay), FeedbackLogger())
    arrivals = [
        (delivery_slot, feedback.slot) for delivery_slot, feedback in FeedbackLogger.received
    ]
    assert arrivals == [(slot + 1 + delay, slot) for slot in range(20 - delay)]


def test_probes_give_feedback_and_cost_airtime():
    FeedbackLogger.received.clear()
    metrics = get_first_run_metrics(
        record_run(make_arms_scenario([1, 0, 1], 10, probes=2, probe_cost=0.1), FeedbackLogger())
    )
    assert [(feedback.arm, feedback.reward) for _, feedback in FeedbackLogger.received] == [
        (0, 1),
        (1, 0),
        (2, 1),
    ] * 10
    assert (metrics["overhead"], metrics["reward"], metrics["regret"]) == pytest.approx((0.2, 8, 2))
    assert (metrics["pulls_1"], metrics["pulls_2"], metrics["switches"]) == (10, 0, 0)


@pytest.mark.parametrize("feedback_type", ["ack", "power"])
def test_margin_is_delivered_only_with_power_feedback(feedback_type):
    FeedbackLogger.received.clear()
    settings = {"threshold_db": -5.0, "slots_per_sample": 400, "reading_noise_db": 2.0}
    record_run(
        TraceScenario(values=[[-2, -9]] * 2, unit="db", feedback=feedback_type, **settings),
        FeedbackLogger(),
    )
    margins_db, rewards = np.array(
        [(feedback.margin_db, feedback.reward) for _, feedback in FeedbackLogger.received]
    ).T
    if feedback_type == "ack":
        assert np.isnan(margins_db).all()
    else:
        assert (margins_db.mean(), margins_db.std()) == pytest.approx((3, 2), abs=0.3)
        np.testing.assert_allclose(rewards, np.clip(0.5 + margins_db / 20, 0, 1))


@pytest.mark.parametrize("shape", ["linear", "exponential"])
def test_recovery_from_a_gradual_shift_is_timed_from_the_crossing(shape):
    shifts = [
        {"after": 5, "means": [1, 0.4], "over": 40},  # the first arm stays best
        {"after": 25, "means": [0, 0.5], "over": 50, "shape": shape},
    ]
    scenario = make_arms_scenario([0.8, 0.3], 150, shift=shifts)
    crossing = record_run(scenario, Oracle()).samples["means"].argmax(axis=1).argmax()
    order = [0] * (crossing + 9) + [1] * 150
    metrics = get_first_run_metrics(record_run(scenario, Scripted(order=order)))
    assert (metrics["recovery_slots_1"], metrics["recovery_slots_2"]) == (0, 9)
