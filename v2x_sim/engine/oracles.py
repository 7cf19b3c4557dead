"""The two oracle baselines. They use the true means, which `v2x_sim.policies` never sees."""

from collections.abc import Iterable

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.core.interpolation import sum_over_slots
from v2x_sim.core.link_chunk import LinkChunk
from v2x_sim.core.task import Task
from v2x_sim.policies.policy import Policy

HindsightTotals = dict[int, tuple[IntArray, FloatArray]]
"""By slot: the agents whose interval starts then, and (agent, arm) sums of its true means.

An interval is a run, an episode, or the part of one with the same candidate RSUs.
"""


class Oracle(Policy):
    """The available arm with the best true mean, in every slot

    Its regret is 0. Among equal means it takes the strongest signal, and then the first arm.
    """

    name = "oracle"
    supports_multiple_plays = True


class BestFixed(Policy):
    """The one arm that is best in hindsight

    Hindsight covers a run, a pass, or a vehicle's time with the same candidate RSUs. While that
    arm is unavailable, it plays the next best.
    """

    name = "best-fixed"
    supports_multiple_plays = True

    def start(self, task: Task) -> None:
        self.rank = np.zeros(task.arms)

    def score(self, arm: int) -> float:
        return float(-self.rank[arm])


def compute_best_fixed_arms(chunks: Iterable[LinkChunk], agent_count: int) -> HindsightTotals:
    """Sum the true means of a world, before `BestFixed` runs on it.

    Args:
        chunks: All chunks of the world.
        agent_count: The initial number of agents. A chunk with more vehicles increases it.
    """
    hindsight_totals: HindsightTotals = {}
    interval_sums_by_agent: dict[int, FloatArray] = {}  # views into `hindsight_totals`
    previous_rsus: IntArray | None = None
    start_slot = 0
    for chunk in chunks:
        means = chunk.means if chunk.available is None else chunk.means * chunk.available
        chunk_sums = sum_over_slots(means, chunk.slot_count)
        agent_count = max(agent_count, len(chunk_sums))
        continuing_count = 0 if chunk.episode else len(interval_sums_by_agent)
        starts_interval = np.arange(agent_count) >= continuing_count
        starts_interval[[arrival.agent_index for arrival in chunk.arrivals]] = True
        if previous_rsus is not None and chunk.candidate_rsus is not None:
            is_replaced = chunk.candidate_rsus[: len(previous_rsus)] != previous_rsus
            starts_interval[: len(previous_rsus)] |= is_replaced.any(axis=1)
        previous_rsus = None if chunk.candidate_rsus is None else chunk.candidate_rsus.copy()
        if len(agent_indices := np.flatnonzero(starts_interval)):
            new_sums = np.zeros((len(agent_indices), chunk_sums.shape[1]))
            hindsight_totals[start_slot] = agent_indices, new_sums
            interval_sums_by_agent.update(zip(agent_indices.tolist(), new_sums, strict=True))
        for agent_index, interval_sums in interval_sums_by_agent.items():
            interval_sums += chunk_sums[min(agent_index, len(chunk_sums) - 1)]
        start_slot += chunk.slot_count
    return hindsight_totals
