"""Measures Reinforced-lib's JAX agents. This script runs in its virtual environment.

A whole batch of runs is one compiled function: vmapped over runs and scanned over slots, in JAX's
default single precision. The fastest of several batch sizes counts.
"""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

# XLA's earlier CPU runtime compiles a loop to one function, and is the faster one here.
os.environ["XLA_FLAGS"] = "--xla_cpu_use_thunk_runtime=false --xla_cpu_multi_thread_eigen=false"
# On several cores, XLA's threads waste CPU time, and the process's CPU clock omits the latest
# milliseconds of a thread that is still running, so a short batch can seem three times as fast.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
import workload
from measurement import Budget, Measurement, print_measurements
from reinforced_lib.agents import mab
from workload import PROBLEMS, Problem

BATCH_SIZES = 4, 64, 1024
MAX_BATCH_S = 0.2
"""A larger batch is not tried if the previous one took longer than this."""
DIFFERENCES = {"discounted ucb": "computes the bonus with a discounted count of at least 1"}


class Agent(NamedTuple):
    """The pure functions of an agent, with the same signatures for all."""

    init: Callable[..., Any]
    sample: Callable[..., Any]
    update: Callable[..., Any]


def create_agent(policy: str, arm_count: int) -> Agent:
    """Return Reinforced-lib's implementation of `policy`."""
    if policy == "thompson":
        thompson = mab.ThompsonSampling(arm_count)
        return Agent(
            thompson.init,
            lambda state, key: thompson.sample(state, key, jnp.ones(arm_count)),
            lambda state, key, arm, reward: thompson.update(state, key, arm, reward, 1 - reward, 0),
        )
    if policy == "exp3":
        agent = mab.Exp3(arm_count, workload.EXP3_GAMMA, min_reward=0, max_reward=1)
    else:
        agent = mab.UCB(arm_count, workload.UCB_C, 1.0 if policy == "ucb" else workload.DISCOUNT)
    return Agent(agent.init, agent.sample, agent.update)


def build_simulator(agent: Agent, problem: Problem) -> Any:
    """Return the jitted function from one key for each run to the runs' cumulative regrets."""
    slot_counts, phase_means = zip(*problem.phases, strict=True)
    all_means = np.repeat(np.array(phase_means, np.float32), slot_counts, axis=0)

    def simulate_slot(carry: Any, inputs: Any) -> Any:
        (state, regret), (key, uniform, means, best_mean) = carry, inputs
        arm = agent.sample(state, key)
        state = agent.update(state, key, arm, (uniform < means[arm]).astype(float))
        return (state, regret + best_mean - means[arm]), None

    def simulate_run(key: Any) -> Any:
        policy_key, reward_key = jax.random.split(key)
        slot_keys = jax.random.split(policy_key, problem.slot_count)
        uniforms = jax.random.uniform(reward_key, (problem.slot_count,))
        inputs = slot_keys, uniforms, all_means, all_means.max(axis=1)
        (_, regret), _ = jax.lax.scan(simulate_slot, (agent.init(key), 0.0), inputs)
        return regret

    return jax.jit(jax.vmap(simulate_run))


def measure_policy(policy: str, problem: Problem, min_cpu_s: float) -> Measurement:
    """Return the best decision rate of any batch size, and the regret of all runs."""
    simulator = build_simulator(create_agent(policy, problem.arm_count), problem)
    regrets: list[float] = []
    decision_rate = 0.0
    for batch_size in BATCH_SIZES:
        compiled = simulator.lower(jax.random.split(jax.random.key(0), batch_size)).compile()
        min_batch_s, deadline_s = math.inf, time.process_time() + min_cpu_s / len(BATCH_SIZES)
        while math.isinf(min_batch_s) or time.process_time() < deadline_s:
            keys = jax.random.split(jax.random.key(len(regrets)), batch_size).block_until_ready()
            start_s = time.process_time()
            batch_regrets = compiled(keys).block_until_ready()
            min_batch_s = min(min_batch_s, time.process_time() - start_s)
            regrets += batch_regrets.tolist()
        decision_rate = max(decision_rate, batch_size * problem.slot_count / min_batch_s)
        if min_batch_s > MAX_BATCH_S:
            break
    return Measurement(
        policy=policy,
        arm_count=problem.arm_count,
        decision_rate=decision_rate,
        run_count=len(regrets),
        regret=float(np.mean(regrets)),
        regret_std=float(np.std(regrets, ddof=1)),
        difference=DIFFERENCES.get(policy, ""),
    )


if __name__ == "__main__":
    budget = Budget.from_command_line()
    print_measurements(
        measure_policy(policy, problem, budget.cpu_s)
        for policy in budget.select_policies(["ucb", "discounted ucb", "thompson", "exp3"])
        for problem in PROBLEMS
    )
