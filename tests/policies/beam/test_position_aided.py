"""The policies that use the beam predicted from the vehicle's reported position."""

import numpy as np
import pytest

from tests.policies.support import ROAD_FEATURES, TWO_RSU_LAYOUT
from v2x_sim import InputError, Learner
from v2x_sim.policies import Exp4, LinUCB, Position

pytestmark = pytest.mark.usefixtures("interpreted")


def test_position_selects_the_predicted_beam_of_the_nearest_available_rsu():
    learner = Learner(Position(), 24, grid=TWO_RSU_LAYOUT, context=ROAD_FEATURES)
    assert learner.select(context=[30, 5, 40, 20]) == 5
    assert learner.select(context=[30, 5, 20, 20]) == 20
    assert learner.select(np.arange(24) < 12, context=[30, 5, 0, 12]) == 5


def test_position_with_a_shared_learner_indexes_one_rsu_codebook():
    learner = Learner(Position(), 12, context=ROAD_FEATURES, max_agents_per_learner=9)
    assert learner.select(context=[0, 0, 20, 20]) == 8


def test_position_rejects_a_task_without_predicted_beams():
    with pytest.raises(InputError, match="only a road"):
        Learner(Position(), 8, context=("x_m", "y_m"))


@pytest.mark.parametrize("policy", [LinUCB(), Exp4(reach=3, eta=0.3)], ids=repr)
def test_contextual_policy_learns_one_prediction_error_for_all_beams(policy):
    learner = Learner(policy, 24, grid=TWO_RSU_LAYOUT, context=ROAD_FEATURES)
    rewards = []
    for predicted_arm in 12 + np.random.default_rng(0).integers(0, 9, 200):
        arm = learner.select(context=[30, 5, 40, predicted_arm])
        rewards.append(float(arm == predicted_arm + 2))
        learner.update(arm, rewards[-1])
    assert np.mean(rewards[-50:]) > 0.9
