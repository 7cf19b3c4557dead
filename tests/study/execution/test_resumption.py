"""Killed, sharded and concurrent commands give the results of one uninterrupted command."""

import json
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import v2x_sim
from tests.support import SHIFT_LARGE, assert_results_equal
from v2x_sim import InputError, Study
from v2x_sim.policies import Policy
from v2x_sim.study.execution import cost_estimate, partition
from v2x_sim.study.execution.cost_estimate import estimate_cost
from v2x_sim.study.runner import run_shard
from v2x_sim.study.spec.plan import make_plan
from v2x_sim.study.storage.results_directory import get_cache_directory

STUDY = {  # the run count determines the number of work items
    "runs": 100_000,
    "scenario": SHIFT_LARGE | {"slots": 80},
    "policy": [{"name": "ucb", "c": [0.25, 0.5]}],
}
# Each child process sends itself SIGKILL before its n-th rename of a cache entry or result file.
KILL_SCRIPT = """
import itertools, json, os, signal, sys, v2x_sim
study, output_directory, kill_points = json.loads(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
v2x_sim.run(study | {"runs": 4}, workers=1)  # import and compile once, before the forks

def kill_at_rename(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith(output_directory):
        is_cache_entry = str(arguments[1]).endswith(".part")
        if is_cache_entry == (phase == "computing") and next(rename_counter) == rename_number:
            os.kill(os.getpid(), signal.SIGKILL)

for phase, rename_number in kill_points:
    if not (child_pid := os.fork()):
        rename_counter = itertools.count(1)
        sys.addaudithook(kill_at_rename)
        v2x_sim.run(study, output_directory, workers=2)
        os._exit(0)
    assert os.waitpid(child_pid, 0)[1] == signal.SIGKILL, (phase, rename_number)
"""


@pytest.fixture(scope="module")
def baseline_results():
    return v2x_sim.run(STUDY, workers=1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork and SIGKILL")
def test_study_resumes_exactly_after_twenty_kills(tmp_path, baseline_results):
    def kill_at(kill_points):
        arguments = json.dumps(STUDY), tmp_path.resolve(), json.dumps(kill_points)
        subprocess.run([sys.executable, "-c", KILL_SCRIPT, *arguments], check=True)

    kill_at([("computing", 2)] * 10)
    assert 0 < sum(estimate_cost(Study(**STUDY), tmp_path).missing_run_counts.values()) < 200_000
    kill_at([("publishing", rename_number) for rename_number in range(1, 11)])
    resumed = v2x_sim.run(STUDY, tmp_path, workers=1)
    assert resumed.manifest["computed_runs"] == 0
    assert_results_equal(resumed, baseline_results)
    assert not list(tmp_path.glob(".v2x-sim/staging*"))


def test_gathered_shards_equal_a_single_command(tmp_path, baseline_results):
    assert (
        sum(
            run_shard(Study(**STUDY), tmp_path, shard_number, 3, workers=1)
            for shard_number in (3, 1)
        )
        < 200_000
    )
    missing_run_count = sum(estimate_cost(Study(**STUDY), tmp_path).missing_run_counts.values())
    assert run_shard(Study(**STUDY), tmp_path, 2, 3, workers=1) == missing_run_count
    gathered = v2x_sim.run(STUDY, tmp_path, workers=1)
    assert gathered.manifest["computed_runs"] == 0
    assert_results_equal(gathered, baseline_results)
    with pytest.raises(InputError, match="no shard 0"):
        run_shard(Study(**STUDY), tmp_path, 0, 3)


def test_concurrent_commands_share_one_output_directory(tmp_path, baseline_results):
    with ThreadPoolExecutor(2) as threads:
        concurrent_results = list(threads.map(v2x_sim.run, [STUDY] * 2, [tmp_path] * 2))
    for results in *concurrent_results, v2x_sim.load(tmp_path):
        assert_results_equal(results, baseline_results)
    assert not (tmp_path / "earlier").exists()


def test_cost_estimate_writes_nothing_and_bounds_disk_usage(tmp_path):
    estimate = estimate_cost(Study(**STUDY), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    v2x_sim.run(STUDY, tmp_path / "out", workers=1)
    actual_bytes = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert actual_bytes <= estimate.disk_bytes < 2.5 * actual_bytes


@pytest.mark.usefixtures("interpreted")
def test_cost_estimate_of_a_slow_policy_simulates_few_slots(monkeypatch):
    decisions = []

    class SlowPolicy(Policy):
        def pick(self):
            decisions.append(self.slot.number)
            return 0

    clock = SimpleNamespace(process_time=lambda: 0.05 * len(decisions))
    monkeypatch.setattr(cost_estimate, "time", clock)
    estimate = estimate_cost(Study(runs=2, scenario=SHIFT_LARGE, policy=[SlowPolicy()]))
    assert estimate.core_seconds == pytest.approx(0.05 * 2 * SHIFT_LARGE["slots"])
    assert len(decisions) < 40


def test_configurations_sharing_a_work_item_have_unchanged_results(monkeypatch):
    study = STUDY | {"runs": 70, "policy": [{"name": "ucb", "c": [0.1, 0.2, 0.3, 0.4, 0.5]}]}
    expected = v2x_sim.run(study)
    monkeypatch.setattr(partition, "MIN_ITEM_COUNT", 2)
    items = partition.iter_work_items(make_plan(Study(**study)))
    assert [len(item.configurations) for item in items] == [2, 2, 1]
    assert_results_equal(v2x_sim.run(study), expected)


def test_only_abandoned_temporary_cache_files_are_deleted(tmp_path):
    v2x_sim.run(STUDY, tmp_path, runs=4)
    old_file, recent_file = (
        get_cache_directory(tmp_path) / f"{name}.unfinished" for name in ("old", "recent")
    )
    old_file.touch()
    recent_file.touch()
    os.utime(old_file, (0, 0))
    assert v2x_sim.run(STUDY, tmp_path, runs=4).manifest["computed_runs"] == 0
    assert list(get_cache_directory(tmp_path).glob("*.unfinished")) == [recent_file]


@pytest.mark.usefixtures("interpreted")
def test_finished_simulation_is_freed_without_a_garbage_collection():
    (configuration, _) = make_plan(Study(**STUDY)).configurations
    simulation = configuration.create_trial_simulation()
    reference = weakref.ref(simulation)
    del simulation
    assert reference() is None
