"""Power feedback on a road with a list of rates."""

import numpy as np
import pytest

from tests.support import record_run, run_study
from v2x_sim.policies import UCB, Policy
from v2x_sim.world.road import RoadScenario


def make_road(distance_m, **keys):
    return {
        "kind": "road",
        "duration_s": 0.6,
        "choose": "unit",
        "candidates": 1,
        "open": {},
        "unit": [{"x_m": 0, "y_m": 0}],
        "vehicle": [{"x_m": 5, "y_m": distance_m}],
        "radio": {"mcs": [5, 15, 23, 28], "power_dbm": 5, "reflections": []},
        **keys,
    }


def record_feedback(scenario):
    """Return the arms, rewards and margins that a round-robin policy receives."""
    received = []

    class RoundRobin(Policy):
        def pick(self):
            return self.slot.number % self.arms

        def update(self, feedback):
            received.append((feedback.arm, feedback.reward, feedback.margin_db))

    record_run(RoadScenario.model_validate(scenario), RoundRobin())
    return np.array(received).T


@pytest.mark.parametrize("distance_m", [30, 60, 100])
def test_power_reward_is_scaled_by_the_packet_outcome(distance_m):
    _, ack_rewards, _ = record_feedback(make_road(distance_m))
    _, rewards, margins_db = record_feedback(make_road(distance_m, feedback="power"))
    assert len(set(ack_rewards)) > 1
    assert rewards == pytest.approx(ack_rewards * np.clip(0.5 + margins_db / 20, 0, 1))


@pytest.mark.parametrize("distance_m", [30, 60, 100])
def test_ucb_learns_the_rate_from_power_feedback(distance_m, interpreted_engine):
    scenario = make_road(distance_m, feedback="power")
    ucb, random = run_study(scenario, UCB(c=0.25), {"name": "random"}, runs=1).runs.regret
    assert ucb < random / 3
