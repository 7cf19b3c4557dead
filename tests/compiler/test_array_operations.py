"""Whole-array operations in users' compiled methods behave exactly as they do in NumPy."""

import gc

import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from tests.support import assert_results_equal, make_arms_scenario, run_study
from v2x_sim.compiler import jit
from v2x_sim.compiler.array_usage import find_array_usage
from v2x_sim.compiler.entry_points import bind_stores
from v2x_sim.compiler.state_store import PackedStateStore
from v2x_sim.policies import UCB, Policy, Task

pytestmark = pytest.mark.filterwarnings("error")


def call_prepare(store):
    for block_index in range(2):
        store[block_index][0].prepare()


def create_store(policy_class):
    policy = policy_class()
    policy.start(None)
    jit.refresh_snapshots()
    store = PackedStateStore(policy, 2, 1)
    return policy, store, bind_stores(call_prepare, [store])


def assert_matches_numpy(policy_class, call_count=3):
    policy, store, prepare = create_store(policy_class)
    for _ in range(call_count):
        policy.prepare()
        prepare(())
    for name, value in store.read_struct(1).items():
        if name in vars(policy):
            np.testing.assert_array_equal(value, getattr(policy, name), name, strict=True)


class LinearAlgebra(Policy):
    def start(self, task):
        factor = np.random.default_rng(0).normal(size=(11, 11))
        self.covariance = factor @ factor.T + np.eye(11)
        self.design, self.mean = factor[:7].copy(), factor[8].copy()
        self.gain, self.root, self.transition = np.zeros((11, 7)), np.eye(11), np.eye(2)
        self.quadratic = 0.0

    def prepare(self):
        innovation = self.design @ self.covariance @ self.design.T + np.eye(7)
        self.gain = self.covariance @ self.design.T @ np.linalg.inv(innovation)
        self.mean += np.linalg.solve(self.covariance, np.exp(-(self.mean**2)))
        self.mean[:7] = self.mean @ self.gain
        self.covariance -= 0.5 * np.dot(self.gain, self.design @ self.covariance)
        self.root = np.linalg.solve(np.linalg.cholesky(self.covariance), self.root)
        self.quadratic = self.mean @ self.covariance[:, 3]
        self.transition = np.array([[1, self.quadratic], [0, 1]]) @ self.transition


def test_linear_algebra_matches_numpy_to_the_last_bit():
    assert_matches_numpy(LinearAlgebra)


PRIOR = np.arange(3.0)


class Aliasing(Policy):
    def start(self, task):
        self.matrix = np.arange(9.0).reshape(3, 3)
        self.first, self.second, self.history = np.ones(3), np.full(3, 2.0), np.zeros(0)
        self.alias, self.restarted, self.mask = np.zeros(3), np.zeros(3), np.ones(3, bool)

    def prepare(self):
        column = self.matrix[:, 1]
        self.double_matrix()
        self.first += column  # the view still has the previous values
        self.first, self.second = self.second, self.first
        self.alias = self.first
        self.first[0] += 1
        self.matrix += self.matrix.T
        self.history = np.append(self.history, self.first[1:])
        self.restarted = PRIOR
        self.mask = self.first > 6

    def double_matrix(self):
        self.matrix = 2 * self.matrix


def test_assignment_has_the_semantics_of_a_python_attribute():
    assert_matches_numpy(Aliasing)


def test_store_releases_assigned_arrays():
    def count_live_arrays():
        gc.collect()
        statistics = rtsys.get_allocation_stats()
        return statistics.mi_alloc - statistics.mi_free

    gc.freeze()  # so that the collections skip the objects of all earlier tests
    policy, store, prepare = create_store(Aliasing)
    _nrt_python.memsys_enable_stats()
    try:
        initial_count = count_live_arrays()
        for _ in range(5):
            prepare(())
        store.write_struct(0, store.read_struct(1))
        assert count_live_arrays() > initial_count
        store.reset(np.array([1]))
        np.testing.assert_array_equal(store.read_struct(1)["matrix"], policy.matrix)
        del store, prepare
        assert count_live_arrays() == initial_count
    finally:
        _nrt_python.memsys_disable_stats()


class ScalarCounter(UCB):
    def start(self, task):
        self.count, self.weights = 0, np.zeros(2)  # `count` is also an array of the statistics

    def update(self, feedback):
        self.count += 1
        self.weights[feedback.arm] += 1


def test_policy_without_array_operations_stays_vectorised():
    learner = ScalarCounter().create_learner(Task(names=("a", "b"), horizon=1))
    assert not find_array_usage(learner).needs_contiguous_arrays


class SingularMatrix(LinearAlgebra):
    def prepare(self):
        self.root = np.linalg.inv(0 * self.root)


def test_singular_matrix_raises_as_in_numpy():
    _, _, prepare = create_store(SingularMatrix)
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        prepare(())


class GaussianProcess(Policy):
    """Its scores tie by symmetry, so that any difference in rounding changes its choices."""

    def start(self, task):
        offsets = np.arange(task.arms)[:, None] - np.arange(task.arms)
        self.kernel = np.exp(-(offsets**2) / 8)
        self.played_arms, self.rewards = np.zeros(0, int), np.zeros(0)
        self.bounds = np.zeros(task.arms)

    def score(self, arm):
        return self.bounds[arm]

    def update(self, feedback):
        self.played_arms = np.append(self.played_arms[-9:], feedback.arm)
        self.rewards = np.append(self.rewards[-9:], feedback.reward)
        cross = self.kernel[self.played_arms]
        gram = cross[:, self.played_arms] + 0.25 * np.eye(len(cross))
        weights = np.linalg.solve(gram, cross)
        self.bounds = self.rewards @ weights + np.sqrt(1 - np.sum(cross * weights, axis=0))


def test_gaussian_process_study_is_the_same_compiled_and_interpreted(monkeypatch):
    scenario = make_arms_scenario([0.1, 0.2, 0.4, 0.7, 0.9, 0.7, 0.4, 0.2, 0.1], 30)
    compiled = run_study(scenario, GaussianProcess(), runs=6)
    monkeypatch.setattr(jit, "is_enabled", lambda: False)
    assert_results_equal(compiled, run_study(scenario, GaussianProcess(), runs=6))
