"""Test helpers that run studies, single runs and the command line."""

import subprocess
import sys

import numpy as np
from pandas.testing import assert_frame_equal

import v2x_sim
from v2x_sim.core.interpolation import interpolate_slots
from v2x_sim.engine.run_result import RecordingConfig
from v2x_sim.study.execution.job import PolicyJob, run_job
from v2x_sim.study.results import TABLE_NAMES
from v2x_sim.world.synthetic.scenario import SyntheticScenario

SHIFT_LARGE = {
    "kind": "arms",
    "slots": 400,
    "means": [0, 0.85, 0.3, 0, 0.45],
    "shift": [{"after": 50, "means": [0, 0.1, 0.3, 0, 0.45]}],
}


def make_arms_scenario(means, slots, **keys):
    """Return a synthetic scenario table with further `keys`."""
    return {"kind": "arms", "slots": slots, "means": means, **keys}


def run_study(scenario, *policies, runs=4, out=None, workers=1, **keys):
    """Run a study with further top-level `keys`, and return its `Results`."""
    study = {"runs": runs, "scenario": scenario, "policy": policies, **keys}
    return v2x_sim.run(study, out, workers=workers)


def record_run(scenario, policy, run=0, scores=False):
    """Simulate one run interpreted, and return its `RunResult` with every slot recorded."""
    if isinstance(scenario, dict):
        scenario = SyntheticScenario.model_validate(scenario)
    world = scenario.build()
    job = PolicyJob(policy, True, RecordingConfig(1, scores))
    (result,) = run_job(world, scenario.make_engine_config(world), 0, range(run, run + 1), [job])
    if isinstance(result, Exception):
        raise result
    return result


def get_arms_and_rewards(samples):
    """Return the arms and the rewards of a recorded run, each with shape (slot,)."""
    return samples["arms"][:, 0, 0], np.diff(samples["totals"][:, 0, 1], prepend=0)


def assert_results_equal(actual, expected):
    """Assert that every table of two `Results` is bit-identical."""
    for table in TABLE_NAMES:
        assert_frame_equal(getattr(actual, table), getattr(expected, table), check_exact=True)


def run_cli(*arguments, cwd=None, **options):
    """Run v2x-sim in a subprocess, and capture its output as text."""
    command = [sys.executable, "-P", "-m", "v2x_sim", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False, **options)


def get_means_by_slot(chunk):
    """Return a chunk's means in every slot, with shape (slot, agent, arm)."""
    return interpolate_slots(chunk.means, chunk.slot_count, np.arange(chunk.slot_count))
