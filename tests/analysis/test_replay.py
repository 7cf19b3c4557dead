import json

import numpy as np
import pandas as pd
import pytest

import v2x_sim
from tests.support import SHIFT_LARGE, make_arms_scenario, run_study
from v2x_sim import InputError
from v2x_sim.analysis.plots.recording import recording_figure
from v2x_sim.analysis.replay import make_trace_table, replay
from v2x_sim.study import replay as replay_module
from v2x_sim.study.replay import Replayer

UCB = {"name": "ucb", "c": 0.5}
DRIVE_CSV = "pass,=1+1,$b\nfirst,0.1,0.9\nfirst,0.9,0.1\nsecond,0.2,0.6\nsecond,0.2,0.6\n"
POLICY_SOURCE = """
from v2x_sim.policies import Policy

class Mine(Policy):
    def pick(self):
        return 0
"""


@pytest.fixture
def stored_results(interpreted, tmp_path):
    """The results of a user's policy on a user's trace."""
    (tmp_path / "drive.csv").write_text(DRIVE_CSV)
    (tmp_path / "mine.py").write_text(POLICY_SOURCE)
    scenario = {"kind": "trace", "file": str(tmp_path / "drive.csv"), "unit": "probability"}
    return run_study(
        scenario, {"name": f"{tmp_path / 'mine.py'}:Mine"}, runs=2, out=tmp_path / "out"
    )


def test_compiled_run_trace_matches_the_ucb_index_definition():
    results = run_study(SHIFT_LARGE, UCB, runs=100)
    trace = Replayer(results).record(0, 77)
    assert trace.totals["regret"][-1] == results.runs["regret"][77]
    rewards = np.diff(trace.totals["reward"], prepend=0)
    pull_counts, reward_sums = np.zeros((2, 5))
    for slot, (arm, reward) in enumerate(zip(trace.arms[:, 0], rewards, strict=True)):
        if pull_counts.all():
            index = reward_sums / pull_counts + 0.5 * np.sqrt(np.log(slot) / pull_counts)
            assert trace.scores[slot] == pytest.approx(index)
            assert index[arm] == pytest.approx(index.max())
        pull_counts[arm] += 1
        reward_sums[arm] += reward
    assert list(trace.means[49:51, 1]) == [0.85, 0.1]


@pytest.mark.usefixtures("interpreted")
def test_trace_uses_the_world_of_the_requested_run():
    shift = {"after": {"uniform": [2, 28]}, "means": {"uniform": [0, 1]}}
    results = run_study(make_arms_scenario({"uniform": [0, 1]}, 30, arms=3, shift=[shift]), UCB)
    trace = Replayer(results).record(0, 3)
    selected_means = np.take_along_axis(trace.means, trace.arms, axis=1)[:, 0]
    assert (trace.means.max(axis=1) - selected_means).sum() == pytest.approx(
        results.runs["regret"][3]
    )
    assert list(np.flatnonzero(np.diff(trace.means[:, 0])) + 1) == list(trace.shifts)


@pytest.mark.usefixtures("interpreted")
def test_configurations_are_found_after_storage_reorders_the_sweep():
    policy = {"name": "ucb", "detector": {"name": "cusum", "warmup": [1, 2]}, "c": [0.1, 2.0]}
    results = run_study(make_arms_scenario([0.3, 0.6], 40), policy, runs=1)
    replayer = Replayer(results)
    regrets = [
        replayer.record(configuration_index, 0).totals["regret"][-1]
        for configuration_index in range(4)
    ]
    assert regrets == list(results.summary["regret"])


@pytest.mark.usefixtures("interpreted")
def test_trace_table_has_alarms_probabilities_and_multiple_plays():
    scenario = make_arms_scenario([1, 0.5, 0], 40, shift=[{"after": 20, "means": [0, 0.5, 0]}])
    ucb_with_detector = UCB | {"detector": {"name": "cusum", "warmup": 3, "threshold": 1}}
    results = run_study(scenario, ucb_with_detector, {"name": "exp3"}, {"name": "random"}, runs=1)
    detector_table, exp3_table, random_table = (
        make_trace_table(Replayer(results).record(configuration_index, 0))
        for configuration_index in range(3)
    )
    assert detector_table["alarms_so_far"].iloc[-1] == results.runs["alarms"][0] > 0
    assert list(exp3_table.filter(like="chance_").sum(axis=1)) == pytest.approx([1] * 40)
    assert random_table.filter(regex="index|chance").empty
    two_play_table = make_trace_table(
        Replayer(run_study(scenario | {"plays": 2}, UCB, runs=1)).record(0, 0)
    )
    assert (two_play_table["arm"] != two_play_table["arm_2"]).all()


@pytest.mark.usefixtures("interpreted")
def test_long_run_is_subsampled_with_exact_totals(monkeypatch):
    results = run_study(make_arms_scenario(np.linspace(0, 1, 12), 100), UCB, runs=1)
    full_table = make_trace_table(Replayer(results).record(0, 0))
    monkeypatch.setattr(replay_module, "MAX_VALUES", 12 * 25)
    trace = Replayer(results).record(0, 0)
    pd.testing.assert_frame_equal(make_trace_table(trace), full_table[::4].reset_index(drop=True))
    assert recording_figure(trace).axes[0].images[0].get_array().shape == (12, 25)


def test_replay_writes_files_and_archives_user_edits(stored_results):
    (png_file,) = replay(stored_results.folder, 1).files
    assert png_file.with_suffix(".pdf").exists()
    rows = pd.read_csv(csv_file := png_file.with_suffix(".csv"))
    assert list(rows["pass"]) == ["first"] * 10 + ["second"] * 10
    assert set(rows["arm"]) == {"'=1+1"}
    assert replay(stored_results.folder, 1).notes == []
    csv_file.write_text("my notes")
    assert "had been edited" in replay(stored_results.folder, 1).notes[0]
    assert [file.read_text() for file in csv_file.parent.glob("earlier/*/*")] == ["my notes"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("drive.csv", DRIVE_CSV.replace("0.6", "0.7"), "the input .*drive.csv has changed"),
        (
            "mine.py",
            POLICY_SOURCE.replace("return 0", "return 1"),
            "policy source .*mine.py has changed",
        ),
        (
            "mine.py",
            POLICY_SOURCE.replace("return 0", "return 9"),
            "now fails.*mine.py has changed",
        ),
        ("drive.csv", None, "the input .*drive.csv is gone"),
    ],
)
def test_changed_run_is_rejected_with_the_cause(stored_results, tmp_path, name, text, reason):
    if text:
        (tmp_path / name).write_text(text)
    else:
        (tmp_path / name).unlink()
    with pytest.raises(InputError, match=reason):
        replay(stored_results.folder, 1)
    assert not (stored_results.folder / "replays").exists()


def test_engine_change_is_an_error_only_if_the_run_differs(stored_results):
    path = stored_results.folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"engine": "another"}))
    assert "own code has changed" in replay(stored_results.folder).notes[0]
    rows = pd.read_parquet(path := stored_results.folder / "runs.parquet")
    rows.assign(regret=np.nextafter(rows["regret"], 0)).to_parquet(path)
    with pytest.raises(InputError, match=r"had regret .* own code has changed"):
        replay(v2x_sim.load(stored_results.folder))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"run": 2}, "from 0 to 1"),
        ({"run": -1}, "from 0 to 1"),
        ({"seat": 1}, r"seat \(1\) is out of range"),
        ({"policies": ["mien"]}, "no policy 'mien'"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(stored_results, options, message):
    with pytest.raises(InputError, match=message):
        replay(stored_results.folder, **options)
