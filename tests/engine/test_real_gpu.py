"""Results on a real GPU agree with those on the CPU. These tests are skipped without a device."""

import numba.cuda
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import v2x_sim
from tests.support import SHIFT_LARGE
from v2x_sim import InputError, StudyFailed, scenarios
from v2x_sim.policies import Detector, Index, Policy
from v2x_sim.study.spec import policy_registry

pytestmark = pytest.mark.skipif(not numba.cuda.is_available(), reason="there is no NVIDIA GPU")

LOBE = -((np.arange(8) - np.tile(np.linspace(0, 7, 12), 2)[:, None]) ** 2)
TRACE = {"kind": "trace", "values": LOBE, "passes": [1] * 12 + [2] * 12, "unit": "db"}
ROAD = {"kind": "road", "duration_s": 0.2, "highway": {"length_m": 500}}
UCB = {"name": "ucb"}
RANDOM_SHIFT = {"after": {"uniform": [1, 399]}, "means": {"uniform": [0, 1]}}
FEATURES = {
    "discounted": (SHIFT_LARGE, UCB | {"discount": 0.9}),
    "sliding window, delay, two plays": (
        SHIFT_LARGE | {"plays": 2, "delay": 3},
        UCB | {"window": 50},
    ),
    "Gaussian": (SHIFT_LARGE | {"rewards": "gaussian"}, {"name": "thompson"}),
    "random shift and walk": (SHIFT_LARGE | {"shift": [RANDOM_SHIFT], "walk": {"step": 0.01}}, UCB),
    "masked": (
        SHIFT_LARGE | {"shift": [{"after": 9, "available": [True, False] * 2 + [True]}]},
        UCB,
    ),
    "power and probes": (TRACE | {"feedback": "power", "probes": 1}, UCB | {"keep": True}),
    "road": (ROAD, UCB),
    "user policy": (SHIFT_LARGE, {"name": f"{scenarios.STARTER_FILES[1]}:MovingAverage"}),
    **{
        name: (SHIFT_LARGE, UCB | {"detector": name})
        for name in policy_registry.list_builtin_classes(Detector)
    },
}


def make_study(scenario, policy):
    return {"runs": 8 if scenario is ROAD else 2000, "scenario": scenario, "policy": [policy]}


def assert_devices_agree(scenario, policy):
    """Compare every metric and curve. Common random numbers make the tolerance generous."""
    on_cpu, on_gpu = (
        v2x_sim.run(make_study(scenario, policy), device=device) for device in ("cpu", "cuda")
    )
    for name in "summary", "curves":
        expected, actual = getattr(on_cpu, name), getattr(on_gpu, name)
        for metric in (key.removesuffix("_se") for key in expected if key.endswith("_se")):
            error = np.hypot(expected[f"{metric}_se"], actual[f"{metric}_se"]).fillna(0)
            is_close = np.isclose(
                actual[metric], expected[metric], 1e-9, 4 * error + 1e-9, equal_nan=True
            )
            assert is_close.all(), (name, metric)
    print(policy, "equal runs:", np.isclose(on_cpu.runs.regret, on_gpu.runs.regret).mean())


@pytest.mark.parametrize("name", policy_registry.list_builtin_classes(Policy))
def test_every_policy_agrees_with_the_cpu(name):
    policy = {"name": name, "context": {}}  # a GPU rejects context bins, the default of fml
    for scenario in SHIFT_LARGE, TRACE:
        try:
            return assert_devices_agree(scenario, policy)
        except InputError:  # it requires levels or positions
            continue
    return assert_devices_agree(ROAD, policy)


@pytest.mark.parametrize("name", FEATURES)
def test_every_feature_agrees_with_the_cpu(name):
    assert_devices_agree(*FEATURES[name])


def test_more_runs_continue_the_stored_ones_exactly(tmp_path):
    v2x_sim.run(make_study(SHIFT_LARGE, UCB), tmp_path, runs=300, device="cuda")
    continued = v2x_sim.run(make_study(SHIFT_LARGE, UCB), tmp_path, device="cuda")
    uninterrupted = v2x_sim.run(make_study(SHIFT_LARGE, UCB), device="cuda")
    assert continued.manifest["computed_runs"] == 1700
    for name in "runs", "curves":
        assert_frame_equal(getattr(continued, name), getattr(uninterrupted, name), check_exact=True)


class RarelyRaising(Index):
    def index(self, statistics, arm):
        if self.slot.uniform(0) < 2e-5:  # too rare for the trial run on the CPU
            raise ValueError("rare failure")
        return statistics.mean(arm)


def test_an_error_in_a_thread_is_reported():
    with pytest.raises(StudyFailed, match="raised an error on the GPU"):
        v2x_sim.run(make_study(SHIFT_LARGE, RarelyRaising()), device="cuda")
