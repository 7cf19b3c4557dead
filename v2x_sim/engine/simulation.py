"""Simulates one policy in a batch of runs: the host code around the compiled slot loops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.compiler import diagnostics, jit
from v2x_sim.compiler.entry_points import bind_stores
from v2x_sim.compiler.state_store import (
    ObjectStateStore,
    PackedStateStore,
    StateStore,
    get_field_paths,
)
from v2x_sim.core.jit_struct import JitStruct
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.engine import slot_loop
from v2x_sim.engine.agent import AGENT_FIELDS, EXTERNAL, Agent
from v2x_sim.engine.batch_driver import BatchDriver, ChunkAccess
from v2x_sim.engine.batch_sizes import compute_batch_size, compute_block_size
from v2x_sim.engine.config import EngineConfig
from v2x_sim.engine.episodes import EpisodeTracker
from v2x_sim.engine.exchange import ERROR_MESSAGES, EXCHANGE_FIELDS, Exchange
from v2x_sim.engine.external_port import ExternalPort
from v2x_sim.engine.learner_store import LearnerStore
from v2x_sim.engine.link_arrays import LinkArrays
from v2x_sim.engine.measurement.airtime import count_vehicles_per_rsu
from v2x_sim.engine.oracles import BestFixed, HindsightTotals, Oracle
from v2x_sim.engine.policy_kernel import detects_changes
from v2x_sim.engine.rate_controller import compile_adapter
from v2x_sim.engine.recorder import TimeSeriesRecorder
from v2x_sim.engine.run_metrics import compute_distribution_sums, compute_metrics
from v2x_sim.engine.run_result import RecordingConfig, RunResult
from v2x_sim.engine.time_series import TimeSeriesBuffers
from v2x_sim.engine.validation.randomness import forbid_global_rng
from v2x_sim.errors import PolicyError
from v2x_sim.policies.batch_policy import BatchPolicy
from v2x_sim.policies.policy import Policy

_BEST_FIXED_FIELDS: BestFixed = get_field_paths().policy


def get_policy_config(config: EngineConfig, policy: Policy) -> EngineConfig:
    """Return `config`, without shared learners if `policy` has no learner for each agent."""
    has_learners = not isinstance(policy, Oracle | BestFixed | BatchPolicy)
    return config if has_learners else config.remove_shared_learners()


@contextmanager
def _report_policy_errors() -> Iterator[None]:
    try:
        yield
    except PolicyError:
        raise
    except Exception as error:
        raise PolicyError(diagnostics.describe_exception(error)) from error


class Simulation:
    """Holds the agents, exchanges and learners of one policy, and runs them chunk by chunk.

    Args:
        policy: The policy of all but the external agents, or a `BatchPolicy` that controls those.
        config: The scenario's configuration.
        seed: The study's seed.
        runs: The indices of the runs. With vehicles, there is one.
        change_points: The slots of the change points, with shape (run, change point).
        recording_config: Which slots of the first run to sample.
        hindsight_totals: For `BestFixed`, the result of `compute_best_fixed_arms`.
        is_interpreted: Whether to run without compilation.
        earlier_curves: The curve sums of earlier runs, to which these runs are added.
        onset_slots: Where the best arm changes after each change point, if that is later.
        external_indices: The agent of each row of `external`, or NO_AGENT.
        template: A simulation of the same world, seed and runs that has not yet started. If its
            agents and exchanges suit `policy`, they are copied, which is faster than creating them.

    Attributes:
        external: The agents whose arms the host selects, in `iter_decisions`.
    """

    batch_lock: ClassVar[AbstractContextManager[Any]] = nullcontext()
    """Held while a batch of runs is simulated."""
    agents: StateStore
    exchanges: StateStore
    _prototype: Agent
    _episodes: EpisodeTracker

    @staticmethod
    def get_batch_size(config: EngineConfig, policies: list[Policy]) -> int:
        """Return the maximum number of runs that these policies should simulate at once."""
        return compute_batch_size(config, policies)

    def __init__(
        self,
        policy: Policy,
        config: EngineConfig,
        seed: int,
        runs: range,
        change_points: IntArray,
        *,
        recording_config: RecordingConfig | None = None,
        hindsight_totals: HindsightTotals | None = None,
        is_interpreted: bool = False,
        earlier_curves: FloatArray | None = None,
        onset_slots: IntArray | None = None,
        external_indices: Sequence[int] = (),
        template: "Simulation | None" = None,
    ) -> None:
        if isinstance(policy, Oracle | BestFixed):  # they have no learner to divide into bins
            policy = type(policy)()
        config = get_policy_config(config, policy)
        self.policy, self.config, self.recording_config = policy, config, recording_config
        self._hindsight_totals = hindsight_totals or {}
        get_policy_task = policy.link_adaptation.get_policy_task
        policy_task, arm_count = (
            get_policy_task(config.learner_task),
            get_policy_task(config.task).arms,
        )
        self.external = ExternalPort(np.array(external_indices, np.int64), config, arm_count)
        self._batch_driver = None
        if isinstance(policy, BatchPolicy):
            self._batch_driver = BatchDriver(policy, policy_task, self.external, seed, runs)
        self._is_interpreted = is_interpreted or not jit.is_enabled()
        self._is_slot_major = (
            bool(policy.context)
            or config.shares_learners
            or config.closed_loop
            or len(external_indices) > 0
        )
        self._block_size = self._get_block_size(len(runs))
        self._recorder = TimeSeriesRecorder(config, recording_config, earlier_curves)

        if template and self._has_same_environment(template):
            self.agents, self.exchanges = template.agents.copy(), template.exchanges.copy()
            self._prototype = template._prototype
            self._episodes = template._episodes.copy_for(self.agents)
            self.learners = self._create_learners()
            return
        exchange = Exchange(policy_task, config.task.layout.sites, policy, self._needs_scores())
        self.exchanges = self._create_store(exchange, len(runs), self._block_size)
        self.learners = self._create_learners()
        self._prototype = self._create_agent(change_points.shape[1])
        if self._prototype.has_context and not (policy.context or len(external_indices)):
            self._prototype.needs_context = self.learners.can_read_context()
        self.agents = self._create_store(self._prototype, len(runs), self._block_size)
        self._episodes = EpisodeTracker(self.agents, config, seed, runs, change_points, onset_slots)
        self._initialize_agents(np.arange(len(runs)), 0)

    def run_chunk(self, chunk: LinkChunk, links: LinkArrays) -> None:
        """Run one chunk. Raises PolicyError if the policy fails."""
        paused_slots = self.iter_decisions(chunk, links)
        if self._batch_driver:
            bind_kernel = partial(bind_stores, stores=(self.agents, self.exchanges))
            access = ChunkAccess(paused_slots, links, self.exchanges, bind_kernel)
            with _report_policy_errors():
                self._batch_driver.run_chunk(access)
        elif next(paused_slots, None) is not None:
            raise AssertionError("external_indices is set, so call iter_decisions")

    def iter_decisions(self, chunk: LinkChunk, links: LinkArrays) -> Iterator[int]:
        """Run one chunk. With external agents, yield each slot once they have observed it.

        Before resuming, the caller sets `external.arrays.selected_arms`.
        """
        self._start_episodes(chunk, links.start)
        self._update_vehicle_counts(links)
        if len(self.external.arrays.agent_indices):
            self.external.start_chunk(chunk, self.agents.count)
        buffers = self._recorder.create_buffers(links.start, links.stop, self.agents.count)
        with _report_policy_errors():
            yield from self._run_chunk(chunk, links, buffers)
        if error_code := self.exchanges.read(EXCHANGE_FIELDS.error_code).max():
            slots = f"{links.start + 1} to {links.stop}"
            raise PolicyError(f"{ERROR_MESSAGES[error_code]}, in slots {slots}")

    def compile_kernels(self) -> None:
        """Compile the policy kernel. Raises numba's error if the policy cannot be compiled."""
        self.learners.get_call_table()
        if self._prototype.rate_controller.is_enabled:
            compile_adapter(self._prototype.rate_controller.adapter)

    def get_result(self) -> RunResult:
        """Return the results, after the last chunk."""
        return RunResult(
            compute_metrics(self.agents.read, self._prototype, self.config),
            self._episodes.compute_pass_totals(),
            self._recorder.get_curves(),
            self._recorder.concatenate_samples(self.agents.count),
            compute_distribution_sums(self.agents.read, self.config),
        )

    def _get_block_size(self, run_count: int) -> int:
        if self._is_interpreted or self._is_slot_major:
            return 1
        return compute_block_size(self.config, self.policy, run_count)

    def _needs_scores(self) -> bool:
        """Return whether the policy kernel must write its scores to the exchanges."""
        return self.recording_config is not None and self.recording_config.records_scores

    def _has_same_environment(self, other: "Simulation") -> bool:
        """Without levels, rates or context, agents depend on only a few traits of their policy."""

        def get_key(simulation: Simulation) -> tuple[object, ...]:
            policy = simulation.policy
            execution = simulation._block_size, simulation._is_interpreted
            traits = type(policy), policy.uses_probes, detects_changes(policy)
            return traits, execution, simulation._needs_scores()

        task = self.config.learner_task  # its context has a feature for the levels, if any
        return (
            self.config is other.config
            and not (task.context or task.layout.rates > 1)
            and not (self._is_slot_major or other._is_slot_major)
            and get_key(self) == get_key(other)
        )

    def _create_learners(self) -> LearnerStore:
        return LearnerStore(
            Oracle() if self._batch_driver else self.policy,  # neither calls its learners
            self.config,
            self.exchanges,
            self._create_store,
            self._block_size if self.policy.lockstep else 1,
            self._needs_scores(),
        )

    def _create_agent(self, change_point_count: int) -> Agent:
        return Agent(self.policy, self.config, self._block_size, change_point_count)

    def _create_store(self, prototype: JitStruct, count: int, block_size: int) -> StateStore:
        if self._is_interpreted:
            return ObjectStateStore(prototype, count)
        return PackedStateStore(prototype, count, block_size)

    def _run_chunk(
        self, chunk: LinkChunk, links: LinkArrays, buffers: TimeSeriesBuffers
    ) -> Iterator[int]:
        if not self._is_slot_major:
            self._run_agent_major(links, buffers)
            return
        slots = range(links.start, links.stop)
        yield from self._run_slot_major(slot_loop.run_open_loop_slots, links, buffers, slots)

    def _bind_loop(
        self, loop: Callable[..., Any], example_arguments: tuple[Any, ...] = ()
    ) -> Callable[[tuple[Any, ...]], Any]:
        """Return the function from the tuple of `loop`'s arguments after `exchanges`."""
        run_loop = bind_stores(loop, (self.agents, self.exchanges), example_arguments)
        return forbid_global_rng()(run_loop) if self._is_interpreted else run_loop

    def _run_agent_major(self, links: LinkArrays, buffers: TimeSeriesBuffers) -> None:
        run_loop = self._bind_loop(slot_loop.run_agent_major)
        run_loop((self.learners.get_call_table(), self.agents.count, links, buffers))

    def _run_slot_major(
        self, loop: Callable[..., Any], world: Any, buffers: TimeSeriesBuffers, slots: range
    ) -> Iterator[int]:
        """Run a loop from `build_slot_major_loop`, and yield the slots that await an action."""
        call_table, agent_count = self.learners.get_call_table(), self.agents.count
        external = self.external.arrays
        arguments = call_table, agent_count, world, self.learners.pool, buffers, external
        # With external agents, the loop is called in every slot.
        example_arguments = (*arguments, 0, 0, False) if len(external.agent_indices) else ()
        run_loop = self._bind_loop(loop, example_arguments)
        slot, status = slots.start, None
        while status != slot_loop.FINISHED:
            has_action = status == slot_loop.AWAITING_ACTION
            slot, status = run_loop((*arguments, slot, slots.stop, has_action))
            if status == slot_loop.AWAITING_ACTION:
                yield slot
            elif status == slot_loop.POOL_EXHAUSTED:
                self.learners.refill_pool(self.agents.read(AGENT_FIELDS.episode_id))
                call_table = self.learners.get_call_table()
                arguments = call_table, agent_count, world, self.learners.pool, buffers, external

    def _update_vehicle_counts(self, links: LinkArrays) -> None:
        """Write N, an RSU's vehicles, which multiplies an open loop's price of a request."""
        agent, config = self._prototype, self.config
        is_adaptive = agent.requests_measurements or agent.actions_per_slot > agent.play_count
        if is_adaptive and config.has_vehicles:
            counts = count_vehicles_per_rsu(links, config, self.agents.count)
            indices = np.arange(self.agents.count)
            self.exchanges.write(EXCHANGE_FIELDS.request.vehicle_count, indices, counts)
            if not config.closed_loop:
                self.agents.write(AGENT_FIELDS.measurements.airtime.vehicle_count, indices, counts)

    def _start_episodes(self, chunk: LinkChunk, start_slot: int) -> None:
        """Start the pass or the vehicles that begin with this chunk."""
        previous_count = self.agents.count
        if (agent_count := chunk.means.shape[1]) > previous_count:
            self.agents.resize(agent_count)
            self.exchanges.resize(agent_count)
            self.learners.add_agents()
            self._initialize_agents(np.arange(previous_count, agent_count), start_slot)
        self._episodes.start_episodes(chunk)
        if chunk.episode and not self.policy.keep:
            self.learners.restart_all(chunk.episode.slot_count)
        if chunk.arrivals and not self.policy.keep:
            self.learners.restart_agents(np.array(chunk.arrivals)[:, 0])
        if isinstance(self.policy, BestFixed) and start_slot in self._hindsight_totals:
            indices, totals = self._hindsight_totals[start_slot]
            ranks = np.argsort(np.argsort(-totals, kind="stable"))
            self.learners.states.write(_BEST_FIXED_FIELDS.rank, indices, ranks)

    def _initialize_agents(self, indices: IntArray, slot: int) -> None:
        self._episodes.initialize_agents(indices, slot)
        if self._is_slot_major:
            write = self.agents.write
            write(AGENT_FIELDS.learner_index, indices, indices)
            agent_indices = self.external.arrays.agent_indices
            rows = np.flatnonzero(np.isin(agent_indices, indices))
            write(AGENT_FIELDS.action_source, agent_indices[rows], EXTERNAL)
            write(AGENT_FIELDS.external_row, agent_indices[rows], rows)
            if not self._batch_driver:  # the measurements are those of the other agents' policy
                write(AGENT_FIELDS.uses_measurements, agent_indices[rows], False)
                write(AGENT_FIELDS.requests_measurements, agent_indices[rows], False)
                write(AGENT_FIELDS.measurements.airtime.broadcast_fraction, agent_indices[rows], 0)
