"""Handover and beam failure, triggered by RSU outages at known slots."""

import numpy as np
import pytest

from tests.network.support import (
    FULL_BUFFER,
    NO_BEAM_FAILURE,
    build_engine_config,
    build_world,
    get_played_arms,
    make_open_field,
    simulate_run,
)
from v2x_sim.engine.oracles import BestFixed, Oracle
from v2x_sim.policies import NO_ARM, Fixed, Policy
from v2x_sim.study.spec import policy_registry


def make_two_rsus(*outages_ms, announced=False, duration_s=0.5, **network):
    """Return a scenario with one arm for each RSU, and measurements in slots 0, 20, 40, ...

    The first RSU is 3.6 dB stronger, except in its outages. Each is (start_ms, end_ms or None).
    """
    events = [
        {"kind": "unit-fails", "unit": 1, "at_s": start_ms / 1000, "announced": announced}
        | ({"for_s": (end_ms - start_ms) / 1000} if end_ms else {})
        for start_ms, end_ms in outages_ms
    ]
    antenna = {"rows": 1, "columns": 1, "element": "isotropic", "panels_deg": [0]}
    return make_open_field(
        [0, 100],
        [(39, 10)],
        event=events,
        duration_s=duration_s,
        antenna=antenna,
        radio={"power_dbm": 40},
        network={"packets": FULL_BUFFER} | network,
    )


def simulate_arm_changes(scenario, policy=None):
    """Return the new arm by the slot in which it changes. The arm is -1 in an interruption."""
    arms = get_played_arms(simulate_run(scenario, policy or Oracle()))
    return {int(slot): arms[slot] for slot in np.flatnonzero(np.diff(arms, prepend=-2))}


def test_a3_fires_after_its_time_to_trigger_and_preparation():
    scenario = make_two_rsus((105, None), handover={"filter_k": 0}, beam_failure=NO_BEAM_FAILURE)
    assert simulate_arm_changes(scenario) == {0: 0, 120 + 256 + 50: -1, 120 + 256 + 50 + 40: 1}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, 0.0285),
        ({"network": {"measurement_period_ms": 480}}, 0.5),
        ({"network": {"handover": {"filter_k": 0}}}, 1),
        ({"slot_ms": 15}, 1 - 0.5 ** (15 / 480)),  # the period is rounded to one slot
        ({"radio": {"carrier_ghz": 5.9}}, 1 - 0.5 ** (20 / 200)),
    ],
)
def test_l3_filter_weight_keeps_the_time_constant(overrides, expected):
    scenario = make_open_field([0], [(0, 50)], **{"network": {}} | overrides)
    assert build_engine_config(scenario).l3_filter_weight == pytest.approx(expected, abs=5e-5)


def test_a3_trigger_time_is_independent_of_the_measurement_period():
    """With k = 4 the filter covers half of a step in dB in 480 ms."""
    world = build_world(make_two_rsus())
    serving_db, neighbour_db = next(world.iter_chunks(0, range(1))).levels_db[0, 0]
    expected_ms = 100 + 480 * np.log2((serving_db + 100) / (neighbour_db - 30 + 100))
    handover = {"offset_db": 15, "hysteresis_db": 15, "time_to_trigger_ms": 0, "preparation_ms": 0}
    for period_ms in 2, 20:
        network = {"handover": handover, "measurement_period_ms": period_ms}
        scenario = make_two_rsus((101, None), beam_failure=NO_BEAM_FAILURE, **network)
        _, handover_slot, _ = simulate_arm_changes(scenario)
        assert expected_ms <= handover_slot <= expected_ms + period_ms


def test_a3_compares_filtered_levels_with_offset_and_hysteresis():
    handover = {"filter_k": 18, "offset_db": 9, "hysteresis_db": 12, "time_to_trigger_ms": 40}
    handover["filter_period_ms"] = 20
    scenario = make_two_rsus((105, None), handover=handover, beam_failure=NO_BEAM_FAILURE)
    world = build_world(scenario)
    serving_db, neighbour_db = next(world.iter_chunks(0, range(1))).levels_db[0, 0]
    slot = 100
    while neighbour_db - serving_db <= 9 + 12:
        slot += 20
        serving_db += 2 ** (-18 / 4) * (-100 - serving_db)
    assert slot > 160
    assert simulate_arm_changes(scenario) == {0: 0, slot + 40 + 50: -1, slot + 40 + 50 + 40: 1}


@pytest.mark.parametrize(("end_ms", "handover_count"), [(200, 0), (201, 1)])
def test_a3_is_cancelled_by_one_measurement_that_fails_its_condition(end_ms, handover_count):
    handover = {"filter_k": 0, "time_to_trigger_ms": 80, "hysteresis_db": 6}
    scenario = make_two_rsus((105, end_ms), handover=handover, beam_failure=NO_BEAM_FAILURE)
    assert simulate_run(scenario, Oracle()).metrics["handovers"] == handover_count


