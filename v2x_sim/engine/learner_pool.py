"""Pooled learners: one for each context bin of an agent, or one that an RSU's vehicles share."""

from math import floor, inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.core import rng
from v2x_sim.core.interpolation import get_broadcast_index
from v2x_sim.engine.agent import Agent
from v2x_sim.engine.config import EngineConfig
from v2x_sim.engine.link_arrays import LinkArrays
from v2x_sim.policies.policy import Policy

NO_LEARNER = 0
"""Marks an empty bucket. Idle agents use the learner at this index, which never gets feedback."""
SHARED_OWNER = -1
"""The owner of a learner that outlives episodes."""


class LearnerPool(NamedTuple):
    """A hash table from (owner, context bin) to a learner's index. `compact_pool` grows it."""

    outlives_episodes: bool
    bin_features: IntArray
    """The indices of the context features that are binned."""
    bin_widths: FloatArray
    distance_features: IntArray
    """Shape (candidate,): with shared learners, the index of each RSU's distance feature."""
    buckets: IntArray
    keys: NDArray[np.uint64]
    """Shape (learner,), as are `owners` and `last_updated_slots`."""
    owners: IntArray
    last_updated_slots: IntArray
    free_indices: IntArray
    free_count: IntArray
    """[0]: how many of `free_indices`, from the first, are still free."""


def create_pool(policy: Policy, config: EngineConfig) -> LearnerPool | None:
    """Return a pool with no free learners, or None if each agent has a single learner."""
    if not (policy.context or config.shares_learners):
        return None
    task = config.learner_task
    return LearnerPool(
        outlives_episodes=policy.keep or config.shares_learners,
        bin_features=np.array([task.feature(name) for name in policy.context], np.int64),
        bin_widths=np.array(list(policy.context.values()), np.float64),
        distance_features=np.array(config.shared_distance_features, np.int64),
        buckets=np.zeros(1, np.int64),
        keys=np.zeros(1, np.uint64),
        owners=np.full(1, SHARED_OWNER),
        last_updated_slots=np.full(1, -1),
        free_indices=np.zeros(0, np.int64),
        free_count=np.zeros(1, np.int64),
    )


def compact_pool(
    pool: LearnerPool, active_episode_ids: IntArray, agent_count: int
) -> tuple[LearnerPool, IntArray]:
    """Release learners whose owner is not in `active_episode_ids`, and rehash the rest.

    Returns:
        The pool, with at least `2 * agent_count` free entries, and the released learner indices.
    """
    used_indices = np.unique(pool.buckets[pool.buckets != NO_LEARNER])
    is_retained = np.isin(pool.owners[used_indices], [SHARED_OWNER, *active_episode_ids])
    retained_indices = used_indices[is_retained]
    capacity = max(len(pool.keys), 1 + 3 * len(retained_indices) // 2 + 2 * agent_count)
    padding = 0, capacity - len(pool.keys)
    free_indices = np.setdiff1d(np.arange(1, capacity), retained_indices)
    pool = pool._replace(
        buckets=np.zeros(2 * capacity, np.int64),
        keys=np.pad(pool.keys, padding),
        owners=np.pad(pool.owners, padding),
        last_updated_slots=np.pad(pool.last_updated_slots, padding),
        free_indices=free_indices,
        free_count=np.full(1, len(free_indices)),
    )
    pool.last_updated_slots[free_indices] = -1
    for learner_index in retained_indices:
        pool.buckets[_find_bucket(pool, pool.keys[learner_index])] = learner_index
    return pool, used_indices[~is_retained]


def acquire_learner(
    pool: LearnerPool, agent: Agent, links: LinkArrays, row: int, agent_index: int
) -> int:
    """Return the index of the agent's learner in this slot. If it is shared, set `first_arm`."""
    context = links.context[get_broadcast_index(links.context, row, agent_index)]
    rsu_ids = links.candidate_rsus[min(agent_index, len(links.candidate_rsus) - 1)]
    has_rsu = False
    for rsu_id in rsu_ids:
        has_rsu |= rsu_id >= 0
    if not has_rsu:
        return NO_LEARNER
    if agent.shares_learners:
        nearest_index, min_distance = 0, inf
        for candidate_index in range(len(rsu_ids)):
            distance = context[pool.distance_features[candidate_index]]
            if rsu_ids[candidate_index] >= 0 and distance < min_distance:
                nearest_index, min_distance = candidate_index, distance
        agent.first_arm = nearest_index * agent.arms_per_candidate
        key = rng.fold_in(np.uint64(0), rsu_ids[nearest_index])
    else:
        key = rng.fold_in(np.uint64(agent_index), 0 if pool.outlives_episodes else agent.episode_id)
    for axis, feature in enumerate(pool.bin_features):
        value = context[feature] if feature < len(context) else agent.last_margin_db
        context_bin = floor(min(max(value / pool.bin_widths[axis], -1e15), 1e15))
        key = rng.fold_in(key, context_bin + (1 << 60))
    bucket = _find_bucket(pool, key)
    if pool.buckets[bucket] == NO_LEARNER:
        pool.free_count[0] -= 1
        pool.buckets[bucket] = learner_index = pool.free_indices[pool.free_count[0]]
        pool.keys[learner_index] = key
        pool.owners[learner_index] = SHARED_OWNER if pool.outlives_episodes else agent.episode_id
    return int(pool.buckets[bucket])


def _find_bucket(pool: LearnerPool, key: rng.Key) -> int:
    """Return the bucket that holds `key`, or the empty one where it belongs (linear probing)."""
    bucket = int(np.int64(key >> np.uint64(1))) % len(pool.buckets)
    while pool.buckets[bucket] != NO_LEARNER and pool.keys[pool.buckets[bucket]] != key:
        bucket = (bucket + 1) % len(pool.buckets)
    return bucket
