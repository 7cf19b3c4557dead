"""What `run` prints about its inputs and cached runs, and what `clean` deletes."""

import pytest
from typer.testing import CliRunner

import v2x_sim
from tests.support import make_arms_scenario, run_study
from v2x_sim import InputError
from v2x_sim.cli import app
from v2x_sim.policies import UCB

pytestmark = pytest.mark.usefixtures("interpreted")

STUDY = """\
runs = 2
scenario = { kind = "trace", file = "first.csv", unit = "probability" }
policy = [{ name = "ucb" }]
sweep = { "scenario.file" = ["first.csv", "second.csv"] }
"""


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def study_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, header in ("first", "wifi,lte,load"), ("second", "dsrc,lte,load"):
        (tmp_path / f"{name}.csv").write_text(f"{header}\n0.3,0.8,0.5\n0.1,0.7,0.2\n0.2,0.9,0.4\n")
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


@pytest.mark.parametrize("report_option", ["--report", "--no-report"])
def test_run_prints_arm_columns_of_every_sweep_point(study_path, report_option):
    output = invoke_cli("run", study_path, "--workers", 1, report_option)
    notes = "\n".join(line for line in output.splitlines() if line.startswith("Note: "))
    assert all(name in notes for name in ("wifi", "lte", "load", "dsrc"))


def test_run_prints_reused_run_count(study_path):
    arguments = "run", study_path, "--workers", 1, "--no-report"
    assert "Reused" not in invoke_cli(*arguments)
    assert "Reused 4 stored runs: 4 of 'ucb'. Computed 2." in invoke_cli(*arguments, "--runs", 3)
    assert "Reused" not in invoke_cli(*arguments, "--fresh")


@pytest.fixture
def output_directory(tmp_path):
    """An output directory with current results and two backups in earlier/."""
    for c in 0.1, 0.2, 0.3:
        run_study(make_arms_scenario([0.2, 0.8], 5), UCB(c=c), out=tmp_path / "study")
    return tmp_path / "study"


def test_clean_deletes_cached_runs_and_keeps_results(output_directory):
    assert "Kept 2 earlier result sets" in invoke_cli("clean", output_directory.parent)
    assert not list(output_directory.rglob("*.part"))
    for name in ".", "earlier/1", "earlier/2":
        assert len(v2x_sim.load(output_directory / name).runs) == 4


def test_clean_earlier_keeps_user_files(output_directory):
    user_files = [output_directory / "earlier" / name for name in ("1/notes.txt", "7/summary.csv")]
    for path in user_files:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    output = invoke_cli("clean", output_directory, "--earlier")
    assert all(str(output_directory / "earlier" / name) in output for name in "12")
    assert sorted(output_directory.glob("earlier/*/*")) == user_files
    assert not (output_directory / "earlier/2").exists()
    assert len(v2x_sim.load(output_directory).runs) == 4


def test_clean_rejects_path_without_output_directory(tmp_path):
    with pytest.raises(InputError, match="contains no output directory"):
        invoke_cli("clean", tmp_path)
