"""Batch policies: agreement with compiled policies, their calls, and errors in their results."""

import numpy as np
import pytest

import v2x_sim
from tests.network.support import make_short_highway, simulate_metrics, simulate_run
from tests.support import SHIFT_LARGE, make_arms_scenario, run_study
from v2x_sim.policies import NO_ARM, BatchPolicy, BatchRequest, BroadcastPattern, Policy

TRACE = {
    "kind": "trace",
    "unit": "db",
    "values": np.random.default_rng(0).normal(0, 3, (8, 4)),
    "passes": [1] * 5 + [2] * 3,
}
ARMS = make_arms_scenario([0.2, 0.7, 0.5, 0.4], 60)
AVAILABILITY_SHIFTS = [
    {"after": 10, "available": [False] * 4},
    {"after": 15, "available": [False, False, True, False]},
    {"after": 20, "available": [True] * 4},
]


class CompiledLosses(Policy):
    """Prefers the arms with the lowest sum of 1 − reward, and then the first."""

    supports_multiple_plays = uses_probes = True

    def start(self, task):
        self.losses = np.zeros(task.arms)

    def score(self, arm):
        return -self.losses[arm] - 1e-9 * arm

    def update(self, feedback):
        self.losses[feedback.arm] += 1 - feedback.reward

    def forget(self, arm):
        self.losses[arm] = 0


class BatchLosses(BatchPolicy):
    """The rule of `CompiledLosses`."""

    uses_probes = True

    def start(self, task, agent_count):
        self.losses = np.full((agent_count, task.arms), np.nan)

    def reset_agents(self, agent_indices):
        self.losses[agent_indices] = 0

    def reset_arms(self, agent_indices, arms):
        self.losses[agent_indices, arms] = 0

    def select_arms(self, observation):
        losses = self.losses + 1e-9 * np.arange(self.arms)
        return np.argsort(np.where(observation.action_mask, losses, np.inf), axis=1)

    def update(self, feedback):
        self.losses[feedback.agent_indices, feedback.arms] += 1 - feedback.rewards


class CompiledMeasurer(Policy):
    """Ranks the arms by their latest margins, and requests a narrow and a wide beam in turn."""

    is_adaptive: bool = True

    def start(self, task):
        self.broadcast_pattern = BroadcastPattern(20, [0, 2])
        self.margins_db, self.x_feature = -1e-6 * np.arange(task.arms), task.feature("x_m")

    def select_measurements(self, request):
        if self.is_adaptive and int(self.slot.context[self.x_feature]) % 3 == 0:
            request.add_arm(1)
            request.add_wide_beam(self.arms - 1)

    def observe_measurement(self, arm, margin_db):
        self.margins_db[arm] = margin_db

    def observe_wide_measurement(self, arm, margin_db):
        self.margins_db[arm] = margin_db - 1

    def score(self, arm):
        return self.margins_db[arm]


class BatchMeasurer(BatchPolicy):
    """The rule of `CompiledMeasurer`."""

    is_adaptive: bool = True

    def start(self, task, agent_count):
        self.broadcast_pattern = BroadcastPattern(20, [0, 2])
        self.margins_db, self.x_feature = np.zeros((agent_count, task.arms)), task.feature("x_m")

    def reset_agents(self, agent_indices):
        self.margins_db[agent_indices] = -1e-6 * np.arange(self.arms)

    def select_measurements(self, observation):
        is_due = observation.context[:, self.x_feature, None].astype(int) % 3 == 0
        arms = np.arange(self.arms)
        request = BatchRequest(is_due & (arms == 1), is_due & (arms == self.arms - 1))
        return request if self.is_adaptive else None

    def observe_measurement(self, measurements):
        self.margins_db[measurements.agent_indices, measurements.arms] = measurements.margins_db

    def observe_wide_measurement(self, measurements):
        self.margins_db[measurements.agent_indices, measurements.arms] = measurements.margins_db - 1

    def select_arms(self, observation):
        return np.argsort(np.where(observation.action_mask, -self.margins_db, np.inf), axis=1)


def make_constant_policy(get_result, **attributes):
    """Return a policy whose `select_arms` returns `get_result(agent_count)`."""

    class Constant(BatchPolicy):
        def select_arms(self, observation):
            return get_result(len(observation.action_mask))

    return type("Constant", (Constant,), attributes)()


@pytest.mark.parametrize(
    "scenario",
    [
        SHIFT_LARGE | {"slots": 80, "delay": 3, "switch_cost": 0.1},
        ARMS | {"plays": 2, "probes": 1, "shift": AVAILABILITY_SHIFTS},
        TRACE | {"delay": 1, "feedback": "power"},
    ],
)
@pytest.mark.parametrize("keep", [False, True])
def test_batch_policy_equals_compiled_policy_without_vehicles(scenario, keep, interpreted_engine):
    runs = run_study(scenario, CompiledLosses(keep=keep), BatchLosses(keep=keep), runs=2).runs
    expected, actual = (rows.loc[:, "regret":].to_numpy() for _, rows in runs.groupby("cell"))
    assert runs["regret"].min() > 0
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "overrides",
    [
        {"delay": 2},
        {"plays": 2, "feedback": "power"},
        {"network": {"packets": {"rate_hz": 100}}, "delay": 1, "probes": 1},
        {"network": {"handover": {"rule": "policy"}}},
    ],
)
def test_batch_policy_equals_compiled_policy_on_a_road(overrides, interpreted_engine):
    scenario = make_short_highway(**overrides)
    expected = simulate_metrics(scenario, CompiledLosses())
    assert expected["regret"] > 0
    np.testing.assert_equal(simulate_metrics(scenario, BatchLosses()), expected)


