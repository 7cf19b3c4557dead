"""Studies on a local Dask cluster give exact results, also when workers die."""

import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import v2x_sim
from tests.support import SHIFT_LARGE, assert_results_equal
from v2x_sim import StudyFailed
from v2x_sim.compiler import jit
from v2x_sim.study.execution import partition
from v2x_sim.study.execution.progress import ProgressCallback


class FaultInjector(ProgressCallback):
    """Deletes the study's files at the start, and kills a worker after the third work item."""

    def __init__(self, directory, worker):
        self.directory = directory
        self.worker = worker
        self.item_count = 0

    def on_start(self, slot_count):
        shutil.rmtree(self.directory)

    def on_progress(self, slot_count):
        if slot_count > 0:
            self.item_count += 1
        if self.item_count == 3:
            self.worker.send_signal(signal.SIGKILL)


def test_cluster_results_are_exact_after_a_worker_is_killed(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    (study_directory := tmp_path / "study").mkdir()
    (study_directory / "helper.py").write_text("def bonus(width):\n    return 0.3 * width\n")
    (study_directory / "my_policy.py").write_text(
        "from helper import bonus\nfrom v2x_sim.policies import Index\n"
        "class MyPolicy(Index):\n"
        "    def index(self, seen, arm):\n"
        "        return seen.mean(arm) + bonus(seen.width(arm))\n"
    )
    levels_db = np.random.default_rng(0).normal(0, 3, (60, 4))
    np.savetxt(
        study_directory / "drive.csv", levels_db, delimiter=",", header="b1,b2,b3,b4", comments=""
    )
    (study_directory / "study.toml").write_text(
        'runs = 1500\nscenario = { kind = "trace", file = "drive.csv", unit = "db" }\n'
        'policy = [{ name = "my_policy.py:MyPolicy", discount = [0.9, 0.99] }]'
    )
    monkeypatch.setattr(partition, "MAX_RUNS_PER_ITEM", 64)
    local_results = v2x_sim.run(study_directory / "study.toml", workers=1)

    def start_dask(*arguments):
        output_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        common_arguments = [
            "--host",
            "127.0.0.1",
            "--scheduler-file",
            tmp_path / "scheduler.json",
            "--no-dashboard",
        ]
        common_arguments += ["--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *common_arguments], **output_options
        )

    processes = [start_dask("scheduler", "--port", "0")]
    processes += [start_dask("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
    try:
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=600) as client:
            client.wait_for_workers(2, timeout=600)
            fault_injector, address = (
                FaultInjector(study_directory, processes[1]),
                client.scheduler.address,
            )
            cluster_results = v2x_sim.run(
                study_directory / "study.toml", client=address, progress=fault_injector
            )
        assert processes[1].wait() == -signal.SIGKILL
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert_results_equal(cluster_results, local_results)


def test_policy_that_kills_dask_workers_is_the_only_failure(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    (tmp_path / "crash.py").write_text(
        "import os\nfrom v2x_sim.policies import Policy\n"
        "class Crash(Policy):\n"
        "    def pick(self):\n"
        "        os._exit(1)\n"
    )
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # for the workers
    monkeypatch.setattr(jit, "is_enabled", lambda: False)
    monkeypatch.setattr(partition, "MIN_ITEM_COUNT", 2)  # two tasks of two policies each
    builtin_policies = [{"name": "ucb", "c": [0.1, 0.2, 0.3]}]
    study = {"runs": 2, "scenario": SHIFT_LARGE | {"slots": 60}, "policy": builtin_policies}
    policies = [*builtin_policies, {"name": f"{tmp_path}/crash.py:Crash"}]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(StudyFailed, match="'Crash' killed every Dask worker") as raised,
    ):
        v2x_sim.run(study | {"policy": policies}, client=client)
    results = raised.value.results
    assert list(results.manifest["failures"]) == ["Crash"]
    assert results.runs.regret.tolist() == v2x_sim.run(study).runs.regret.tolist()
