"""The replacements of numba's functions are temporary, and keep compiled code correct."""

import gc
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import errors, types

from v2x_sim.compiler import jit

CACHE_HIT_SOURCE = """
import sys
import numpy as np
from v2x_sim.compiler import jit

@jit.kernel
def compute_hashes(text):
    return np.full(2, hash(text))

assert compute_hashes("beam")[0] == hash("beam")
print("numba.np.arraymath" in sys.modules)
"""


def test_failed_compilation_restores_numba_and_the_garbage_collector():
    expected = types.BaseFunction.get_call_type, gc.get_threshold()
    with pytest.raises(errors.TypingError):
        jit.kernel(lambda value: value.missing)(1)
    assert (types.BaseFunction.get_call_type, gc.get_threshold()) == expected


def get_item(values, index):
    raise NotImplementedError


@numba.extending.overload(get_item)
def overload_get_item(values, index):
    """An implementation that depends on the caller's flags, as those of allocating functions do."""
    if numba.core.targetconfig.ConfigStack().top().nrt:
        return lambda values, index: values[index]
    return lambda values, index: -values[index]


def test_memoised_overload_is_resolved_for_the_flags_of_each_caller():
    def call_overload(options, offset):
        function = jit.SourceSnapshot(os.urandom(8).hex(), get_item)
        return jit.kernel(lambda values: function(values, 0) + offset, options)(np.ones(1))

    options = jit.CompileOptions.ALLOCATING, jit.CompileOptions.NO_ALLOCATION
    actual = [call_overload(each, offset) for offset in (0, 10) for each in options]
    assert actual == [1, -1, 11, 9]


def test_cached_kernel_runs_without_importing_the_front_end(tmp_path):
    (script := tmp_path / "script.py").write_text(CACHE_HIT_SOURCE)
    command = [sys.executable, script]
    assert [subprocess.check_output(command, text=True) for _ in range(2)] == ["True\n", "False\n"]
