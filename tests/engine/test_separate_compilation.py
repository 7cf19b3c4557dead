"""The environment kernel and the policy kernel compile independently of each other."""

import os
import subprocess
import sys
import uuid

import pytest
from numba.core import event

from tests.golden.cases import ROAD
from tests.support import SHIFT_LARGE, run_study
from v2x_sim import Learner
from v2x_sim.compiler import parallel_compile
from v2x_sim.policies import UCB, Index

PRINT_CACHE_KEYS = """
from v2x_sim import Study
from v2x_sim.policies import Policy
from v2x_sim.study.spec import plan, policy_registry

policies = [{"name": name} for name in policy_registry.list_builtin_classes(Policy)]
study = Study.from_source({"runs": 1, "scenario": {"kind": "road"}, "policy": policies})
for configuration in plan.make_plan(study).configurations:
    print(configuration.create_trial_simulation().learners.get_dispatcher().py_func.__qualname__)
"""


def make_uncached_policy():
    """Return a policy with a new class constant, so that no cache holds its kernel."""

    class Uncached(Index):
        weight = uuid.uuid4().int % 2**40 / 2**40

        def index(self, statistics, arm):
            return statistics.mean(arm) + self.weight * statistics.width(arm)

    return Uncached()


def count_compilations(recorder, name_prefix):
    return sum(
        compile_event.is_start
        and compile_event.data["dispatcher"].py_func.__qualname__.startswith(name_prefix)
        for _, compile_event in recorder.buffer
    )


def test_policy_compiles_once_for_delay_and_road():
    policy = make_uncached_policy()
    with event.install_recorder("numba:compile") as recorder:
        for scenario in SHIFT_LARGE, SHIFT_LARGE | {"delay": 3}, ROAD | {"duration_s": 0.1}:
            run_study(scenario, policy, runs=1 if scenario["kind"] == "road" else 4)
            assert count_compilations(recorder, "run_policy_kernel") == 1


def test_new_policy_compiles_no_environment():
    run_study(SHIFT_LARGE, UCB())
    Learner(UCB(), arms=2)
    with event.install_recorder("numba:compile") as recorder:
        run_study(SHIFT_LARGE, make_uncached_policy())
        Learner(make_uncached_policy(), arms=2)
    assert count_compilations(recorder, "run_policy_kernel") == 2
    assert count_compilations(recorder, ("run_agent_major", "select_online")) == 0


def test_builtin_policies_have_the_same_cache_key_in_every_process():
    """A key that includes an address would recompile the policy in each command."""
    first_keys, second_keys = (
        subprocess.check_output([sys.executable, "-c", PRINT_CACHE_KEYS]).split() for _ in range(2)
    )
    assert len(set(first_keys)) > 20
    assert first_keys == second_keys


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_uncached_policies_compile_in_separate_processes(monkeypatch):
    monkeypatch.setattr(parallel_compile, "can_fork", lambda: True)  # pytest-xdist has a thread
    policies = [{"label": label, "name": make_uncached_policy()} for label in "ab"]
    with event.install_recorder("numba:compile") as recorder:
        results = run_study(SHIFT_LARGE, *policies, workers=2)
    assert count_compilations(recorder, "run_policy_kernel") == 1
    assert list(results.summary.label) == ["a", "b"]
