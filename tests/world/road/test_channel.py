"""Tests of the channel on small scenes whose results are computed independently."""

import numpy as np
import pytest

from v2x_sim.radio.mcs import MCS, compute_block_success
from v2x_sim.world.road.channel import geometric

CAR = {"x_m": -50, "y_m": 6}
TRUCK = {"x_m": -41.3, "y_m": 2, "type": "truck", "served": False}
WALL = {"from_m": [-500, 16], "to_m": [500, 16]}
FREE_SPACE = {"reflections": []}


def get_paths(world):
    return {path.name: path for path in world.link_budget(0, 0, 0, 0).paths}


def get_best_azimuth_deg(world, chunk):
    return 90 + world.beam_directions_deg()[chunk.levels_db[0, 0].argmax(), 0]


@pytest.mark.parametrize("x_m", [-90, -40, -11, 9, 30, 80])
def test_best_beam_in_free_space_points_at_the_vehicle(open_field_factory, chunk_collector, x_m):
    world = open_field_factory({"x_m": x_m, "y_m": 6}, radio=FREE_SPACE, gps={"error_m": 0})
    (chunk,) = chunk_collector(world)
    assert get_best_azimuth_deg(world, chunk) == pytest.approx(
        np.degrees(np.arctan2(23, x_m)), abs=2
    )
    assert chunk.context[0, 0, -1] == chunk.levels_db[0, 0].argmax()


def test_snr_of_every_beam_matches_a_sum_over_the_elements(open_field_factory, chunk_collector):
    (chunk,) = chunk_collector(open_field_factory(CAR, radio=FREE_SPACE, antenna={"beam_rows": 3}))
    ray = np.array([-50, 23, -3.4])
    distance_m, tilt = np.linalg.norm(ray), np.radians(6)
    n, m = np.meshgrid(np.arange(16), np.arange(4))
    expected = np.empty((3, 2, 32))
    for panel, bearing in enumerate(np.radians([45, 135])):
        horizontal = np.array([np.cos(bearing), np.sin(bearing), 0])
        boresight = horizontal * np.cos(tilt) - np.array([0, 0, np.sin(tilt)])
        left = np.array([-horizontal[1], horizontal[0], 0])
        x, y, z = np.array([boresight, left, np.cross(boresight, left)]) @ ray / distance_m
        angles_deg = np.degrees([np.arctan2(y, x), np.arcsin(z)])
        element_dbi = 8 - min(30, 12 * ((angles_deg / 65) ** 2).sum())
        budget_db = 17 + element_dbi - (32.4 + 20 * np.log10(distance_m * 30)) + 77.9897
        for row, column in np.ndindex(3, 32):
            phases = np.pi * (n * (y - (column - 16) / 24) + m * (z - (row - 1) / 6))
            array_gain = abs(np.exp(1j * phases).sum()) ** 2 / 64
            expected[row, panel, column] = array_gain * 10 ** (budget_db / 10)
    actual = 10 ** (chunk.levels_db[0, 0] / 10)
    assert actual == pytest.approx(expected.ravel(), rel=2e-3, abs=1e-4 * expected.max())


def test_blocking_truck_cuts_the_direct_path_and_moves_the_best_beam_to_the_wall(
    open_field_factory, chunk_collector
):
    clear, blocked = (
        open_field_factory(CAR, wall=[WALL]),
        open_field_factory(CAR, TRUCK, wall=[WALL]),
    )
    loss_db = {name: path.losses_db["blockage"] for name, path in get_paths(blocked).items()}
    assert min(loss_db["direct"], loss_db["ground"]) > 25
    assert loss_db["wall 1"] == 0
    for world, north_m in ((clear, 23), (blocked, 43)):
        azimuth_deg = get_best_azimuth_deg(world, chunk_collector(world)[0])
        assert azimuth_deg == pytest.approx(np.degrees(np.arctan2(north_m, -50)), abs=2)


