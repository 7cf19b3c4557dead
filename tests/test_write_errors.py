"""Commands on a full disk fail before long work, or print its result, and leave no partial file."""

import errno
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import make_arms_scenario, run_study
from v2x_sim.analysis import experiments, input_plots, replay, tuning
from v2x_sim.cli import new, tune
from v2x_sim.study.storage.output_directory import OutputDirectory

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.usefixtures("interpreted")

STUDY = 'runs = 1\n[scenario]\nkind = "arms"\nslots = 9\nmeans = [0, 1]\n[[policy]]\nname = "ucb"\n'


@contextmanager
def expect_full_disk():
    """Make every write to a file fail, and expect the block to raise that error."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(OSError, check=lambda error: error.errno == errno.EFBIG):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def fail_test(*arguments, **options):
    pytest.fail("the simulation started before the output directory was checked")


def test_tune_fails_before_the_search(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "tune", fail_test)
    with expect_full_disk():
        tune.tune_command("shift-large", tmp_path / "tuned.toml")
    assert list(tmp_path.iterdir()) == []


def test_tune_prints_the_values_if_the_disk_fills_during_the_search(tmp_path, monkeypatch, capsys):
    def raise_disk_full(path, *arguments):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    (study := tmp_path / "study.toml").write_text(STUDY + "c = { from = 1, to = 2 }\n")
    monkeypatch.setattr(tuning.result, "write_csv", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        tune.tune_command(str(study), tmp_path / "tuned.toml", budget=8, workers=1)
    assert "c = 1" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == [study]


def test_replay_fails_before_the_simulation(tmp_path, monkeypatch):
    results = run_study(make_arms_scenario([0, 1], 9), {"name": "random"}, runs=1)
    monkeypatch.setattr(replay.Replayer, "record", fail_test)
    with expect_full_disk():
        replay.replay(results, out=tmp_path)


def test_reproduce_fails_before_the_first_experiment(tmp_path):
    with expect_full_disk():
        experiments.reproduce_experiments(tmp_path, on_start=fail_test)


def test_failed_commit_does_not_block_the_next_one(tmp_path):
    outputs = OutputDirectory(tmp_path)
    with outputs.staging_directory() as staging_directory:
        (staging_directory / "page.md").write_text("first")
        outputs.commit_files(staging_directory, ["page.md"])
        (staging_directory / "page.md").write_text("second")
        with expect_full_disk():
            outputs.commit_files(staging_directory, ["page.md"])
    outputs.require_unused_names(["page.md"])
    assert (tmp_path / "page.md").read_text() == "first"


def test_new_and_inspect_leave_no_empty_file(tmp_path):
    with expect_full_disk():
        new.new_command(tmp_path)
    with expect_full_disk():
        input_plots.save_input_plot(Path("drive.csv"), lambda axes: None, tmp_path / "drive.png")
    assert list(tmp_path.iterdir()) == []
