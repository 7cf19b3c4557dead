"""A study's output directory loses no file, and its cached runs are not recomputed."""

import json

import numpy as np
import pandas as pd
import pytest

import v2x_sim
from tests.support import SHIFT_LARGE, assert_results_equal, run_study
from v2x_sim import InputError
from v2x_sim.analysis.report import write_report
from v2x_sim.analysis.standings import Standings
from v2x_sim.policies import UCB
from v2x_sim.study.replay import Replayer
from v2x_sim.study.storage import manifest


def count_computed_runs(*policies, **options):
    return run_study(SHIFT_LARGE, *policies, **options).manifest["computed_runs"]


def test_only_uncached_runs_are_computed(tmp_path):
    assert count_computed_runs(UCB(c=0.5), runs=100, out=tmp_path) == 100
    assert count_computed_runs(UCB(c=0.5), runs=1000, out=tmp_path) == 900
    assert_results_equal(v2x_sim.load(tmp_path), run_study(SHIFT_LARGE, UCB(c=0.5), runs=1000))
    assert (
        count_computed_runs({"label": "new", "name": "ucb", "c": 0.5}, runs=1000, out=tmp_path) == 0
    )
    assert count_computed_runs({"name": "ucb", "c": [1, 0.5]}, runs=1000, out=tmp_path) == 1000
    assert count_computed_runs(UCB(c=0.5), runs=1000, out=tmp_path, seed=1) == 1000


@pytest.mark.usefixtures("interpreted")
def test_changed_input_file_invalidates_the_cache(tmp_path):
    scenario = {"kind": "trace", "file": str(tmp_path / "drive.csv"), "unit": "probability"}
    for text, regret in ("0,1", 10), ("1,0", 0):
        (tmp_path / "drive.csv").write_text(f"beam_1,beam_2\n{text}\n{text}\n")
        assert run_study(scenario, {"name": "fixed"}, out=tmp_path).summary.regret[0] == regret


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-99], lambda data: b"", lambda data: data[::-1]]
)
def test_corrupt_cache_entry_is_recomputed(tmp_path, corrupt):
    expected = run_study(SHIFT_LARGE, UCB(), out=tmp_path).runs
    (entry_path,) = tmp_path.rglob("*.part")
    entry_path.write_bytes(corrupt(entry_path.read_bytes()))
    with pytest.warns(UserWarning, match="corrupt"):
        assert run_study(SHIFT_LARGE, UCB(), out=tmp_path).runs.equals(expected)
    assert count_computed_runs(UCB(), out=tmp_path) == 0


def test_directory_of_another_study_is_rejected(tmp_path):
    first = run_study(SHIFT_LARGE, UCB(), out=tmp_path, name="one").summary
    with pytest.raises(InputError, match="belongs to study 'one'"):
        run_study(SHIFT_LARGE, UCB(c=1), out=tmp_path, name="another")
    assert v2x_sim.load(tmp_path).summary.equals(first)


def test_different_results_of_the_same_study_are_backed_up(tmp_path):
    first = run_study(SHIFT_LARGE, UCB(c=0.5), out=tmp_path)
    summary = first.summary
    run_study(SHIFT_LARGE, UCB(c=0.5), out=tmp_path)
    assert not (tmp_path / "earlier").exists()
    with pytest.warns(UserWarning, match="moved to"):
        run_study(SHIFT_LARGE, UCB(c=1), out=tmp_path)
    assert v2x_sim.load(tmp_path / "earlier" / "1").summary.equals(summary)


def test_backed_up_results_are_read_from_the_backup_directory(tmp_path):
    first = run_study(SHIFT_LARGE, UCB(c=0.5), out=tmp_path)
    run_study(SHIFT_LARGE, UCB(c=1), out=tmp_path)
    assert Standings(first).get_replication_values(0).mean() == pytest.approx(
        first.summary["regret"][0]
    )
    assert Replayer(first).record(0, 1).totals["regret"][-1] == first.runs["regret"][1]


@pytest.mark.parametrize("name", ["summary.csv", "manifest.json", "figures", "notes.txt"])
def test_user_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    if name == "notes.txt":
        run_study(SHIFT_LARGE, UCB(), out=tmp_path)
    else:
        with pytest.raises(InputError, match="would be overwritten"):
            run_study(SHIFT_LARGE, UCB(), out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_full_disk_leaves_previous_results_intact(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    summary = run_study(SHIFT_LARGE, UCB(), out=tmp_path).summary
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "write_manifest", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            run_study(SHIFT_LARGE, UCB(c=1), out=tmp_path)
    assert v2x_sim.load(tmp_path).summary.equals(summary)
    assert count_computed_runs(UCB(c=1), out=tmp_path) == 0


def test_newer_format_and_missing_results_are_rejected(tmp_path):
    manifest = run_study(SHIFT_LARGE, UCB(), out=tmp_path).manifest
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        v2x_sim.load(tmp_path)
    with pytest.raises(InputError, match="no finished results"):
        v2x_sim.load(tmp_path / "elsewhere")


def test_formula_label_is_escaped_in_the_csv(tmp_path):
    results = run_study(SHIFT_LARGE, {"label": "=1+1", "name": "ucb"}, out=tmp_path)
    assert (tmp_path / "summary.csv").read_text().splitlines()[1].startswith("'=1+1,")
    assert results.summary.label[0] == "=1+1"


def test_edited_output_file_is_backed_up(tmp_path):
    write_report(run_study(SHIFT_LARGE, UCB(), out=tmp_path))
    for name in "summary.csv", "methods.txt":
        (tmp_path / name).write_text("mine")
    write_report(v2x_sim.run(tmp_path / "resolved.toml", tmp_path))
    backups = {path.name: path.read_text() for path in tmp_path.glob("earlier/*/*")}
    assert backups == {"summary.csv": "mine", "methods.txt": "mine"}


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("container", [np.array, pd.Series, np.ndarray.tolist])
def test_cache_is_invalidated_by_one_changed_value_in_a_long_array(tmp_path, container):
    values, times_s = np.full((1200, 2), 0.5), np.arange(1200.0)

    def run_and_count():
        scenario = {"kind": "trace", "values": values, "unit": "probability"}
        scenario |= {"times_s": container(times_s), "slots_per_sample": 1}
        results = run_study(scenario, {"name": "fixed"}, runs=1, out=tmp_path)
        return results.manifest["computed_runs"]

    assert (run_and_count(), run_and_count()) == (1, 0)
    for array in values, times_s:
        array[600] += 1e-9
        assert run_and_count() == 1