def test_truck_that_overlaps_the_antenna_does_not_block_it(open_field_factory):
    truck = TRUCK | {"x_m": -30, "y_m": 5.5, "heading_deg": 180, "speed_kmh": 36}
    world = open_field_factory(CAR, truck, duration_s=2.0)
    outside, inside = (world.link_budget(0, 0, time_s, 0).paths[0] for time_s in (1.3, 1.8))
    assert outside.losses_db["blockage"] > 3
    assert inside.losses_db["blockage"] == 0


def test_reflection_points_follow_the_law_of_reflection(open_field_factory):
    _, ground_path, wall, both = get_paths(open_field_factory(CAR, wall=[WALL])).values()
    assert both.length_m == pytest.approx(np.linalg.norm([50, 43, 6.6]))
    assert ground_path.points_m[1] == pytest.approx([-50 * 5 / 6.6, -17 + 23 * 5 / 6.6, 0])
    assert wall.points_m[1] == pytest.approx([-50 * 33 / 43, 16, 5 - 3.4 * 33 / 43])
    assert wall.length_m == pytest.approx(np.linalg.norm([50, 43, 3.4]))


@pytest.mark.parametrize("position_m", [(-30.2, 9), (-44.2, 11)], ids=["before", "after"])
def test_truck_blocks_either_segment_of_a_wall_reflection(open_field_factory, position_m):
    truck = TRUCK | {"x_m": position_m[0], "y_m": position_m[1]}
    direct, _, wall, _ = get_paths(open_field_factory(CAR, truck, wall=[WALL])).values()
    assert wall.losses_db["blockage"] > 6 > 0.5 > direct.losses_db["blockage"]


@pytest.mark.parametrize(
    ("wall_overrides", "expected_names"),
    [({"height_m": 2}, ["ground, wall 1"]), ({"from_m": [-30, 16]}, [])],
)
def test_wall_reflects_only_if_it_contains_the_reflection_point(
    open_field_factory, wall_overrides, expected_names
):
    world = open_field_factory(CAR, wall=[WALL | wall_overrides])
    assert list(get_paths(world)) == ["direct", "ground", *expected_names]


def test_wall_obstructs_paths_below_its_top_edge(open_field_factory):
    obstacle = {"from_m": [-60, 0], "to_m": [-20, 0]}
    assert list(get_paths(open_field_factory(CAR, wall=[obstacle | {"height_m": 1}]))) == ["direct"]
    short_wall = {"from_m": [-47, 11], "to_m": [-42, 11]}
    world = open_field_factory(CAR, wall=[WALL, short_wall])
    assert list(get_paths(world)) == ["direct", "ground", "wall 2", "ground, wall 2"]
    names = get_paths(open_field_factory(CAR, wall=[obstacle]))
    assert {name[:21] for name in names} == {"diffraction at wall 1"}


@pytest.mark.parametrize("bandwidth_mhz", [50, 200])
def test_snr_is_the_mean_over_the_band_of_the_budget_paths(open_field_factory, bandwidth_mhz):
    walls = [WALL | {"from_m": [-500, 8], "to_m": [500, 8]}]
    radio, antenna = {"bandwidth_mhz": bandwidth_mhz}, {"beam_rows": 2}
    world = open_field_factory(CAR, wall=walls, radio=radio, antenna=antenna, receiver={})
    best_arm = int(next(world.frames(0, 0, 1)).best_arm[0])
    offsets_hz = bandwidth_mhz * 1e6 * (np.arange(1000) - 499.5) / 1000
    for arm in best_arm, best_arm - 3, best_arm - 128:
        budget = world.link_budget(0, 0, 0, 0, arm % world.reward_model.arm_count)
        response = sum(
            10 ** (path.received_dbm / 20)
            * np.exp(1j * np.radians(path.phase_deg))
            * np.exp(-2j * np.pi * offsets_hz * path.length_m / 299_792_458)
            for path in budget.paths
        )
        expected_db = 10 * np.log10(np.mean(np.abs(response) ** 2)) - budget.noise_dbm
        assert len(budget.paths) == 4
        assert budget.snr_db == pytest.approx(expected_db, abs=1e-3)