@pytest.mark.parametrize(
    ("overrides", "is_adaptive"),
    [
        ({"measurement": {"top_k": 2}}, False),
        ({"measurement": {"top_k": 2, "report_delay_ms": 8}}, True),
        ({"network": {}}, True),
    ],
)
def test_measurements_equal_those_of_a_compiled_policy(overrides, is_adaptive, interpreted_engine):
    scenario = make_short_highway(duration_s=0.4, **overrides)
    expected = simulate_metrics(scenario, CompiledMeasurer(is_adaptive))
    assert expected["overhead"] > 0
    np.testing.assert_equal(simulate_metrics(scenario, BatchMeasurer(is_adaptive)), expected)


def test_request_with_another_shape_is_rejected(interpreted_engine):
    class Mine(BatchMeasurer):
        def select_measurements(self, observation):
            return [1, 2]

    with pytest.raises(v2x_sim.PolicyError, match=r"int64 values with shape \(2,\).*booleans"):
        simulate_run(make_short_highway(), Mine())


def test_compiled_engine_equals_interpreted_engine():
    scenario = make_short_highway(delay=1)
    actual = simulate_metrics(scenario, BatchMeasurer(), is_compiled=True)
    assert actual == pytest.approx(simulate_metrics(scenario, BatchMeasurer()), nan_ok=True)


def test_feedback_has_one_item_for_each_delivered_play(interpreted_engine):
    calls = []

    class Recorder(BatchLosses):
        def select_arms(self, observation):
            self.observation = observation
            return super().select_arms(observation)

        def update(self, feedback):
            calls.append((self.observation, feedback))

    result = simulate_run(make_short_highway(delay=2), Recorder())
    assert {observation.slot - feedback.slot for observation, feedback in calls} == {2}
    assert len({observation.action_mask.shape for observation, _ in calls}) == 1
    for _, feedback in calls:
        played_arms = result.samples["arms"][feedback.slot, feedback.agent_indices, 0]
        assert feedback.arms.tolist() == played_arms.tolist()


def test_shared_learner_setting_does_not_restrict_a_batch_policy(interpreted_engine):
    expected = simulate_metrics(make_short_highway(), BatchLosses())
    np.testing.assert_equal(
        simulate_metrics(make_short_highway(learner="unit"), BatchLosses()), expected
    )


def test_choice_of_an_idle_agent_is_ignored(interpreted_engine):
    policy = make_constant_policy(lambda agent_count: [1] + [99] * (agent_count - 1))
    runs = run_study(ARMS, policy, runs=1).runs
    assert runs["regret"].tolist() == [0]


def test_unused_probe_costs_no_airtime(interpreted_engine):
    policy = make_constant_policy(lambda count: [[1, NO_ARM]] * count, uses_probes=True)
    assert run_study(ARMS | {"probes": 1}, policy, runs=1).runs["overhead"].tolist() == [0]


@pytest.mark.parametrize(
    ("get_result", "keys", "message"),
    [
        (lambda count: None, {}, "returned None from select_arms"),
        (np.zeros, {}, "values of type float64"),
        (lambda count: [0], {}, r"shape \(1,\).*agent_count = 64.*return shape \(64,\)"),
        (lambda count: [0] * count, {"plays": 2}, r"return shape \(64, 2\)"),
        (lambda count: [4] * count, {}, "arm 4 .* agent 0 .* from 0 to 3"),
        (lambda count: [NO_ARM] * count, {}, "arm -1 .* does not exist"),
        (lambda count: [[1, 1]] * count, {"plays": 2}, "arm 1 .* twice"),
        (lambda count: [0] * count, {"shift": AVAILABILITY_SHIFTS}, "slot = 15.* not available"),
        (lambda count: 1 // 0, {}, r"ZeroDivisionError.*\n.*test_batch_policy.py"),
    ],
)
def test_invalid_result_is_reported_with_its_value(get_result, keys, message, interpreted_engine):
    with pytest.raises(v2x_sim.StudyFailed, match=message):
        run_study(ARMS | {"slots": 25} | keys, make_constant_policy(get_result), runs=2)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"pick": lambda self: 0}, "pick is never called"),
        ({"reset_agent": lambda self, indices: None}, "did you mean 'reset_agents'"),
        ({"update": lambda self, feedback: np.random.default_rng()}, "draw from self.rng"),
        ({"context": {"x_m": 1.0}}, "read observation.context"),
    ],
)
def test_ineffective_or_unseeded_class_is_rejected(attributes, message):
    policy = type("Mine", (BatchLosses,), attributes | {"__module__": __name__})()
    with pytest.raises(v2x_sim.InputError, match=message):
        run_study(ARMS, policy)