@pytest.mark.parametrize(("window_ms", "ping_pong_count"), [(201, 1), (200, 0)])
def test_return_within_ping_pong_window_counts_as_ping_pong(window_ms, ping_pong_count):
    handover = {"filter_k": 0, "time_to_trigger_ms": 0, "ping_pong_ms": window_ms}
    scenario = make_two_rsus((105, 305), handover=handover, beam_failure=NO_BEAM_FAILURE)
    assert simulate_arm_changes(scenario) == {0: 0, 170: -1, 210: 1, 370: -1, 410: 0}
    assert simulate_run(scenario, Oracle()).metrics["ping_pongs"] == ping_pong_count


def test_losing_the_serving_candidate_forces_a_handover():
    scenario = make_two_rsus((105, None), announced=True)
    assert simulate_arm_changes(scenario) == {0: 0, 105: -1, 145: 1}
    metrics = simulate_run(scenario, Oracle()).metrics
    assert (metrics["forced_handovers"], metrics["interrupted_share"]) == (1, 40 / 500)


def test_policy_handover_plays_the_selected_arm_after_the_interruption():
    class SecondRsuInSlot100(Policy):
        def pick(self):
            arm = int(self.slot.number == 100)
            return arm if self.slot.offers(arm) else NO_ARM

    scenario = make_two_rsus(handover={"rule": "policy"})
    assert simulate_arm_changes(scenario, SecondRsuInSlot100()) == {
        0: 0,
        100: -1,
        140: 1,
        141: -1,
        181: 0,
    }


@pytest.mark.parametrize(
    ("outages_ms", "expected"),
    [
        ([(105, 185)], {0: 0, 160: -1, 190: 0}),  # three instances; the third attempt succeeds
        ([(105, 145)], {0: 0}),
        ([(105, 145), (215, 225)], {0: 0, 220: -1, 230: 0}),  # good measurements keep the count
        ([(105, 145), (235, 245)], {0: 0}),  # the detection timer resets the count
        ([(105, None)], {0: 0, 160: -1, 160 + 100 + 40: 1}),  # recovery fails
    ],
)
def test_beam_failure_follows_its_counter_and_timers(outages_ms, expected):
    scenario = make_two_rsus(*outages_ms, duration_s=0.4)  # ends before A3 can trigger
    assert simulate_arm_changes(scenario) == expected


@pytest.mark.parametrize(
    ("beam_failure", "expected", "link_failure_count"),
    [
        ({"recovery_timer_ms": 60}, {220: 0}, 0),  # the sixth attempt is the last contention-free
        ({"recovery_timer_ms": 50}, {220 + 10: 0}, 0),
        ({"recovery_timer_ms": 10, "contention_resolution_ms": 24}, {220 + 24: 0}, 0),
        ({"max_access_attempts": 6}, {220: 0}, 0),
        ({"max_access_attempts": 5}, {210 + 40: 1}, 1),
    ],
)
def test_link_fails_on_attempt_count_and_not_on_timer(beam_failure, expected, link_failure_count):
    scenario = make_two_rsus((105, 215), duration_s=0.4, beam_failure=beam_failure)
    assert simulate_arm_changes(scenario) == {0: 0, 160: -1} | expected
    assert simulate_run(scenario, Oracle()).metrics["link_failures"] == link_failure_count


# A network rejects BestFixed, since the true means depend on the actions.
@pytest.mark.parametrize(
    "policy_class",
    [cls for cls in policy_registry.list_builtin_classes(Policy).values() if cls is not BestFixed],
)
def test_every_builtin_policy_runs_with_policy_handover(policy_class):
    handover = {"rule": "policy", "interruption_ms": 8}
    network = {"packets": FULL_BUFFER, "handover": handover}
    scenario = make_open_field([0, 60], [(30, 20, 130)], duration_s=0.06, network=network)
    assert simulate_run(scenario, policy_class()).metrics["decisions"] > 0


def test_beam_recovery_forces_the_strongest_beam_for_one_slot():
    outage = {"kind": "unit-fails", "unit": 1, "at_s": 0.005, "for_s": 0.06}
    scenario = make_open_field([0], [(-20, 20)], event=[outage], network={"packets": FULL_BUFFER})
    best_arm = simulate_arm_changes(scenario)[0]
    assert best_arm != 0
    assert simulate_arm_changes(scenario, Fixed()) == {0: 0, 60: -1, 70: best_arm, 71: 0}
