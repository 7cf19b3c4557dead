"""Cached runs are reused only if every input of the policy is known to be unchanged."""

import sys

import pytest

import v2x_sim
from tests.support import make_arms_scenario
from v2x_sim import Study
from v2x_sim.analysis.leaderboard import leaderboard
from v2x_sim.study.execution import partition
from v2x_sim.study.execution.progress import ProgressCallback
from v2x_sim.study.runner import run_shard
from v2x_sim.study.spec.plan import make_plan
from v2x_sim.study.storage.results_directory import get_cache_directory

POLICY_SOURCE = """\
import os
from pathlib import Path

import installed_package
from v2x_sim.policies import Policy

def read_arm():
    return int(Path("arm.txt").read_text())

ARM_AT_IMPORT = read_arm()

class FromInput(Policy):
    def start(self, task):
        self.arm_at_start = {start_expression}

    def pick(self):
        return {pick_expression}
"""
SLOT_COUNT = 3


class MessageRecorder(ProgressCallback):
    def __init__(self):
        self.messages = []

    def on_info(self, message):
        self.messages.append(message)

    def on_warning(self, message):
        self.messages.append(message)


class InterruptAfterFirstEntry(ProgressCallback):
    """Interrupts a study once `output_directory` holds a new cache entry."""

    def __init__(self, output_directory):
        self.cache_directory = get_cache_directory(output_directory)

    def on_start(self, slot_count):
        self.initial_entries = set(self.cache_directory.glob("*.part"))

    def on_progress(self, slot_count):
        if set(self.cache_directory.glob("*.part")) - self.initial_entries:
            raise KeyboardInterrupt


@pytest.fixture
def set_arm(tmp_path, monkeypatch):
    """Sets the arm in a file, an environment variable and a package outside the study."""
    (site_packages := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site_packages)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)

    def write_inputs(arm):
        (tmp_path / "arm.txt").write_text(str(arm))
        monkeypatch.setenv("TEST_ARM", str(arm))
        (site_packages / "installed_package.py").write_text(
            f"def get_arm():\n    return {arm}\n"
            f"class Model:\n    def predict(self):\n        return {arm}\n"
        )
        sys.modules.pop("installed_package", None)

    yield write_inputs
    sys.modules.pop("installed_package", None)


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr(partition, "get_group_size", lambda *_: 2)


def make_study(directory, pick_expression="read_arm()", start_expression="0"):
    (directory / "policy.py").write_text(
        POLICY_SOURCE.format(pick_expression=pick_expression, start_expression=start_expression)
    )
    policy = {"name": f"{directory}/policy.py:FromInput"}
    return {"runs": 4, "scenario": make_arms_scenario([0, 1], SLOT_COUNT), "policy": [policy]}


def run_study(study, **options):
    """Returns the set of arms that the runs played, and the number of runs computed."""
    options.setdefault("progress", MessageRecorder())
    results = v2x_sim.run(study, "out", workers=1, **options)
    return set(results.runs.pulls_2 / SLOT_COUNT), results.manifest["computed_runs"]


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    "pick_expression",
    ["read_arm()", "int(os.environ['TEST_ARM'])", "installed_package.Model().predict()"],
)
def test_interpreted_policy_sees_changed_input(tmp_path, set_arm, pick_expression):
    study = make_study(tmp_path, pick_expression)
    for arm in 0, 1:
        set_arm(arm)
        assert run_study(study) == ({arm}, 4)


def test_compiled_policy_is_reused_until_start_reads_other_input(tmp_path, set_arm):
    study = make_study(tmp_path, "self.arm_at_start", "int(os.environ['TEST_ARM'])")
    for arm, computed_run_count in (0, 4), (0, 0), (1, 4):
        set_arm(arm)
        assert run_study(study) == ({arm}, computed_run_count)


@pytest.mark.parametrize("pick_expression", ["ARM_AT_IMPORT", "installed_package.get_arm()"])
def test_compiled_policy_key_covers_imported_values(
    tmp_path, set_arm, monkeypatch, pick_expression
):
    monkeypatch.setattr(partition, "is_compiled", lambda configuration: True)  # without compiling
    study, keys = make_study(tmp_path, pick_expression), []
    for arm in 0, 0, 1:
        set_arm(arm)
        keys += next(partition.iter_work_items(make_plan(Study(**study)))).cache_keys
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.usefixtures("interpreted", "small_groups")
def test_resumed_study_excludes_runs_from_before_the_interrupted_command(tmp_path, set_arm):
    study = make_study(tmp_path)
    set_arm(0)
    run_study(study)
    set_arm(1)
    with pytest.raises(KeyboardInterrupt):
        run_study(study, progress=InterruptAfterFirstEntry(tmp_path / "out"))
    assert run_study(study, assume_unchanged=True) == ({1}, 2)


