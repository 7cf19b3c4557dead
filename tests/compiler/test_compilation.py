"""Compiled code behaves like its current source, and errors in a policy are reported."""

import math
import sys
import warnings

import numba
import numpy as np
import pytest
from numba import objmode as object_mode

from tests.support import make_arms_scenario, run_study
from v2x_sim import InputError, Learner, PolicyError, StudyFailed
from v2x_sim.compiler import jit
from v2x_sim.policies import UCB, Policy

SELECTED_ARM = 0
TABLE = np.zeros(3)


def get_selected_arm():
    return SELECTED_ARM


class GlobalReader(Policy):
    def pick(self):
        return get_selected_arm()


def compute_digest(function):
    jit.refresh_snapshots()
    return jit.snapshot_callee(function).digest


def test_changed_global_recompiles_its_reader(monkeypatch):
    for arm in 0, 1:
        monkeypatch.setattr(sys.modules[__name__], "SELECTED_ARM", arm)
        assert (
            run_study(make_arms_scenario([0.5, 0.5], 5), GlobalReader()).summary[
                f"pulls_{arm + 1}"
            ][0]
            == 5
        )


def test_digest_covers_closures_defaults_and_globals():
    def make_closure(value):
        return lambda: value

    def make_function_with_default(value):
        return lambda x=value: x

    def read_table():
        return TABLE[1]

    assert (
        compute_digest(make_closure(1))
        == compute_digest(make_closure(1))
        != compute_digest(make_closure(2))
    )
    assert compute_digest(make_function_with_default(1)) != compute_digest(
        make_function_with_default(1.0)
    )
    assert compute_digest(lambda: (lambda: 1)()) != compute_digest(lambda: (lambda: 2)())
    assert compute_digest(make_closure(make_closure(1))) != compute_digest(
        make_closure(make_closure(2))
    )
    previous_digest = compute_digest(read_table)
    TABLE[1] += 1
    assert compute_digest(read_table) != previous_digest


def test_object_mode_digest_never_repeats():
    for function in lambda: numba.objmode(), lambda: object_mode():
        assert compute_digest(function) != compute_digest(function)


class IntegerAccumulator(Policy):
    def start(self, task):
        self.total = 0

    def pick(self):
        return int(self.total >= 1)

    def update(self, feedback):
        self.total += 0.5


def test_float_assigned_to_integer_field_is_not_truncated():
    with pytest.warns(UserWarning, match=r"start it as 0\.0[\s\S]*self\.total \+= 0\.5"):
        assert (
            run_study(make_arms_scenario([0.5, 0.5], 5), IntegerAccumulator()).summary.pulls_1[0]
            == 2
        )


class OutOfBoundsWriter(Policy):
    def start(self, task):
        self.weight = np.zeros(task.arms)

    def update(self, feedback):
        self.weight[feedback.arm + 1] = self.weight.max()


def test_user_code_is_bounds_checked():
    with warnings.catch_warnings(action="error"), pytest.raises(StudyFailed, match="IndexError"):
        run_study(make_arms_scenario([0.5, 0.5], 50), OutOfBoundsWriter())


class ConfigurableFault(Policy):
    arm: int = -1
    value: float = 1.0

    def pick(self):
        return self.arm

    def score(self, arm):
        return math.log(self.value) if arm == 1 else 0.0


class SamplingFault(ConfigurableFault):
    draws = True


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (ConfigurableFault(arm=3), "does not exist"),
        (ConfigurableFault(arm=-2), "does not exist"),
        (ConfigurableFault(arm=2), "not available"),
        (ConfigurableFault(value=-1), "NaN"),
        (SamplingFault(value=0.5), "negative"),
        (SamplingFault(), "all zero"),
    ],
    ids=repr,
)
def test_invalid_selection_error_names_the_policy(policy, message):
    scenario = make_arms_scenario([0.5] * 3, 5, available=[True, True, False])
    with pytest.raises(StudyFailed, match=f"'mine' .*{message}") as raised:
        run_study(scenario, {"label": "mine", "name": policy}, ConfigurableFault(arm=0))
    assert set(raised.value.results.runs.label) == {"ConfigurableFault"}


class NanIndex(UCB):
    def index(self, statistics, arm):
        return np.sqrt(statistics.mean(arm) - 0.5)


@pytest.mark.usefixtures("interpreted")
def test_online_learner_rejects_invalid_calls():
    learner = Learner(NanIndex(), 2)
    with pytest.raises(InputError, match="select first"):
        learner.update(0, 1, slot=0)
    with pytest.raises(InputError, match="mask of 2 arms"):
        learner.select([True])
    with pytest.raises(InputError, match=r"\[0, 1\]"):
        learner.update(arm := learner.select(), 7)
    learner.update(arm, 0)
    with pytest.raises(PolicyError, match="NaN"):
        learner.select()
