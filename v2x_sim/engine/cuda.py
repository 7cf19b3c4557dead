"""The agent-major loop on an NVIDIA GPU, with a thread for each agent and the policy inlined."""

import copy
import threading
import warnings
from collections.abc import Callable, MutableSequence, Sequence
from typing import Any, Self

import numpy as np
from numba import cuda

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.compiler import jit
from v2x_sim.compiler.entry_points import get_entry_point
from v2x_sim.compiler.jit import CompileOptions
from v2x_sim.compiler.state_store import PackedStateStore
from v2x_sim.core.jit_struct import JitStruct
from v2x_sim.engine.agent import Agent
from v2x_sim.engine.batch_sizes import estimate_run_bytes
from v2x_sim.engine.config import CURVE_POINTS, EngineConfig
from v2x_sim.engine.exchange import DEVICE_EXCEPTION, Exchange
from v2x_sim.engine.link_arrays import LinkArrays
from v2x_sim.engine.phases import AgentBlock
from v2x_sim.engine.policy_kernel import LearnerState
from v2x_sim.engine.simulation import Simulation
from v2x_sim.engine.slot_loop import run_block
from v2x_sim.engine.time_series import CURVE_SUMS, TimeSeriesBuffers
from v2x_sim.policies.policy import Policy

BLOCK_SIZE = 128
"""Structs in a block of a store, and threads in a block of the GPU."""

# A small study does leave most of a GPU idle, and so does the summing of its curves.
warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")


class CudaStateStore(PackedStateStore):
    """Its words stay on the GPU. The host transfers only the rows that it names."""

    options = CompileOptions.CUDA

    @property
    def buffers(self) -> tuple[Any, Any]:
        return self.words, cuda.to_device(self.geometry)

    def copy(self) -> Self:
        store = copy.copy(self)
        store.words = cuda.device_array(self.words.shape, np.int64)
        store.words.copy_to_device(self.words)  # type: ignore[attr-defined]
        return store

    def _reallocate_words(self, shape: tuple[int, ...]) -> None:
        previous, self.words = self.words, cuda.device_array(shape, np.int64)
        if len(previous):
            self.words[: len(previous)].copy_to_device(previous)  # type: ignore[attr-defined]
        self.reset(np.arange(len(previous) * self.block_size, shape[0] * self.block_size))

    def _read_rows(self, rows: slice) -> IntArray:
        output = cuda.device_array((self.count, rows.stop - rows.start), np.int64)
        _launch_kernel(_get_kernel(gather_words), self.count, (self.words, rows.start, output))
        return output.copy_to_host()  # type: ignore[no-any-return]

    def _write_rows(self, rows: slice, indices: IntArray, words: IntArray) -> None:
        arguments = self.words, rows.start, _to_device(indices), _to_device(words)
        _launch_kernel(_get_kernel(scatter_words), len(indices), arguments)


