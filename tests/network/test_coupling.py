"""Coupling between vehicles: scheduling, interference and shared learners."""

import numpy as np
import pytest

from tests.network.support import (
    DISCOUNTED_UCB,
    FULL_BUFFER,
    NO_BEAM_FAILURE,
    build_world,
    get_played_arms,
    make_open_field,
    make_short_highway,
    simulate_metrics,
    simulate_run,
)
from v2x_sim.engine.oracles import Oracle
from v2x_sim.network import interference, slot_loop
from v2x_sim.policies import UCB, Exp3, Fixed, Policy, Position, Sweep

NO_INTERRUPTIONS = {
    "packets": FULL_BUFFER,
    "handover": {"rule": "policy", "interruption_ms": 0},
    "beam_failure": NO_BEAM_FAILURE,
}


@pytest.mark.parametrize(
    ("policy", "overrides"),
    [
        (DISCOUNTED_UCB, {}),
        (Oracle(), {"radio": {"mcs": [10, 23]}}),
        (Sweep(period=20), {}),
        (Exp3(), {"delay": 3}),
        (DISCOUNTED_UCB, {"probes": 2, "feedback": "power", "receiver": {"beams": 1}}),
        (UCB(context={"x_m": 2}), {"radio": {"mcs": [10, 23]}}),
    ],
)
def test_single_full_buffer_vehicle_matches_open_loop(policy, overrides):
    radio = {"shadowing_db": 3, "power_dbm": 20} | overrides.get("radio", {})
    scenario = make_open_field([0, 60], [(25, 20, 130)], **overrides | {"radio": radio})
    open_loop = simulate_run(scenario, policy)
    closed_loop = simulate_run(scenario | {"network": NO_INTERRUPTIONS}, policy)
    assert (get_played_arms(closed_loop) == get_played_arms(open_loop)).all()
    assert open_loop.metrics["reward"] > 0
    for name, value in open_loop.metrics.items():
        expected = pytest.approx(value, rel=1e-9, abs=1e-9, nan_ok=True)
        assert closed_loop.metrics[name] == expected, name
    assert closed_loop.curves == pytest.approx(open_loop.curves)


def compute_reference_snr(rsu_x_m, vehicle, steering_sines):
    """Return the linear SNR of each beam of a 4-element isotropic array, at 30 GHz and 25 dBm."""
    east_m, north_m = vehicle[0] - rsu_x_m, vehicle[1]
    distance_m = np.sqrt(east_m**2 + north_m**2 + (5 - 1.6) ** 2)
    sine_offsets = -east_m / distance_m - steering_sines  # left of north is positive
    phases = np.pi * np.outer(sine_offsets, np.arange(4))
    gain = abs(np.exp(1j * phases).sum(axis=1)) ** 2 / 4
    loss_db = 32.4 + 20 * np.log10(distance_m * 30)
    return gain * 10 ** ((25 - loss_db + 174 - 10 * np.log10(200e6) - 13) / 10)


@pytest.mark.parametrize(("candidate_count", "policy"), [(1, Fixed(arm="beam 2")), (2, Oracle())])
def test_interference_of_two_vehicles_matches_link_budget(candidate_count, policy):
    rsu_x_m, vehicles = [0, 30], [(-9, 28), (32, 30)]  # RSU i serves vehicle i
    steering_sines = np.array([-0.5, 0, 0.5])
    antenna = {"rows": 1, "columns": 4, "oversampling": 1, "beams": 3}
    antenna |= {"panels_deg": [0], "element": "isotropic", "downtilt_deg": 0}
    scenario = make_open_field(
        rsu_x_m, vehicles, antenna=antenna, candidates=candidate_count, duration_s=0.02
    )
    scenario["radio"] |= {"power_dbm": 25, "mcs": 17}
    scenario["network"] = {"packets": FULL_BUFFER}
    reward_model = build_world(scenario).reward_model

    def compute_snr(vehicle_index, rsu_index):
        return compute_reference_snr(rsu_x_m[rsu_index], vehicles[vehicle_index], steering_sines)

    is_fixed = isinstance(policy, Fixed)
    beams = [1 if is_fixed else compute_snr(index, index).argmax() for index in (0, 1)]
    noise_rises, regrets = [], []
    for index, interferer_index in (0, 1), (1, 0):
        noise_rise = 1 + compute_snr(index, interferer_index)[beams[interferer_index]]
        sinr_db = 10 * np.log10(compute_snr(index, index) / noise_rise)
        means = [reward_model.get_success_probability(0, level_db) for level_db in sinr_db]
        noise_rises.append(noise_rise)
        regrets.append(max(means) - means[beams[index]])
    expected_regret = np.mean(regrets)
    expected_rise_db = np.mean(10 * np.log10(noise_rises))

    metrics = simulate_metrics(scenario, policy)
    assert metrics["interference_db"] > 1
    assert (expected_regret > 0.05) == is_fixed
    assert metrics["interference_db"] == pytest.approx(expected_rise_db, abs=0.01)
    assert metrics["regret_per_slot"] == pytest.approx(expected_regret, abs=0.002)
    scenario["network"]["interference"] = False
    assert simulate_metrics(scenario, policy)["interference_db"] == pytest.approx(0, abs=1e-12)


