"""Tests that a road's snapshots, figures and link budgets agree with the simulated run."""

import json
import shutil

import numpy as np
import pytest

import v2x_sim
from tests.support import get_means_by_slot
from v2x_sim.analysis import style
from v2x_sim.analysis.budget import link_budget
from v2x_sim.analysis.plots import road
from v2x_sim.analysis.report.road_figures import _RoadFigureBuilder
from v2x_sim.analysis.standings import Standings
from v2x_sim.study.recording import snapshot_capture
from v2x_sim.world.road import RoadScenario


def simulate_means(scenario):
    chunks = RoadScenario.model_validate(scenario).build().iter_chunks(0, range(1))
    return np.concatenate([get_means_by_slot(chunk) for chunk in chunks])


def test_snapshots_match_the_simulated_means(road_results, street_study):
    means = simulate_means(street_study["scenario"])
    choices, links = road_results.choices, road_results.links
    simulated_means = means[choices["slot"] - 1, choices["lane"], choices["arm"]]
    assert np.abs(choices["mean"] - simulated_means).mean() < 1e-3
    assert np.ptp(simulated_means) > 0.9
    exact_means = links["mean"].to_numpy().reshape(len(means), -1)
    interval_starts = [0, 80, 160, 200, 280, 360]
    assert exact_means[interval_starts] == pytest.approx(means[interval_starts, 1], abs=1e-6)
    # At its other channel samples, a run interpolates the beam gains of slowly turning paths.
    assert exact_means[::10] == pytest.approx(means[::10, 1], abs=2e-3)
    assert np.abs(exact_means - means[:, 1]).mean() < 1e-3


@pytest.mark.parametrize("step_ms", [10, 5])
def test_run_converges_to_the_snapshots_with_the_square_of_the_step(
    road_results, street_study, step_ms
):
    """Linear interpolation errs by at most step² / 8 times the curvature of the fading."""
    means = simulate_means(street_study["scenario"] | {"channel_step_ms": step_ms})[:, 1]
    exact_means = road_results.links["mean"].to_numpy().reshape(means.shape)
    assert np.abs(means - exact_means).max() < 1e-3 * step_ms**2


def test_blocked_vehicle_is_tracked_and_others_are_sampled_at_frames(road_results):
    (scene,) = road_results.scenes
    slots = road_results.choices.query("cell == 1").groupby("vehicle")["slot"].agg(list)
    assert scene["watched"] == 1
    assert slots.to_dict() == {0: scene["frame_slots"], 1: list(range(1, 401))}


def test_truck_blockage_makes_the_wall_reflection_strongest(road_results):
    before, after = road_results.frames.query("vehicle == 1").iloc[[0, -1]].itertuples()
    assert np.isnan(before.bounce_m).all()
    assert after.blockage_db[0] > 15 > 1 > before.blockage_db[0]
    # The RSU's image in the wall is at (0, 49).
    assert after.bounce_m == pytest.approx([after.x_m * 33 / 43, 16])
    assert after.route_m[:3] == pytest.approx([*after.bounce_m, np.nan], nan_ok=True)


def test_choices_figure_marks_blockage_and_selected_arms(road_results):
    axes = road_results.figures["choices"].axes[1]
    (bar,) = (collection for collection in axes.collections if "blocked" in collection.get_label())
    (corners,) = (path.vertices for path in bar.get_paths())
    assert [corners[:, 0].min(), corners[:, 0].max()] == pytest.approx([0.1995, 0.3995])
    vehicle_choices = road_results.choices.query("cell == 1 and vehicle == 1")
    assert axes.lines[-1].get_ydata().tolist() == vehicle_choices["arm"].tolist()


def test_plan_view_draws_the_truck_to_scale(road_results):
    axes = road_results.figures["scene"].axes[0]
    (unblocked_vehicles,) = (
        collection for collection in axes.collections if collection.get_label() == "Vehicle"
    )
    truck = unblocked_vehicles.get_paths()[-1].get_extents()
    assert truck.extents == pytest.approx([13.5, 0.7, 26.5, 3.3])
    assert road.plot_scene(road_results.scenes[0], axes).get_aspect() == 1