class CudaSimulation(Simulation):
    """A `Simulation` whose state and loop are on the GPU."""

    batch_lock = threading.Lock()
    """One batch at a time uses the GPU and its memory. Other workers store results meanwhile."""
    _agent_curves: Any = ()
    """Shape (agent, curve_point, sum): each thread's partial sums, later added in index order."""

    @staticmethod
    def get_batch_size(config: EngineConfig, policies: list[Policy]) -> int:
        curves_bytes = 8 * CURVE_POINTS * len(CURVE_SUMS)
        run_bytes = sum(estimate_run_bytes(config, policy) + curves_bytes for policy in policies)
        return max(1, int(cuda.current_context().get_memory_info().total) // 4 // run_bytes)

    def _get_block_size(self, run_count: int) -> int:
        return 1  # the agents that one thread runs

    def _create_store(self, prototype: JitStruct, count: int, block_size: int) -> PackedStateStore:
        return CudaStateStore(prototype, count, BLOCK_SIZE)

    def _run_agent_major(self, links: LinkArrays, buffers: TimeSeriesBuffers) -> None:
        stores: Any = self.agents, self.exchanges, self.learners.states
        agent_count, (first_point, stop_point) = self.agents.count, _get_point_range(links, buffers)
        if len(self._agent_curves) < agent_count:
            self._agent_curves = cuda.device_array((agent_count, *buffers.curves.shape))
        device_buffers: Any = TimeSeriesBuffers(*map(_to_device, buffers))
        _launch_kernel(
            _get_loop_kernel(stores),
            agent_count,
            tuple(store.buffers for store in stores),
            (agent_count, LinkArrays(*map(_to_device, links)), device_buffers, self._agent_curves),
        )
        _launch_kernel(
            _get_kernel(sum_agent_curves),
            (stop_point - first_point) * buffers.curves.shape[1],
            (agent_count, first_point, stop_point, self._agent_curves, device_buffers.curves),
        )
        cuda.synchronize()
        for host_array, device_array in zip(buffers, device_buffers, strict=True):
            if isinstance(host_array, np.ndarray) and host_array.size:
                device_array.copy_to_host(host_array)


def _to_device(value: Any) -> Any:
    """Transfer a copy of an array to the GPU, and return any other value unchanged.

    Without the copy, an axis from indexing with None has no stride, and needs another kernel.
    """
    return cuda.to_device(value.copy()) if isinstance(value, np.ndarray) else value


def _launch_kernel(kernel: Any, thread_count: int, *arguments: Any) -> None:
    if thread_count:
        kernel[-(-thread_count // BLOCK_SIZE), BLOCK_SIZE](*arguments)


@jit.cache_until_refresh
def _get_kernel(function: Callable[..., None]) -> Any:
    """Return the kernel that calls `function(thread_index, *arguments)` in every thread."""
    callee = jit.snapshot_callee(function, CompileOptions.CUDA)  # type: ignore[arg-type]
    return jit.compile_entry_point(_call_in_thread, CompileOptions.CUDA, _FUNCTION=callee)


_FUNCTION: Any = None


def _call_in_thread(arguments: Any) -> None:
    _FUNCTION(cuda.grid(1), *arguments)


def _get_loop_kernel(stores: Sequence[PackedStateStore]) -> Any:
    return get_entry_point(_run_thread_agent, stores)


def _run_thread_agent(
    agents: Any,
    exchanges: Any,
    learners: Any,
    agent_count: int,
    links: LinkArrays,
    buffers: TimeSeriesBuffers,
    agent_curves: FloatArray,
) -> None:
    run_agent(agents, exchanges, learners, cuda.grid(1), agent_count, links, buffers, agent_curves)


def run_agent(
    agents: Sequence[MutableSequence[Agent]],
    exchanges: Sequence[MutableSequence[Exchange]],
    learners: Sequence[MutableSequence[LearnerState]],
    index: int,
    agent_count: int,
    links: LinkArrays,
    buffers: TimeSeriesBuffers,
    agent_curves: FloatArray,
) -> None:
    """Run a chunk for the agent at `index`, with its scalars copied to registers."""
    if index >= agent_count:
        return
    curves = agent_curves[index]
    for point in range(*_get_point_range(links, buffers)):
        for column in range(curves.shape[1]):
            curves[point, column] = 0.0
    slot_count, curve_step, _, sample_step, first_sample, arms, totals, scores, idle_arms = buffers
    thread_buffers = TimeSeriesBuffers(
        slot_count, curve_step, curves, sample_step, first_sample, arms, totals, scores, idle_arms
    )
    block, i = index // BLOCK_SIZE, index % BLOCK_SIZE
    agent, exchange = agents[block][i : i + 1], exchanges[block][i : i + 1]
    learner = learners[block][i : i + 1]
    # An exception ends a thread silently. This code then stays, since the copy is not written back.
    exchanges[block][i].error_code = DEVICE_EXCEPTION
    run_block(AgentBlock(agent, exchange, learner, 1, index), links, thread_buffers)
    agents[block][i : i + 1], exchanges[block][i : i + 1] = agent, exchange
    learners[block][i : i + 1] = learner


def _get_point_range(links: LinkArrays, buffers: TimeSeriesBuffers) -> tuple[int, int]:
    """Return the range of the curves' points that end in this chunk."""
    is_last_chunk = links.stop == buffers.run_slot_count
    stop_point = len(buffers.curves) if is_last_chunk else links.stop // buffers.curve_step
    return links.start // buffers.curve_step, stop_point


def sum_agent_curves(
    thread_index: int,
    agent_count: int,
    first_point: int,
    stop_point: int,
    agent_curves: FloatArray,
    curves: FloatArray,
) -> None:
    """Add every agent's value to one item of `curves`."""
    point, column = first_point + thread_index // curves.shape[1], thread_index % curves.shape[1]
    if point < stop_point:
        total = curves[point, column]
        for agent_index in range(agent_count):
            total += agent_curves[agent_index, point, column]
        curves[point, column] = total


def gather_words(index: int, words: IntArray, first_row: int, output: IntArray) -> None:
    """Copy some rows of the struct at `index` to `output[index]`."""
    if index < len(output):
        for row in range(output.shape[1]):
            output[index, row] = words[index // BLOCK_SIZE, first_row + row, index % BLOCK_SIZE]


def scatter_words(
    thread_index: int, words: IntArray, first_row: int, indices: IntArray, source: IntArray
) -> None:
    """Copy one item of `source`, or its only one, to the struct at `indices[thread_index]`."""
    if thread_index < len(indices):
        index, values = indices[thread_index], source[min(thread_index, len(source) - 1)]
        for row in range(len(values)):
            words[index // BLOCK_SIZE, first_row + row, index % BLOCK_SIZE] = values[row]
