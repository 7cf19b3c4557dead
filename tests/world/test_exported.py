"""Tests of exporting a run and replaying it as an `exported` scenario."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from typer.testing import CliRunner

from tests import support
from v2x_sim import InputError
from v2x_sim.cli import app
from v2x_sim.study.export import export
from v2x_sim.world.exported import ExportedScenario
from v2x_sim.world.road import RoadScenario

pytestmark = pytest.mark.usefixtures("interpreted_engine")

LEVELS_DB = np.random.default_rng(0).normal(-70, 3, (9, 4)).round(1)
SHIFT = {"after": {"uniform": [5, 25]}, "means": [0.9, 0.1, 0.4], "available": [True, False, True]}
ROAD = {
    "kind": "road",
    "duration_s": 0.8,
    "slot_ms": 20,
    "channel_step_ms": 40,
    "range_m": 70,
    "highway": {"length_m": 120, "lanes": 1, "speeds_kmh": 200, "unit_spacing_m": 40},
    "traffic": {"headway_s": 0.8},
    "antenna": {"beams": 2},
    "event": [{"kind": "unit-fails", "unit": 1, "at_s": 0.5}],
}
SCENARIOS = {
    "steady": support.make_arms_scenario(
        [0.2, 0.5], 30, rewards="gaussian", delay=3, switch_cost=0.1
    ),
    "drawn": support.make_arms_scenario([{"uniform": [0, 1]}] * 3, 40, shift=[SHIFT], plays=2),
    "gradual": support.make_arms_scenario(
        [0.9, 0.4], 90, shift=[{"after": 9, "means": [0, 0.4], "over": 40}]
    ),
    "trace": {
        "kind": "trace",
        "values": LEVELS_DB,
        "passes": list("aaaabbccc"),
        "use_passes": "odd",
        "unit": "db",
        "feedback": "power",
    },
    "road": ROAD | {"radio": {"mcs": [10, 23]}, "feedback_interval": 2},
    "shared road": ROAD | {"learner": "unit", "feedback": "power"},
}
POLICIES = [{"name": name} for name in ("ucb", "random", "best-fixed", "oracle")]


@pytest.fixture
def export_file(tmp_path):
    return tmp_path / "links.parquet"


def make_replay_scenario(export_file, **keys):
    return {"kind": "exported", "file": str(export_file), **keys}


@pytest.mark.parametrize("name", SCENARIOS)
def test_exported_run_replays_exactly(export_file, name):
    export({"seed": 7, "scenario": SCENARIOS[name]}, export_file, run=1)
    source, replay = (
        support.run_study(scenario, *POLICIES, runs=2, seed=7).runs.query("run == 1")
        for scenario in (SCENARIOS[name], make_replay_scenario(export_file))
    )
    assert source["regret"].max() > 0
    assert_frame_equal(replay, source, check_exact=True)


@pytest.mark.parametrize(
    ("name", "regret", "note"),
    [
        ("arms", 8.42, "only for abrupt shifts"),
        ("trace", 8.3759, "run 0"),
        ("road", 0.0198, "too high"),
    ],
)
def test_format_1_export_replays_as_it_did_when_written(name, regret, note):
    path = Path(__file__).with_name("export-format-1") / f"{name}.parquet"
    results = support.run_study(make_replay_scenario(path), {"name": "random"}, runs=1)
    assert results.runs["regret"].item() == pytest.approx(regret, abs=1e-4)
    assert note in " ".join(results.manifest["points"][0]["notes"])


def test_exported_road_keeps_its_arrivals_candidates_and_context(export_file):
    export({"scenario": ROAD}, export_file)
    worlds = RoadScenario.model_validate(ROAD).build(), ExportedScenario(file=export_file).build()
    late_arrival_count = 0
    for source, replay in zip(*(world.iter_chunks(0, range(1)) for world in worlds), strict=True):
        assert sorted(replay.arrivals) == sorted(source.arrivals)
        assert (replay.candidate_rsus == source.candidate_rsus).all()
        assert (replay.context == source.context).all()
        late_arrival_count += any(
            vehicle_id >= len(source.candidate_rsus) for _, vehicle_id in source.arrivals
        )
    assert late_arrival_count


def test_splitting_a_long_chunk_leaves_results_unchanged(export_file, monkeypatch):
    monkeypatch.setattr("v2x_sim.world.chunk_serialization.MAX_MEANS_PER_TABLE", 30)
    export({"scenario": SCENARIOS["trace"]}, export_file)
    assert pq.read_metadata(export_file).num_row_groups == 8
    source, replay = (
        support.run_study(scenario, *POLICIES)
        for scenario in (SCENARIOS["trace"], make_replay_scenario(export_file))
    )
    assert_frame_equal(replay.runs, source.runs, check_exact=True)


def test_study_overrides_the_source_settings(export_file, tmp_path):
    export({"scenario": SCENARIOS["steady"]}, export_file)
    inherited_delay_regret, no_delay_regret = (
        support.run_study(
            make_replay_scenario(export_file, **keys), {"name": "ucb"}, out=tmp_path / "out"
        ).runs["regret"]
        for keys in ({}, {"delay": 0})
    )
    source = support.run_study(SCENARIOS["steady"] | {"delay": 0}, {"name": "ucb"}).runs["regret"]
    assert no_delay_regret.tolist() == source.tolist() != inherited_delay_regret.tolist()


def test_pandas_reads_the_true_means_from_parquet_and_csv(export_file):
    scenario = {"kind": "trace", "values": LEVELS_DB, "unit": "db", "threshold_db": -70}
    for path in export_file, export_file.with_suffix(".csv"):
        export({"scenario": scenario | {"slots_per_sample": 1}}, path)
    table, csv_table = pd.read_parquet(export_file), pd.read_csv(export_file.with_suffix(".csv"))
    assert table["slot"].tolist() == csv_table["slot"].tolist() == list(range(1, 9))
    assert_allclose(np.stack(table["level_db"]), LEVELS_DB[:-1])
    for means in np.stack(table["mean"]), csv_table[["mean_1", "mean_2", "mean_3", "mean_4"]]:
        assert_allclose(means, norm.cdf(LEVELS_DB[:-1] + 70))


def test_exported_rates_match_the_mcs_list(export_file):
    export(
        {"scenario": SCENARIOS["road"] | {"duration_s": 0.6}},
        export_file := export_file.with_suffix(".csv"),
    )
    row = pd.read_csv(export_file).iloc[0]
    low, high = (row[f"rate_mbps_site 2 mcs {mcs} beam 1"] for mcs in (10, 23))
    assert (low, high) == pytest.approx((193.2, 612.9), abs=0.05)


def test_export_command_prints_a_runnable_scenario(export_file, tmp_path):
    runner, study = CliRunner(), tmp_path / "replay.toml"
    output = runner.invoke(app, ["export", "shift-large", "--out", str(export_file)]).stdout
    study.write_text(output[output.index("seed =") :] + '[[policy]]\nname = "fixed"\narm = "2"')
    runner.invoke(app, ["run", str(study), "--runs=1", "--no-report", f"--out={tmp_path / 'out'}"])
    regret = pd.read_csv(tmp_path / "out" / "summary.csv")["regret"].item()
    assert regret == pytest.approx(350 * (0.45 - 0.1))


def test_unsupported_export_is_rejected_without_writing(export_file):
    study = {
        "scenario": support.make_arms_scenario([0.2, 0.5], 10**8),
        "sweep": {"scenario.delay": [0, 1]},
    }
    with pytest.raises(InputError, match=r"--set scenario\.delay=VALUE"):
        export(study, export_file)
    with pytest.raises(InputError, match="too many for CSV"):
        export(study, export_file.with_suffix(".csv"), settings={"scenario.delay": 1})
    with pytest.raises(InputError, match="depend on the policies' choices"):
        export({"scenario": ROAD | {"slot_ms": 1, "network": {}}}, export_file)
    assert not any(export_file.parent.iterdir())
    export_file.write_text("existing content")
    with pytest.raises(InputError, match="already exists"):
        export("shift-large", export_file)


def test_damaged_or_unrelated_file_is_rejected(export_file):
    export({"scenario": support.make_arms_scenario([0.2, 0.5], 10)}, export_file)
    table = pq.read_table(export_file)
    tables_by_message = {
        "holds 9 of its 10 slots": table.slice(0, 9),
        "out of order": table.take([1, 0, *range(2, 10)]),
        "2 finite values": table.set_column(1, "mean", [[[0.5]] * 10]),
        'kind = "trace"': table.replace_schema_metadata(None),
    }
    for message, damaged_table in tables_by_message.items():
        pq.write_table(damaged_table, export_file)
        with pytest.raises(InputError, match=message):
            support.run_study(make_replay_scenario(export_file), {"name": "ucb"})
