"""`v2x-sim check` on a user's scenario, metric and road model."""

import pytest
from typer.testing import CliRunner

from v2x_sim.cli import app

pytestmark = pytest.mark.usefixtures("interpreted_engine")
PLUGIN_SOURCE = """
import itertools
import numpy as np
import v2x_sim

COUNTER = itertools.count()

def compute_means(rng, slots, scale=1.0):
    return scale * rng.random((len(slots), 2))

def compute_stateful_means(rng, slots):
    return np.tile([0, 1 / (1 + next(COUNTER))], (len(slots), 1))

class Level(v2x_sim.Metric):
    def compute_slot_values(self, plays):
        return plays.level_db

class Halved(v2x_sim.RewardFunction):
    def compute_means(self, links):
        return links.packet_reward / 2
"""


@pytest.mark.parametrize(
    ("arguments", "is_valid", "expected_line"),
    [
        (["mine.py:compute_means"], True, "ok   has independent runs"),
        (["mine.py:compute_means", "--set", "scale=2"], False, "compute_means returned 1."),
        (["mine.py:compute_stateful_means"], False, "FAIL is repeatable"),
        (["mine.py:Level"], True, "ok   runs on arms: does not apply"),
        (["mine.py:Halved"], True, "ok   runs on a road"),
    ],
)
def test_check_reports_each_result(arguments, is_valid, expected_line, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PLUGIN_SOURCE)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["check", *arguments])
    assert (result.exit_code == 0) == is_valid
    assert expected_line in result.output
