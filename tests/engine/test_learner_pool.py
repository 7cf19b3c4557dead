"""Passes, vehicles, `keep`, context bins and shared learners, on hand-written chunks."""

from typing import ClassVar

import numpy as np
import pytest

from tests.support import record_run
from v2x_sim.compiler import jit
from v2x_sim.core.link_chunk import LinkChunk, VehicleArrival
from v2x_sim.engine.config import EngineConfig
from v2x_sim.engine.run_policies import run_policies
from v2x_sim.engine.simulation import Simulation
from v2x_sim.policies import UCB, ArmLayout, Policy, Task, Windowed
from v2x_sim.world.trace import TraceScenario

TASK = Task(
    names=("a", "b", "c", "d"),
    horizon=10,
    grid=ArmLayout(sites=2, columns=2),
    masked=True,
    context=("x_m", "site1_distance_m", "site2_distance_m"),
    max_agents_per_learner=4,
)


class LoggingPolicy(Policy):
    """Logs its slot number, its feedback count and its horizon at each selection."""

    call_log: ClassVar[list] = []
    forgotten_arms: ClassVar[list] = []

    def start(self, task):
        self.feedback_count, self.horizon = 0, task.horizon

    def pick(self):
        self.call_log.append((self.slot.number, self.feedback_count, self.horizon))
        return next(arm for arm in range(self.arms) if self.slot.offers(arm))

    def update(self, feedback):
        self.feedback_count += 1

    def forget(self, arm):
        self.forgotten_arms.append(arm)


@pytest.fixture
def logging_policy(interpreted):
    LoggingPolicy.call_log.clear()
    LoggingPolicy.forgotten_arms.clear()
    return LoggingPolicy


def make_chunk(slot_count, rsu_ids, contexts=None, arrivals=(), means=(0.1, 0.2, 0.3, 0.9)):
    rsu_ids = np.array(rsu_ids)
    return LinkChunk(
        slot_count=slot_count,
        means=np.tile(means, (1, len(rsu_ids), 1)),
        available=np.repeat(rsu_ids >= 0, 2, axis=1)[None],
        context=np.array([contexts or [[0, 1, 2]] * len(rsu_ids)], float),
        candidate_rsus=rsu_ids,
        arrivals=tuple(VehicleArrival(*arrival) for arrival in arrivals),
    )


def run_vehicles(policy, *chunks, task=TASK, **config_fields):
    config = EngineConfig(
        task=task,
        slots=sum(chunk.slot_count for chunk in chunks),
        has_vehicles=True,
        **config_fields,
    )
    (result,) = run_policies(
        [Simulation(policy, config, 0, range(1), np.zeros((1, 0), int))], chunks
    )
    if isinstance(result, Exception):
        raise result
    return {name: values[0] for name, values in result.metrics.items()}


@pytest.mark.parametrize(
    ("keep", "expected"),
    [(False, [(0, 0, 2), (1, 1, 2), (0, 0, 1)]), (True, [(0, 0, 3), (1, 1, 3), (2, 2, 3)])],
)
def test_each_pass_resets_the_learner_unless_kept(logging_policy, keep, expected):
    passes = [1, 1, 1, 2, 2]
    trace = TraceScenario(values=[[0.5]] * 5, passes=passes, unit="probability", slots_per_sample=1)
    record_run(trace, logging_policy(keep=keep))
    assert logging_policy.call_log == expected


@pytest.mark.parametrize(("keep", "feedback_counts"), [(False, [0, 1, 0]), (True, [0, 1, 2])])
def test_each_vehicle_resets_the_learner_unless_kept(logging_policy, keep, feedback_counts):
    metrics = run_vehicles(
        logging_policy(keep=keep),
        make_chunk(2, [[5, 6]], arrivals=[(0, 0)]),
        make_chunk(3, [[-1, -1]]),
        make_chunk(1, [[5, 6]], arrivals=[(0, 1)]),
    )
    assert [entry[1] for entry in logging_policy.call_log] == feedback_counts
    assert (metrics["decisions"], metrics["regret"]) == pytest.approx((3, 3 * 0.8))


def test_replaced_rsu_resets_its_arms_and_drops_pending_feedback(logging_policy):
    metrics = run_vehicles(
        logging_policy(),
        make_chunk(3, [[5, 6]], arrivals=[(0, 0)]),
        make_chunk(3, [[7, 6]]),
        task=Task(**vars(TASK) | {"delay": 1}),
    )
    assert logging_policy.forgotten_arms == [0, 1]
    assert [entry[1] for entry in logging_policy.call_log] == [0, 0, 1, 2, 2, 3]
    assert metrics["switches"] == 1


def test_feedback_interval_subsamples_feedback(logging_policy):
    run_vehicles(logging_policy(), make_chunk(7, [[5, 6]], arrivals=[(0, 0)]), feedback_interval=3)
    assert [entry[1] for entry in logging_policy.call_log] == [0, 0, 0, 1, 1, 1, 2]


def test_each_context_bin_has_its_own_learner(logging_policy):
    positions_m = [1, 9, 10, -1, 25, 3, 19, *range(100, 400, 10), 5]
    chunks = [make_chunk(1, [[5, 6]], [[x_m, 1, 2]]) for x_m in positions_m]
    run_vehicles(logging_policy(context={"x_m": 10}), *chunks)
    assert [entry[:2] for entry in logging_policy.call_log] == [
        (n, n) for n in [0, 1, 0, 0, 0, 2, 1, *[0] * 30, 3]
    ]


def test_vehicles_share_the_learner_of_their_nearest_rsu(logging_policy):
    """Two are nearest to RSU 6, at different candidate indices. Both select, then update."""
    contexts = [[0, 9, 1], [0, 1, 9], [0, 1, 9]]
    metrics = run_vehicles(
        logging_policy(), make_chunk(2, [[5, 6], [6, 7], [7, 6]], contexts), shares_learners=True
    )
    assert [entry[:2] for entry in logging_policy.call_log] == [(0, 0)] * 3 + [
        (1, 2),
        (1, 2),
        (1, 1),
    ]
    assert metrics["regret"] == pytest.approx(2 * (0.6 + 0.8 + 0.8))


@pytest.mark.parametrize("shared", [False, True])
def test_compiled_pool_equals_interpreted_pool(monkeypatch, shared):
    rng, chunks = np.random.default_rng(0), []
    for step in range(30):
        agent_count = min(3, 1 + step // 4)
        rsu_ids = [
            [step // 7 * 2, 1 if (step + agent_index) % 9 else -1]
            for agent_index in range(agent_count)
        ]
        contexts = rng.uniform(0, 30, (agent_count, 3)).tolist()
        arrivals = [(agent_count - 1, step)] if step % 4 == 0 else []
        chunks.append(make_chunk(5, rsu_ids, contexts, arrivals, rng.random(4)))
    policy = UCB(memory=Windowed(9), context={"x_m": 10})
    compiled = run_vehicles(policy, *chunks, shares_learners=shared)
    monkeypatch.setattr(jit, "is_enabled", lambda: False)
    assert compiled == run_vehicles(policy, *chunks, shares_learners=shared)