@pytest.mark.parametrize(("distance_m", "min_db", "max_db"), [(213.3, 4.5, 6), (200, -25, -12)])
def test_ground_reflection_fades_as_the_two_ray_model(
    open_field_factory, distance_m, min_db, max_db
):
    """The path difference 2 × 5 m × 1.6 m / distance is 7.5 wavelengths, and then 8."""
    car = {"x_m": 0, "y_m": distance_m - 17}
    two_ray_db, free_space_db = (
        open_field_factory(car, radio=radio).link_budget(0, 0, 0, 0).snr_db
        for radio in ({}, FREE_SPACE)
    )
    assert min_db < two_ray_db - free_space_db < max_db


def test_link_budget_matches_the_link_chunk(road_factory, chunk_collector):
    world = road_factory(duration_s=0.16, highway={"length_m": 400}, radio={"carrier_ghz": 60})
    chunk, frame = chunk_collector(world)[1], list(world.frames(0, 0, 0.08))[1]
    for row in np.flatnonzero(frame.lane >= 0)[:6]:
        budget, arm = world.link_budget(0, 0, 0.08, frame.number[row]), frame.best_arm[row]
        assert budget.paths[0].losses_db["oxygen"] == pytest.approx(
            0.015 * budget.paths[0].length_m
        )
        agent_index = frame.lane[row]
        assert budget.snr_db == pytest.approx(chunk.levels_db[0, agent_index, arm], abs=1e-4)
        assert budget.success == pytest.approx(chunk.means[0, agent_index].max(), abs=1e-4)