def test_interference_is_interpolated_between_channel_samples():
    def simulate_interference_db(channel_step_ms, duration_s=0.02):
        vehicles = [(-1, 25, 200), (13, 25, 200)]
        scenario = make_open_field([0, 12], vehicles, channel_step_ms=channel_step_ms)
        # Only a candidate RSU's channel is interpolated.
        scenario |= {"candidates": 2, "duration_s": duration_s, "network": {"packets": FULL_BUFFER}}
        return simulate_metrics(scenario, MiddleBeam())["interference_db"]

    class MiddleBeam(Policy):
        def score(self, arm):
            return float(arm % 3 == 1)

    expected_db = simulate_interference_db(1)
    holding_error_db = abs(simulate_interference_db(1, duration_s=0.001) - expected_db)
    assert holding_error_db > 0.25
    assert simulate_interference_db(20) == pytest.approx(expected_db, abs=holding_error_db / 5)


def test_idle_rsu_does_not_interfere():
    scenario = make_open_field([0, 70], [(20, 20)], network={"packets": FULL_BUFFER})
    assert simulate_metrics(scenario, Oracle())["interference_db"] == pytest.approx(0, abs=1e-12)


def test_round_robin_grants_cyclically_and_fairness_is_jains_index():
    network = {"packets": FULL_BUFFER, "beam_failure": NO_BEAM_FAILURE}
    scenario = make_open_field(
        [0], [(0, 10), (10, 10), (0, -390)], duration_s=0.09, network=network
    )
    result = simulate_run(scenario | {"radio": scenario["radio"] | {"power_dbm": 40}}, Oracle())
    for agent_index in range(3):
        granted_slots = np.flatnonzero(get_played_arms(result, agent_index) >= 0)
        assert list(granted_slots) == list(range(agent_index, 90, 3))
    assert result.metrics["airtime_share"] == 1
    assert result.metrics["fairness"] == pytest.approx(2 / 3)  # the third vehicle gets no data


def test_proportional_fair_rarely_schedules_a_blocked_vehicle():
    blocker = {"kind": "truck-parks", "x_m": 0, "y_m": 45, "at_s": 0.2, "for_s": 0.1}
    scenario = make_open_field(
        [0], [(0, 50), (40, 30)], duration_s=0.4, choose="unit", event=[blocker]
    )
    scenario["radio"]["power_dbm"] = 25

    def count_grants_while_blocked(scheduler):
        network = {"packets": FULL_BUFFER, "scheduler": scheduler, "beam_failure": NO_BEAM_FAILURE}
        result = simulate_run(scenario | {"network": network}, Oracle())
        assert (get_played_arms(result)[100:200] >= 0).sum() == 50
        return (get_played_arms(result)[200:300] >= 0).sum()

    assert count_grants_while_blocked("round-robin") == 50
    assert count_grants_while_blocked("proportional-fair") < 5


def test_rsu_learner_is_shared_by_its_served_vehicles():
    scenario = make_open_field(
        [0, 500], [(-20, 20), (-26, 26), (520, 20)], duration_s=0.006, learner="unit"
    )
    result = simulate_run(scenario | {"network": {"packets": FULL_BUFFER}}, UCB())
    first_rsu_arms = np.maximum(get_played_arms(result, 0), get_played_arms(result, 1))
    assert sorted(first_rsu_arms) == sorted(get_played_arms(result, 2)) == list(range(6))


def test_rsu_learner_uses_serving_rsu_geometry_when_another_is_nearer():
    outage = {"kind": "unit-fails", "unit": 1, "at_s": 0}
    scenario = make_open_field(
        [0, 60], [(20, 20)], duration_s=0.01, event=[outage], gps={"error_m": 0}
    )
    scenario["network"] = {"packets": FULL_BUFFER}
    per_vehicle = simulate_run(scenario | {"learner": "vehicle"}, Position())
    per_rsu = simulate_run(scenario | {"learner": "unit"}, Position())
    assert list(get_played_arms(per_rsu)) == list(get_played_arms(per_vehicle))
    assert per_vehicle.metrics["best_share"] == 1


@pytest.mark.parametrize("rule", ["a3", "policy"])
def test_compiled_and_interpreted_loops_agree(rule):
    handover = {"rule": rule, "time_to_trigger_ms": 0}
    network = {"packets": {"arrivals": "poisson"}, "handover": handover}
    scenario = make_short_highway(
        network=network | {"scheduler": "proportional-fair"}, duration_s=2
    )
    compiled = simulate_metrics(scenario, is_compiled=True)
    assert min(compiled["handovers"], compiled["packets_delivered"]) > 0
    assert compiled == pytest.approx(simulate_metrics(scenario), rel=1e-12)


def test_oracle_selects_the_same_arms_without_skipping_any_sinr(monkeypatch):
    scenario = make_short_highway(duration_s=0.4, network={"packets": FULL_BUFFER})
    arms = simulate_run(scenario, Oracle()).samples["arms"]
    monkeypatch.setattr(slot_loop, "update_best_arm", interference.update_sinr_links)
    np.testing.assert_array_equal(arms, simulate_run(scenario, Oracle()).samples["arms"])