@pytest.mark.parametrize(("x_offset_m", "drawn_count"), [(0, 1), (1, 2)])
def test_plan_view_is_drawn_again_only_if_it_differs(
    road_results, tmp_path, monkeypatch, x_offset_m, drawn_count
):
    drawn_stems = []

    def write_placeholders(figure, stem, points):
        drawn_stems.append(stem)
        for suffix in ".png", ".pdf", ".csv":
            stem.with_suffix(suffix).write_text(stem.parent.name)

    monkeypatch.setattr(style, "save", write_placeholders)
    saved_views = {}
    for name, offset_m in ("first", 0), ("second", x_offset_m):
        (tmp_path / name).mkdir()
        builder = _RoadFigureBuilder(
            Standings(road_results), road_results.scenes[0], tmp_path / name
        )
        builder.frames["x_m"] += offset_m
        assert builder.save_plan_view(saved_views).stem == tmp_path / name / "scene"
    assert len(drawn_stems) == drawn_count
    contents = [path.read_text() for path in (tmp_path / "second").iterdir()]
    assert contents == 3 * [drawn_stems[-1].parent.name]


def test_cached_snapshots_are_not_captured_again(road_results, street_study, tmp_path, monkeypatch):
    directory = shutil.copytree(road_results.folder, tmp_path / "again")
    monkeypatch.delattr(snapshot_capture, "capture_snapshots")
    cached_results = v2x_sim.run(street_study, directory, workers=1)
    assert cached_results.choices.equals(road_results.choices)
    assert cached_results.scenes == road_results.scenes


@pytest.mark.usefixtures("interpreted")
def test_snapshot_counts_are_bounded(street_study, monkeypatch):
    monkeypatch.setattr(snapshot_capture, "MAX_SNAPSHOT_COUNT", 3)
    monkeypatch.setattr(snapshot_capture, "MAX_VEHICLES", 1)
    sweep = {"runs": 1, "policy": [{"name": "oracle"}], "sweep": {"seed": [1, 2, 3, 4, 5]}}
    results = v2x_sim.run(street_study | sweep, workers=1)
    assert [scene["point"] for scene in results.scenes] == [0, 2, 4]
    for scene in results.scenes:
        frames = results.frames[results.frames["point"] == scene["point"]]
        assert frames["vehicle"].tolist() == [scene["watched"]] * 3


@pytest.mark.usefixtures("interpreted")
def test_no_scene_is_recorded_without_a_vehicle_in_range():
    scenario = {"kind": "road", "duration_s": 0.02, "range_m": 20, "traffic": {"gap_m": 3000}}
    study = {"runs": 1, "scenario": scenario, "policy": [{"name": "random"}]}
    assert v2x_sim.run(study, workers=1).scenes == []


def test_link_budget_matches_the_simulated_mean(road_results, tmp_path):
    link = next(road_results.links.query("slot == 301 and 0.1 < mean < 0.9").itertuples())
    budget = link_budget(road_results.folder, 0.3, vehicle=1, arm=f"unit 1 beam {link.arm + 1}")
    table = budget.table
    received_dbm = table.loc["received (dBm)"].to_numpy()
    assert list(table) == ["direct", "ground", "wall 1", "ground, wall 1"]
    assert table.iloc[2:-1].sum().to_numpy() == pytest.approx(received_dbm)
    assert f"SNR is {budget.snapshot.budget.snr_db:.2f} dB" in budget.outcome
    assert budget.outcome.endswith(f" {link.mean:.4f}.")
    lines = budget.figure().axes[1].lines
    assert [line.get_ydata()[-1] for line in lines[:4]] == pytest.approx(received_dbm)
    assert budget.save(tmp_path).with_suffix(".csv").read_text().startswith("item,direct,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time_s": 0.4}, "from 0 to 0.399 s"),
        ({"time_s": float("nan")}, "outside the run"),
        ({"vehicle": 7}, r"try \[0, 1\]"),
        ({"arm": "beam 65"}, "did you mean"),
        ({"run": 2}, "from 0 to 1"),
        ({"scenario": 0}, "from 1 to 1"),
        ({"source": "shift-large"}, 'only kind = "road"'),
    ],
)
def test_link_budget_rejects_invalid_arguments(street_study, arguments, message):
    with pytest.raises(v2x_sim.InputError, match=message):
        link_budget(**{"source": street_study} | arguments)


def test_link_budget_rejects_results_of_another_engine_version(road_results, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps(road_results.manifest | {"engine": "older"}))
    with pytest.raises(v2x_sim.InputError, match="code has changed"):
        link_budget(tmp_path)
