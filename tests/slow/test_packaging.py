"""The package installs from each kind of distribution, and type checkers see it in a checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUN_INSTALLED_STUDY = """
import sys
import v2x_sim
import v2x_sim.analysis.statistics, v2x_sim.policies, v2x_sim.scenarios

for package in v2x_sim, v2x_sim.analysis, v2x_sim.policies, v2x_sim.scenarios:
    assert package.__file__.startswith(sys.argv[1]), package.__file__
assert (v2x_sim.run("shift-large", runs=2).summary.regret > 0).all()
"""


def run_command(*arguments, **options):
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
@pytest.mark.parametrize("symlinks", ["true", "false"])
@pytest.mark.parametrize("distribution", ["wheel", "sdist", "git"])
def test_installed_distribution_runs_a_study(distribution, symlinks, tmp_path):
    clone, site_directory = tmp_path / "clone", tmp_path / "site"
    # Through the environment, the setting also applies to the clone that pip makes.
    environment = os.environ | {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "core.symlinks",
        "GIT_CONFIG_VALUE_0": symlinks,
        "NUMBA_DISABLE_JIT": "1",
        "PYTHONPATH": str(site_directory),
    }
    run_command("git", "clone", "--quiet", ROOT, clone, env=environment)
    assert (clone / "v2x_sim" / "policies").is_symlink() == (symlinks == "true")
    if distribution == "git":
        requirement = f"git+{clone.as_uri()}"
    else:
        run_command(sys.executable, "-m", "hatchling", "build", "-t", distribution, cwd=clone)
        (requirement,) = (clone / "dist").iterdir()

    options = "--no-deps", "--no-build-isolation", "--no-compile", "--target", site_directory
    run_command(sys.executable, "-m", "pip", "install", *options, requirement, env=environment)
    script = "-c", RUN_INSTALLED_STUDY, site_directory
    run_command(sys.executable, *script, cwd=tmp_path, env=environment)


def test_mypy_infers_the_type_of_a_policy_parameter(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from v2x_sim.policies import UCB\n\nreveal_type(UCB().c)\n")
    output = run_command(sys.executable, "-m", "mypy", script, cwd=ROOT)
    assert 'Revealed type is "float"' in output.replace("builtins.", "")


def test_policies_directory_is_not_importable_under_a_second_name():
    command = [sys.executable, "-c", "import policies"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "import this package as v2x_sim.policies" in result.stderr
