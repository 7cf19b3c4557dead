"""After an edit to a policy, only its own methods are compiled, and results follow the edit."""

import numba
import numpy as np
import pytest
from numba.core import event

from v2x_sim import Learner
from v2x_sim.compiler import jit
from v2x_sim.policies import Policy


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    Learner(Policy(), arms=3)  # loads the online kernels from the regular cache
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    dispatchers = jit._dispatchers.items()
    online_dispatchers = {key: value for key, value in dispatchers if "by_reference" in str(value)}
    monkeypatch.setattr(jit, "_dispatchers", online_dispatchers)
    return tmp_path


def start_weights(self, task):
    self.weights = np.array([1.0, 3.0, 2.0])


def select_arm(score, **members):
    """Return the arm that a policy with this `score` selects, and whether its kernel compiled."""
    policy_class = type("Edited", (Policy,), {"start": start_weights, "score": score, **members})
    with event.install_recorder("numba:compile") as recorder:
        arm = Learner(policy_class(), arms=3).select()
    functions = [compile_event.data["dispatcher"].py_func for _, compile_event in recorder.buffer]
    return arm, any(function.__name__ == "run_policy_kernel" for function in functions)


def test_edited_method_is_linked_into_the_cached_kernel(cache_directory):
    assert select_arm(lambda self, arm: self.weights[arm]) == (1, True)
    assert select_arm(lambda self, arm: -self.weights[arm]) == (0, False)
    assert select_arm(lambda self, arm: -abs(self.weights[arm] - 2)) == (2, False)
    (template_file,) = cache_directory.rglob("*template*.nbc")
    template_file.write_bytes(template_file.read_bytes()[:-99])
    assert select_arm(lambda self, arm: 2 * self.weights[arm]) == (1, True)


def test_changed_return_type_or_layout_recompiles_the_kernel():
    assert select_arm(lambda self, arm: self.weights[arm]) == (1, True)
    assert select_arm(lambda self, arm: -arm) == (0, True)
    assert select_arm(lambda self, arm: self.sign * arm, sign=1) == (2, True)


def test_changed_default_argument_takes_effect():
    assert select_arm(lambda self, arm, sign=1.0: sign * arm)[0] == 2
    assert select_arm(lambda self, arm, sign=-1.0: sign * arm)[0] == 0


def test_edit_that_cannot_be_compiled_is_reported():
    select_arm(lambda self, arm: self.weights[arm])
    with pytest.warns(UserWarning, match="cannot be compiled"):
        assert select_arm(lambda self, arm: float(f"{arm:d}"))[0] == 2
