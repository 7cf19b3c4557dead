"""Simulates several policies on a range of runs of one world: the unit of parallel work."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.engine.batch_sizes import BLOCK_SIZE, MIN_LOCKSTEP_RUNS
from v2x_sim.engine.config import EngineConfig
from v2x_sim.engine.external_agents import NO_AGENT
from v2x_sim.engine.oracles import BestFixed, compute_best_fixed_arms
from v2x_sim.engine.run_policies import run_policies
from v2x_sim.engine.run_result import RecordingConfig, RunResult
from v2x_sim.engine.simulation import Simulation
from v2x_sim.engine.user_metrics.evaluation import MetricEvaluator, needs_play_log
from v2x_sim.engine.user_metrics.metric import Metric
from v2x_sim.engine.user_metrics.play_log import MAX_LOGGED_RUNS, split_chunks
from v2x_sim.errors import PolicyError
from v2x_sim.policies import Policy
from v2x_sim.policies.batch_policy import BatchPolicy
from v2x_sim.study.execution.independence import TRIAL_AGENT_COUNT, are_runs_independent
from v2x_sim.study.storage.cache_keys import is_builtin_policy
from v2x_sim.world.base import World

Device = Literal["cpu", "cuda"]
JobResults = list[RunResult | PolicyError]
"""For each policy of a job, its result or the error that stopped it."""


@dataclass(frozen=True)
class PolicyJob:
    """One policy of a job.

    Attributes:
        policy: The policy to simulate.
        is_interpreted: Whether to run it without compilation.
        recording_config: Which slots of the first run to sample, if any.
        previous_result: The result of the runs that precede the job's, to be extended.
        metrics: The study's own metrics.
        config: Replaces the job's engine configuration, for a scenario with the same link data.
    """

    policy: Policy
    is_interpreted: bool = False
    recording_config: RecordingConfig | None = None
    previous_result: RunResult | None = None
    metrics: tuple[Metric, ...] = ()
    config: EngineConfig | None = None


def run_job(
    world: World,
    config: EngineConfig,
    seed: int,
    runs: range,
    policy_jobs: list[PolicyJob],
    on_progress: Callable[[int], None] = lambda slot_count: None,
    device: Device = "cpu",
) -> JobResults:
    """Simulate every policy on the same link data, in batches of runs that fit in memory.

    Args:
        world: The source of the link data.
        config: The engine configuration of the world's scenario.
        seed: The study's random seed.
        runs: The indices of the runs.
        policy_jobs: The policies.
        on_progress: Receives each count of completed slots, summed over runs and policies.
        device: Where the kernels run.

    Returns:
        An item for each of `policy_jobs`. A policy's failure does not stop the others.
    """
    results: dict[int, RunResult | PolicyError] = {}
    indices_by_group_size: dict[int | None, list[int]] = defaultdict(list)
    for index, job in enumerate(policy_jobs):
        try:
            group_size = count_runs_per_instance(world, config, seed, job)
            indices_by_group_size[group_size].append(index)
        except PolicyError as error:
            results[index] = error
    for group_size, indices in indices_by_group_size.items():
        jobs = [policy_jobs[index] for index in indices]
        new_results = _run_batches(world, config, seed, runs, jobs, on_progress, device, group_size)
        results.update(zip(indices, new_results, strict=True))
    for result in results.values():
        if isinstance(result, RunResult):
            result.reduce_runs()  # here, in parallel, and not in the one thread that gathers
    return [results[index] for index in range(len(policy_jobs))]


def count_runs_per_instance(
    world: World, config: EngineConfig, seed: int, job: PolicyJob
) -> int | None:
    """Return how many runs share an instance of a `BatchPolicy`. A group starts at a multiple.

    Returns:
        None for other policies, and with vehicles, where all runs are simulated one at a time.

    Raises:
        PolicyError: The policy's results do not repeat.
    """
    if not isinstance(job.policy, BatchPolicy) or config.has_vehicles:
        return None

    def simulate(policy: BatchPolicy, runs: range) -> RunResult | PolicyError:
        jobs = [PolicyJob(policy, job.is_interpreted)]
        return _run_batch(Simulation, world, config, seed, runs, jobs, TRIAL_AGENT_COUNT)[0]

    return BLOCK_SIZE if are_runs_independent(job.policy, simulate) else 1


def _run_batches(
    world: World,
    config: EngineConfig,
    seed: int,
    runs: range,
    policy_jobs: list[PolicyJob],
    on_progress: Callable[[int], None],
    device: Device,
    group_size: int | None,
) -> JobResults:
    """Simulate `runs` in batches of `group_size`, or if that is None, of as many as fit."""
    simulation_class = _get_simulation_class(config, device)
    policies = [job.policy for job in policy_jobs]
    if any(needs_play_log(job.metrics) for job in policy_jobs):
        max_batch_size = min(config.max_batch_size, MAX_LOGGED_RUNS)
        config = replace(config, logs_plays=True, max_batch_size=max_batch_size)
    batch_size = group_size or (
        1
        if config.has_vehicles
        else min(config.max_batch_size, simulation_class.get_batch_size(config, policies))
    )
    results: list[RunResult | PolicyError | None] = [job.previous_result for job in policy_jobs]
    for index, job in enumerate(policy_jobs):
        # GPU kernels have no bounds checks, so a user-defined policy is first tried on the CPU.
        if device == "cuda" and runs.start == 0 and not is_builtin_policy(job.policy):
            (trial_result,) = run_job(world, config, seed, runs[:MIN_LOCKSTEP_RUNS], [job])
            results[index] = trial_result if isinstance(trial_result, PolicyError) else None
    for batch_start in range(0, len(runs), batch_size):
        active_jobs = {
            index: replace(policy_jobs[index], previous_result=result)
            for index, result in enumerate(results)
            if not isinstance(result, PolicyError)
        }
        if not active_jobs:
            break
        batch_runs = runs[batch_start : batch_start + batch_size]
        with simulation_class.batch_lock:
            batch_results = _run_batch(
                simulation_class,
                world,
                config,
                seed,
                batch_runs,
                [*active_jobs.values()],
                group_size,
                on_progress,
            )
        for (index, job), result in zip(active_jobs.items(), batch_results, strict=True):
            if job.previous_result is not None and isinstance(result, RunResult):
                result = _concatenate_results(job.previous_result, result)
            results[index] = result
    return [result for result in results if result is not None]


def _run_batch(
    simulation_class: type[Simulation],
    world: World,
    config: EngineConfig,
    seed: int,
    runs: range,
    policy_jobs: list[PolicyJob],
    group_size: int | None,
    on_progress: Callable[[int], None] = lambda slot_count: None,
) -> JobResults:
    """Simulate one batch of `runs`. Curves accumulate onto those of each `previous_result`."""
    jobs_and_configs = [
        (job, replace(job.config, logs_plays=config.logs_plays) if job.config else config)
        for job in policy_jobs
    ]
    evaluators = [
        MetricEvaluator(job.metrics, job_config, runs) for job, job_config in jobs_and_configs
    ]
    hindsight_totals = None
    if any(isinstance(job.policy, BestFixed) for job in policy_jobs):
        hindsight_totals = compute_best_fixed_arms(world.iter_chunks(seed, runs), len(runs))
    change_points = world.get_change_points(seed, runs)
    best_arm_change_slots = world.get_best_arm_change_slots(seed, runs)
    batch_agents: Sequence[int] = ()
    if any(isinstance(job.policy, BatchPolicy) for job in policy_jobs):
        batch_agents = _list_batch_agents(world, seed, runs, group_size)
    simulations: list[Simulation] = []
    for job, job_config in jobs_and_configs:
        simulation = simulation_class(
            job.policy,
            job_config,
            seed,
            runs,
            change_points,
            recording_config=None if job.previous_result else job.recording_config,
            hindsight_totals=hindsight_totals,
            is_interpreted=job.is_interpreted,
            earlier_curves=job.previous_result.curves if job.previous_result else None,
            onset_slots=best_arm_change_slots,
            external_indices=batch_agents if isinstance(job.policy, BatchPolicy) else (),
            template=simulations[-1] if simulations else None,
        )
        simulations.append(simulation)
    recording = next(
        (simulation.recording_config for simulation in simulations if simulation.recording_config),
        None,
    )
    sampled_means: list[FloatArray] = []

    def on_chunk(chunk: LinkChunk, start_slot: int, failures: Container[Simulation]) -> None:
        on_progress(chunk.slot_count * len(runs) * len(simulations))
        for simulation, evaluator in zip(simulations, evaluators, strict=True):
            if simulation not in failures:
                evaluator.add_chunk(simulation.agents.read, chunk, start_slot)
        if recording and -start_slot % recording.step < chunk.slot_count:
            slot_offsets = np.arange(-start_slot % recording.step, chunk.slot_count, recording.step)
            is_common = not config.has_vehicles and chunk.means.shape[1] == 1
            agent_index = 0 if is_common else recording.agent_index
            sampled_means.append(_sample_true_means(chunk, slot_offsets, agent_index))

    chunks = world.iter_chunks(seed, runs)
    chunks = split_chunks(chunks) if config.logs_plays else chunks
    results = run_policies(simulations, chunks, on_chunk)
    for result, evaluator in zip(results, evaluators, strict=True):
        if isinstance(result, RunResult):
            evaluator.extend_result(result)
            if result.samples:
                result.samples["means"] = np.concatenate(sampled_means)
    return results


def _list_batch_agents(
    world: World, seed: int, runs: range, group_size: int | None
) -> Sequence[int]:
    """Return the simulation's agent index for each agent of a `BatchPolicy`.

    A group has all its agents however few runs are simulated, so the shapes of the policy's random
    draws do not depend on the number of runs.
    """
    if group_size is None:
        intervals = world.iter_agent_intervals(seed, runs.start)
        return range(max(1, *(len(interval.is_in_range) for interval in intervals)))
    first_run = runs.start // group_size * group_size
    group_runs = range(first_run, first_run + group_size)
    return [run - runs.start if run in runs else NO_AGENT for run in group_runs]


def _get_simulation_class(config: EngineConfig, device: Device) -> type[Simulation]:
    if config.closed_loop:
        from v2x_sim.network.simulation import NetworkSimulation

        return NetworkSimulation
    if device == "cpu":
        return Simulation
    from v2x_sim.engine.cuda import CudaSimulation

    return CudaSimulation


def _sample_true_means(chunk: LinkChunk, slot_offsets: IntArray, agent_index: int) -> FloatArray:
    """Return one agent's true means, with shape (sample, arm) and NaN for unavailable arms."""
    _, agent_count, arm_count = chunk.means.shape
    if 0 < agent_count <= agent_index:
        return np.full((len(slot_offsets), arm_count), np.nan)
    means = chunk.get_agent_means(agent_index, slot_offsets)
    if chunk.available is None:
        return means
    is_available = chunk.available.take(agent_index, axis=1, mode="clip").take(
        slot_offsets, axis=0, mode="clip"
    )
    return np.where(is_available, means, np.nan)


def _concatenate_results(first: RunResult, second: RunResult) -> RunResult:
    """Join the results of consecutive runs. `second.curves` already includes `first.curves`."""
    return RunResult(
        {
            name: np.concatenate([first.metrics[name], second.metrics[name]])
            for name in first.metrics
        },
        np.concatenate([first.passes, second.passes]),
        second.curves,
        first.samples,
        first.distribution_sums + second.distribution_sums,
    )
