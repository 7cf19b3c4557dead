"""`CudaSimulation`, with its GPU threads emulated sequentially on the CPU."""

from types import SimpleNamespace

import numba.cuda
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import v2x_sim
from tests.support import SHIFT_LARGE
from v2x_sim import InputError, StudyFailed
from v2x_sim.compiler import entry_points, jit
from v2x_sim.compiler.compact_code import CompactPipeline
from v2x_sim.engine import cuda
from v2x_sim.policies import UCB, Index
from v2x_sim.study.execution import executor
from v2x_sim.study.results import TABLE_NAMES

LOBE = -((np.arange(8) - np.tile(np.linspace(0, 7, 6), 2)[:, None]) ** 2)
TRACE = {"kind": "trace", "values": LOBE, "passes": [1] * 6 + [2] * 6, "unit": "db"}
HAS_GPU = numba.cuda.is_available()


class HostArray(np.ndarray):
    def copy_to_host(self, target=None):
        return np.positive(self.view(np.ndarray), out=target)

    def copy_to_device(self, source):
        self[...] = source


@pytest.fixture
def emulated_gpu(monkeypatch):
    def allocate_uninitialized(shape, dtype=np.float64):
        return np.full(shape, 77, dtype).view(HostArray)

    def launch_kernel(kernel, thread_count, *arguments):
        for thread_index in range(-(-thread_count // cuda.BLOCK_SIZE) * cuda.BLOCK_SIZE):
            kernel(thread_index, *arguments)

    def get_loop_kernel(stores):
        with monkeypatch.context() as patch:  # as on a GPU, the policy kernel is inlined
            patch.setattr(jit, "non_allocating_replacements", {})
            compiled = entry_points.get_entry_point(cuda.run_agent, stores)
        compiled._compiler.pipeline_class = CompactPipeline  # which compiles faster
        return lambda thread_index, buffers, arguments: compiled(
            buffers, (thread_index, *arguments)
        )

    def get_cpu_kernel(function):
        compiled = jit.kernel(function)
        return lambda thread_index, arguments: compiled(thread_index, *arguments)

    context = SimpleNamespace(get_memory_info=lambda: SimpleNamespace(total=400_000))
    cuda_module = SimpleNamespace(
        current_context=lambda: context,
        device_array=allocate_uninitialized,
        to_device=lambda array: array.copy().view(HostArray),
        synchronize=lambda: None,
    )
    monkeypatch.setattr(cuda, "cuda", cuda_module)
    monkeypatch.setattr(cuda, "_launch_kernel", launch_kernel)
    monkeypatch.setattr(cuda, "_get_kernel", get_cpu_kernel)
    monkeypatch.setattr(cuda, "_get_loop_kernel", get_loop_kernel)
    monkeypatch.setattr(cuda, "BLOCK_SIZE", 8)
    monkeypatch.setattr(cuda.CudaStateStore, "options", jit.CompileOptions.NO_ALLOCATION)
    monkeypatch.setattr(executor, "_validate_gpu_support", lambda *_, **__: None)


def run_on_gpu_and_cpu(scenario, policy, runs):
    study = {"runs": runs, "scenario": scenario, "policy": [policy]}
    return (v2x_sim.run(study, device=device, workers=1) for device in ("cuda", "cpu"))


@pytest.mark.usefixtures("emulated_gpu")
@pytest.mark.parametrize(
    "scenario",
    [SHIFT_LARGE | {"walk": {"step": 0.01}, "slots": 403}, TRACE],
    ids=["arms", "trace"],
)
def test_gpu_results_equal_cpu_results(scenario):
    actual, expected = run_on_gpu_and_cpu(scenario, UCB(), runs=21)
    for name in TABLE_NAMES:
        assert_frame_equal(getattr(actual, name), getattr(expected, name), check_exact=True)


class OutOfBoundsReader(Index):
    def index(self, statistics, arm):
        return self.slot.context[arm]


@pytest.mark.usefixtures("emulated_gpu")
def test_index_error_is_detected_before_the_gpu_runs():
    with pytest.raises(StudyFailed, match="IndexError"):
        next(run_on_gpu_and_cpu(SHIFT_LARGE, OutOfBoundsReader(), runs=21))


def test_unsupported_gpu_study_is_rejected():
    with pytest.raises(InputError, match=r"context bins.*--device cpu"):
        next(run_on_gpu_and_cpu(TRACE, UCB(context={"signal_db": 5}), 1))
    if not HAS_GPU:
        with pytest.raises(InputError, match=r"cuda extra|no NVIDIA GPU"):
            next(run_on_gpu_and_cpu(TRACE, UCB(), 1))
