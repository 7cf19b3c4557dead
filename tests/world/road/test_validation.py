"""Invalid road scenarios and queries are rejected with a specific message."""

import pytest

from v2x_sim import Study
from v2x_sim.errors import InputError
from v2x_sim.study.spec.plan import make_plan

CAR = {"x_m": 0, "y_m": 40}
UMI = {"model": "umi"}
PARKED_TRUCK = {"kind": "truck-parks", "at_s": 1}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"highway": {"unit_offset_m": 6}}, "RSUs in a lane"),
        ({"highway": {"wall_offset_m": 6}}, "wall on the road"),
        ({"highway": {"lanes": 2}}, "one for each of 2 lanes"),
        ({"highway": {}, "urban": {}}, "highway and urban are mutually exclusive"),
        ({"urban": {"block_y_m": 30}}, "no room to turn"),
        ({"urban": {}, "unit": [{"x_m": 50, "y_m": 50}]}, "RSU 1 is in a building"),
        ({"unit": [{"x_m": 50, "y_m": 16}]}, "RSU 1 is in a wall"),
        ({"unit": [{"x_m": 50, "y_m": 6, "height_m": 2}]}, "would hit RSU 1"),
        ({"unit": [{"x_m": 50, "y_m": -900}]}, "900 m from the traffic"),
        ({"open": {}}, "open requires"),
        ({"open": {}, "unit": [{"x_m": 900, "y_m": 0}], "vehicle": [CAR]}, r"range_m \(400\)"),
        ({"learner": "unit", "choose": "unit"}, "at least 2 arms for each RSU"),
        ({"learner": "unit", "antenna": {"beams": 1}, "plays": 2, "probes": 1}, "at least 3 arms"),
        ({"vehicle": [CAR, CAR | {"x_m": 3}]}, "overlap"),
        ({"wall": [{"from_m": [1, 1], "to_m": [1, 1]}]}, "no length"),
        ({"wall": [{"from_m": [50, -30], "to_m": [50, 30]}]}, "crosses the road"),
        ({"traffic": {"truck_share": 0.7, "bumper_share": 0.4}}, "more than 1"),
        ({"radio": UMI, "traffic": {"bumper_share": 0.1}}, "1.5 to 22.5 m"),
        ({"radio": UMI, "unit": [{"x_m": 0, "y_m": -20, "height_m": 5}]}, "10 m high"),
        ({"radio": {"carrier_ghz": 140}}, "less than or equal to 100"),
        ({"radio": {"block_bits": 24}}, "greater than or equal to 100"),
        ({"radio": {"mcs": [16, 17]}}, "increasing rate"),
        ({"antenna": {"beams": 49}}, r"codebook size \(48\)"),
        ({"antenna": {"beams": 48}}, "overlap"),
        ({"antenna": {"beam_rows": 12}}, "outside the visible region"),
        ({"antenna": {"columns": 128}, "receiver": {"columns": 32}}, "too many"),
        ({"duration_s": 1e-4}, "must contain 1 to"),
        ({"event": [PARKED_TRUCK | {"x_m": 50, "y_m": -10}]}, "drive through it"),
        ({"event": [PARKED_TRUCK | {"x_m": 50, "y_m": 16}]}, "in a wall"),
        ({"event": [{"kind": "unit-fails", "at_s": 1, "unit": 11}]}, "no RSU 11"),
        ({"event": [{"kind": "unit-fails", "at_s": 10, "unit": 1}]}, "after the end"),
    ],
)
def test_invalid_scenario_is_rejected(road_factory, keys, message):
    with pytest.raises(ValueError, match=message):
        road_factory(**keys)


def test_vehicle_may_start_out_of_range(road_factory):
    rsu, vehicle = {"x_m": 500, "y_m": 0}, CAR | {"speed_kmh": 100}
    intervals = list(
        road_factory(open={}, unit=[rsu], vehicle=[vehicle]).iter_mobility_intervals(0, 0)
    )
    assert (intervals[0].candidate_rsus.item(), intervals[-1].candidate_rsus.item()) == (-1, 0)


def test_truck_may_park_beside_the_lanes(road_factory):
    assert road_factory(event=[PARKED_TRUCK | {"x_m": 100, "y_m": -14}]).get_change_points(
        0, range(1)
    ).tolist() == [[1000]]


@pytest.mark.parametrize(
    ("query", "message"), [((1, 0), "outside the run"), ((0, 7), "no link"), ((0, 0, 64), "arm")]
)
def test_link_budget_rejects_a_query_without_a_link(open_field_factory, query, message):
    with pytest.raises(InputError, match=message):
        open_field_factory(CAR).link_budget(0, 0, *query)


def test_error_from_a_study_names_the_scenario_once():
    scenario = {"kind": "road", "unit": [{"x_m": 100, "y_m": 16}]}
    with pytest.raises(InputError, match=r"^study: scenario: RSU 1 is in a wall"):
        make_plan(Study(scenario=scenario, policy=[{"name": "random"}]))
