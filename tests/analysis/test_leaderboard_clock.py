"""The leaderboard gives each drive its clock, and never ranks without the NR baseline."""

import pytest

from v2x_sim import InputError, Study
from v2x_sim.analysis.leaderboard.config import LeaderboardConfig
from v2x_sim.analysis.leaderboard.instances import make_instances


@pytest.fixture
def drive_files(tmp_path):
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for level_db, file in enumerate(files, 5):
        rows = [f"{pass_index},{level_db},-9" for pass_index in (1, 1, 2, 2)]
        file.write_text("\n".join(["pass,beam_1,beam_2", *rows]))
    return [str(file) for file in files]


def get_slot_durations_ms(policy_name, **keys):
    scenario = {"kind": "trace", "unit": "db"}
    benchmark = {"label": "drives", "runs": 1, "tuning": {}, "scenario": scenario}
    study = Study.from_source({"contest": [benchmark], "policy": [{"name": policy_name}], **keys})
    return [
        instance.sweep_point.engine_config.task.slot_ms
        for instance in make_instances(study, LeaderboardConfig.from_study(study))
    ]


def test_drive_sample_period_overrides_the_common_one(drive_files):
    drives = [drive_files[0], {"file": drive_files[1], "sample_period_ms": 160}]
    assert get_slot_durations_ms("sweep", drives=drives, sample_period_ms=100) == [10, 16]


def test_drive_without_a_clock_is_rejected_only_if_a_policy_requires_one(drive_files):
    assert get_slot_durations_ms("ucb", drives=drive_files) == [None, None]
    with pytest.raises(InputError, match=r"first\.csv has no clock.*--set sample_period_ms"):
        get_slot_durations_ms("sweep", drives=drive_files)