def test_means_equal_fading_averaged_success_times_payoff(open_field_factory, chunk_collector):
    world = open_field_factory(
        {"x_m": 90, "y_m": 60},
        radio={"mcs": [10, 23], "blocks": 3, "margin_db": 1, "k_factor_db": 9},
    )
    (chunk,), (real, imaginary) = (
        chunk_collector(world),
        np.random.default_rng(0).normal(size=(2, 10**5)),
    )
    fades_db = 20 * np.log10(np.hypot(np.sqrt(2 * 7.943) + real, imaginary) / np.sqrt(2 * 8.943))
    assert world.task.payoffs[63:65] == pytest.approx((1.3281 / 4.2129, 1), abs=1e-4)
    assert world.get_metadata().peak_rate_mbps == pytest.approx(612.9, abs=0.1)
    for arm in (*range(10, 22), *range(74, 86)):
        snr_db = chunk.levels_db[0, 0, arm] + fades_db - 1
        success = (compute_block_success(snr_db, MCS[[10, 23][arm // 64]], 2000) ** 3).mean()
        assert chunk.means[0, 0, arm] == pytest.approx(success * world.task.payoffs[arm], abs=0.005)


def test_rsu_arm_uses_its_best_beam(open_field_factory, chunk_collector):
    (beam_chunk,), (rsu_chunk,) = (
        chunk_collector(open_field_factory(CAR)),
        chunk_collector(open_field_factory(CAR, choose="unit")),
    )
    assert rsu_chunk.means[:, 0, 0] == pytest.approx(beam_chunk.means[:, 0].max(axis=1))


@pytest.mark.parametrize("heading_deg", [0, 100, 215])
def test_receive_beams_rotate_with_the_vehicle(open_field_factory, chunk_collector, heading_deg):
    keys = {"receiver": {"columns": 8}, "gps": {"error_m": 0}}
    radio = FREE_SPACE | {"mcs": [5, 15, 28], "power_dbm": -8}
    world = open_field_factory(CAR | {"heading_deg": heading_deg}, radio=radio, **keys)
    (chunk,) = chunk_collector(world)
    best_arm = chunk.means[0, 0].argmax()
    beam = np.unravel_index(best_arm, world.task.grid)[2]
    azimuth_deg = heading_deg + world.channel.receiver.get_beam_directions_deg()[0, beam, 0]
    assert (azimuth_deg + 180) % 360 - 180 == pytest.approx(np.degrees(np.arctan2(-23, 50)), abs=15)
    assert chunk.context[0, 0, -1] == best_arm


def test_shadowing_depends_on_position_and_run_but_not_vehicle(open_field_factory):
    cars = ({"x_m": -x_m, "y_m": 6, "speed_kmh": 3.6 * x_m} for x_m in (10, 40))
    world = open_field_factory(*cars, radio={"shadowing_db": 3}, duration_s=1.1)
    (first, second), (other_run, _) = (
        [world.link_budget(0, run, 1, car).paths[0].losses_db["shadowing"] for car in (0, 1)]
        for run in (0, 1)
    )
    assert first == pytest.approx(second, abs=1e-6)
    assert first != pytest.approx(other_run, abs=1e-6)


@pytest.mark.parametrize("clockwise", [False, True])
def test_measured_pattern_sets_beam_directions_and_gains(
    open_field_factory, chunk_collector, tmp_path, clockwise
):
    file, peaks_deg = tmp_path / "pattern.csv", np.array([30, -60, 0])
    lines = [
        ",".join(map(str, [angle, *-np.minimum(abs(angle - peaks_deg), 40)]))
        for angle in range(-90, 91, 5)
    ]
    file.write_text("\n".join(["angle_deg,beam_1,beam_2,beam_3", *lines]))
    pattern = {"file": file, "unit": "db", "offset_db": 20, "clockwise": clockwise}
    world = open_field_factory(
        {"x_m": -10, "y_m": 3}, radio=FREE_SPACE, antenna={"pattern": pattern}
    )
    expected_deg = np.sort(-peaks_deg if clockwise else peaks_deg)
    assert world.beam_directions_deg()[:, 0] == pytest.approx(expected_deg)
    assert world.scenario.get_input_paths() == [file]
    gains = [world.link_budget(0, 0, 0, 0, arm).paths[0].transmit_gain_dbi for arm in range(3)]
    assert gains == pytest.approx(20 - np.minimum(abs(26.565 - expected_deg), 40), abs=0.01)


def test_umi_model_uses_10_m_rsus(open_field_factory):
    path = get_paths(open_field_factory(CAR, radio={"model": "umi"}))["direct"]
    log_distance, log_carrier = np.log10([np.linalg.norm([50, 23, 8.4]), 30])
    assert path.losses_db["path"] == pytest.approx(32.4 + 21 * log_distance + 20 * log_carrier)


def test_paths_in_a_town_have_free_space_loss_by_default(road_factory):
    world = road_factory(duration_s=0.01, urban={"junctions_x": 1, "junctions_y": 1})
    frame = next(world.frames(0, 0, 1))
    for path in world.link_budget(0, 0, 0, frame.number[frame.best_arm >= 0][0]).paths:
        assert path.losses_db["path"] == pytest.approx(32.4 + 20 * np.log10(30 * path.length_m))


@pytest.mark.parametrize(
    ("radio", "expected_db"), [({}, 15), (FREE_SPACE, 9), ({"k_factor_db": 3}, 3)]
)
def test_rician_factor_leaves_out_the_modelled_reflections(open_field_factory, radio, expected_db):
    notes = open_field_factory(CAR, radio=radio).get_metadata().notes
    assert any(f"K = {expected_db} dB" in note for note in notes)


@pytest.mark.parametrize("keys", [{"urban": {"junctions_x": 2, "junctions_y": 1}}, {"v2v": {}}])
def test_levels_are_independent_of_the_batch_size(road_factory, chunk_collector, monkeypatch, keys):
    world = road_factory(duration_s=0.02, **keys)
    monkeypatch.setattr(geometric, "BATCH_SIZE", 10**9)
    (expected,) = chunk_collector(world)
    monkeypatch.setattr(geometric, "BATCH_SIZE", 50)
    (chunk,) = chunk_collector(world)
    np.testing.assert_array_equal(chunk.levels_db, expected.levels_db)
