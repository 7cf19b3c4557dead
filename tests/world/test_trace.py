"""Tests of the `trace` scenario: interpolation, thresholds, context and pass selection."""

import gzip

import numpy as np
import pytest
from scipy.stats import norm

from tests.support import run_study
from v2x_sim import InputError
from v2x_sim.policies import Fixed
from v2x_sim.world import trace
from v2x_sim.world.trace import TraceScenario

LEVELS_DB = np.array([[0, -10, -20], [-4, -2, -20], [-20, 0, -8], [-1, -9, -9], [-3, -9, -9]])


def compute_means(**settings):
    world = TraceScenario(**settings).build()
    return np.concatenate([chunk.means[:, 0] for chunk in world.iter_chunks(0, range(1))])


def test_levels_are_interpolated_in_db_within_each_pass():
    actual = compute_means(
        values=LEVELS_DB, passes=[1, 1, 1, 2, 2], unit="db", slots_per_sample=2, spread_db=3.0
    )
    expected_db = (
        [0, -10, -20],
        [-2, -6, -20],
        [-4, -2, -20],
        [-12, -1, -14],
        [-1, -9, -9],
        [-2, -9, -9],
    )
    np.testing.assert_allclose(actual, norm.cdf(expected_db, loc=-1 - 2, scale=3))


def test_linear_values_are_converted_as_power():
    np.testing.assert_allclose(
        compute_means(values=10 ** (LEVELS_DB / 10), unit="linear"),
        compute_means(values=LEVELS_DB, unit="db"),
    )


@pytest.mark.parametrize("margin_db", [1.0, 2.0, 6.0, 30.0])
def test_explicit_margin_sets_the_threshold(margin_db):
    world = TraceScenario(values=LEVELS_DB, unit="db", margin_db=margin_db).build()
    assert world.get_metadata().threshold_db == -1 - margin_db


def test_default_threshold_stays_above_the_noise_floor():
    world = TraceScenario(values=LEVELS_DB / 4, unit="db").build()
    assert world.get_metadata().threshold_db == (-1 - 9) / 4 / 2


def test_slot_ms_interpolates_irregular_timestamps():
    settings = {"values": [[0], [0.4], [1]], "times_s": [7, 7.2, 7.5], "slot_ms": 100.0}
    np.testing.assert_allclose(
        compute_means(unit="probability", **settings)[:, 0], [0, 0.2, 0.4, 0.6, 0.8]
    )


def test_context_follows_the_position_and_keeps_the_heading_when_stationary(tmp_path):
    rows = ["A,0,0,0", "A,2,0,8", "A,4,0,8", "A,6,-6,8", "B,0,50,50", "B,2,50,50", "B,4,50,48"]
    (file := tmp_path / "drive.csv").write_text("pass,t,x,y,b1,b2\n" + ",1,0\n".join([*rows, ""]))
    world = TraceScenario(file=file, unit="probability", slots_per_sample=2).build()
    context = np.concatenate([chunk.context[:, 0] for chunk in world.iter_chunks(0, range(1))])
    assert dict(zip(world.task.context, context.T.tolist(), strict=True)) == {
        "x_m": [0, 0, 0, 0, 0, -3, 50, 50, 50, 50],
        "y_m": [0, 4, 8, 8, 8, 8, 50, 50, 50, 49],
        "heading_deg": [90, 90, 90, 90, 180, 180, 270, 270, 270, 270],
        "speed_mps": [4, 4, 0, 0, 3, 3, 0, 0, 1, 1],
    }
    assert world.task.slot_ms == 1000


def test_streamed_trace_equals_the_cached_trace(monkeypatch):
    cached_means = compute_means(values=LEVELS_DB, unit="db")
    monkeypatch.setattr(trace, "_MAX_CACHED_VALUES", 0)
    monkeypatch.setattr(trace, "_MAX_CHUNK_VALUES", 20)
    assert (compute_means(values=LEVELS_DB, unit="db") == cached_means).all()


def test_selected_passes_keep_the_threshold_of_the_whole_file():
    settings = {"values": LEVELS_DB, "passes": [4, 4, 4, 9, 9], "unit": "db"}
    assert (compute_means(**settings, use_passes="even") == compute_means(**settings)[20:]).all()
    assert (compute_means(**settings, use_passes=[4]) == compute_means(**settings)[:20]).all()


@pytest.mark.usefixtures("interpreted")
def test_training_and_test_halves_hold_both_directions():
    there_and_back = np.concatenate([np.eye(4), np.eye(4)[::-1]])
    keys = {"values": np.tile(there_and_back, (4, 1)), "passes": np.repeat(range(8), 4)}
    training, test = (
        TraceScenario(**keys, unit="probability", use_passes=half).build().pass_names
        for half in ("training", "test")
    )
    assert (training, test) == (("0", "1", "4", "5"), ("2", "3", "6", "7"))


@pytest.mark.usefixtures("interpreted")
def test_gzipped_file_keeps_its_beam_and_pass_names(tmp_path):
    file = tmp_path / "drive.csv.gz"
    file.write_bytes(gzip.compress(b"pass,beam_7,beam_8\nA,1,0\nA,1,0\nB,0.25,1\nB,0.25,1\n"))
    results = run_study(
        {"kind": "trace", "file": str(file), "unit": "probability"}, Fixed(arm="beam_7")
    )
    assert results.summary.pulls_beam_7[0] == 20
    assert results.passes[["pass", "regret_per_slot"]].to_numpy().tolist() == [
        ["A", 0],
        ["B", 0.75],
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": LEVELS_DB, "unit": "linear"}, r"values\[0, 0\]: 0 is not a linear power"),
        ({"values": [[0.5, 0.1], [0.2, 0.3]] * 3, "unit": "db"}, "all levels lie from 0 to 1"),
        ({"values": [[0.5], [1.2]], "unit": "probability"}, "1.2 is not a probability"),
        ({"values": [[0.5, 0.1]], "unit": "db"}, "no pass has two samples"),
        ({"values": LEVELS_DB, "unit": "db", "slot_ms": 1}, "needs a column of times"),
        ({"values": LEVELS_DB}, "scenario.unit is missing"),
    ],
)
def test_invalid_trace_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        run_study({"kind": "trace", **settings}, Fixed())