@pytest.mark.usefixtures("interpreted", "small_groups")
@pytest.mark.parametrize("first_gather", ["interrupted", "completed"])
def test_shard_runs_are_kept_until_a_gather_completes(tmp_path, set_arm, first_gather):
    class InterruptAtStart(MessageRecorder):
        def on_start(self, slot_count):
            raise KeyboardInterrupt

    study = make_study(tmp_path)
    set_arm(0)
    for shard in 1, 2:
        run_shard(Study(**study), tmp_path / "out", shard, 2, workers=1)
    if first_gather == "interrupted":
        with pytest.raises(KeyboardInterrupt):
            run_study(study, progress=(progress := InterruptAtStart()))
        assert "To gather the shards' runs" in progress.messages[0]
        assert run_study(study, assume_unchanged=True) == ({0}, 0)
    else:
        set_arm(1)
        assert run_study(study) == ({1}, 4)
        assert run_study(study, assume_unchanged=True) == ({1}, 4)


@pytest.mark.usefixtures("interpreted")
def test_fresh_deletes_all_cached_runs(tmp_path, set_arm):
    study = make_study(tmp_path)
    study["policy"].append({"name": "ucb"})
    set_arm(0)
    run_study(study, runs=6)
    set_arm(1)
    run_study(study, runs=2, fresh=True)
    assert [path.stem[-2:] for path in (tmp_path / "out").rglob("*.part")] == ["-2", "-2"]
    results = v2x_sim.run(study, "out", runs=8, assume_unchanged=True)
    assert results.summary.regret[0] == 0


@pytest.mark.usefixtures("interpreted")
def test_progress_callback_receives_reused_run_counts(tmp_path, set_arm):
    def get_messages(**options):
        run_study(study, progress=(progress := MessageRecorder()), **options)
        return "\n".join(progress.messages)

    study = make_study(tmp_path)
    study["policy"].append({"name": "ucb"})
    set_arm(0)
    assert "Reused" not in get_messages()
    messages = get_messages(runs=5)
    assert "Stored runs of 'FromInput' are not reused" in messages
    assert "Reused 4 stored runs: 4 of 'ucb'. Computed 6." in messages
    assert get_messages(runs=5, assume_unchanged=True) == (
        "Reused 10 stored runs: 5 of 'FromInput' (inputs assumed unchanged), 5 of 'ucb'."
        " Computed 0."
    )


@pytest.mark.usefixtures("interpreted")
def test_leaderboard_retunes_interpreted_policy_and_fresh_deletes_all(tmp_path, set_arm):
    def get_tuning_messages(**options):
        leaderboard(
            leaderboard_study, "out", workers=1, progress=(progress := MessageRecorder()), **options
        )
        return [message for message in progress.messages if "tuned parameters" in message]

    (tmp_path / "tunable.py").write_text(
        "from v2x_sim.policies import UCB\nclass Tunable(UCB):\n    pass\n"
    )
    search_range = {"from": 0.1, "to": 1}
    leaderboard_study = {
        "budget": 16,
        "contest": [
            {
                "label": "arms",
                "runs": 2,
                "scenario": make_arms_scenario([0.2, 0.8], 9),
                "tuning": {"runs": 2},
            }
        ],
        "policy": [
            {"name": "ucb", "c": search_range},
            {"name": f"{tmp_path}/tunable.py:Tunable", "c": search_range},
        ],
    }
    assert get_tuning_messages() == []
    assert get_tuning_messages() == ["Reused the tuned parameters of ucb."]
    assert "Tunable" in get_tuning_messages(assume_unchanged=True)[0]
    (
        stale_entry := get_cache_directory(tmp_path / "out/heats/removed") / "key-1.part"
    ).parent.mkdir(parents=True)
    stale_entry.touch()
    assert get_tuning_messages(fresh=True) == []
    assert not stale_entry.exists()


@pytest.mark.usefixtures("interpreted")
def test_user_scenario_is_reused_only_if_assumed_unchanged(tmp_path, set_arm):
    (tmp_path / "scenario.py").write_text(
        "import os\nfrom v2x_sim.world.synthetic.scenario import SyntheticScenario\n"
        "class FromEnvironment(SyntheticScenario):\n"
        "    def build(self):\n"
        "        best_arm = int(os.environ['TEST_ARM'])\n"
        "        means = [1 - best_arm, best_arm]\n"
        "        return SyntheticScenario(slots=self.slots, means=means).build()\n"
    )
    scenario = make_arms_scenario([0, 1], SLOT_COUNT) | {
        "kind": f"{tmp_path}/scenario.py:FromEnvironment"
    }
    study = {"runs": 4, "scenario": scenario, "policy": [{"name": "oracle"}]}
    for arm in 0, 1:
        set_arm(arm)
        assert run_study(study, progress=(progress := MessageRecorder())) == ({arm}, 4)
        assert "--assume-unchanged" in progress.messages[0]
    assert run_study(study, assume_unchanged=True) == ({1}, 0)
