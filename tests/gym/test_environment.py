"""The Gymnasium environment: API conformance, and agreement with the engine's own results."""

import numpy as np
import pytest

import v2x_sim
from tests.network.support import (
    DISCOUNTED_UCB,
    make_open_field,
    make_short_highway,
    simulate_metrics,
)
from tests.support import SHIFT_LARGE, run_study
from v2x_sim.policies import UCB, Policy

gymnasium = pytest.importorskip("gymnasium")
ENVIRONMENT_ID = "v2x_sim.gym:v2x-sim/Selection-v0"
TRACE = {"kind": "trace", "unit": "db", "values": np.random.default_rng(0).normal(0, 3, (9, 4))}


def make_env(scenario, *policies, **options):
    study = {"scenario": scenario} | ({"policy": policies} if policies else {})
    return gymnasium.make(ENVIRONMENT_ID, study=study, **options)


def run_episode(env, select_action, **reset_arguments):
    """Return the last step's info, and the sum of the rewards."""
    observation, _ = env.reset(**reset_arguments)
    total_reward, is_truncated = 0.0, False
    while not is_truncated:
        observation, reward, _, is_truncated, info = env.step(select_action(observation))
        total_reward += reward
    return info, total_reward


def select_next_arm(arm, has_failed, available):
    """Return the first available arm from `arm`, or from the next one if it has failed."""
    if has_failed:
        arm += 1
    while not available[arm % len(available)]:
        arm += 1
    return arm % len(available)


class WinStayLoseShift(Policy):
    """Plays an arm until it fails, and then the next available one."""

    def start(self, task):
        self.arm, self.has_failed = 0, False
        self.arm_count = task.arms

    def pick(self):
        available = [self.slot.offers(arm) for arm in range(self.arm_count)]
        return select_next_arm(self.arm, self.has_failed, available)

    def update(self, feedback):
        self.arm, self.has_failed = feedback.arm, feedback.reward < 0.5


def select_win_stay_arm(observation):
    """The rule of `WinStayLoseShift`, computed from an observation."""
    arm, reward = int(observation["heard_arm"]), observation["heard_reward"][0]
    return select_next_arm(max(arm, 0), arm >= 0 and reward < 0.5, observation["available"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "scenario", [SHIFT_LARGE, TRACE, make_short_highway(), make_short_highway(network={})]
)
def test_environment_passes_gymnasium_env_checker(scenario):
    from gymnasium.utils.env_checker import check_env

    check_env(make_env(scenario, DISCOUNTED_UCB).unwrapped)


def test_online_learner_matches_engine_metrics(interpreted_engine):
    learner = v2x_sim.Learner(UCB(), arms=5, horizon=400, seed=7)

    def select_action(observation):
        if observation["heard_arm"] >= 0:
            learner.update(int(observation["heard_arm"]), observation["heard_reward"][0])
        return learner.select()

    info, total_reward = run_episode(make_env(SHIFT_LARGE), select_action, seed=7)
    (expected,) = run_study(SHIFT_LARGE, UCB(), runs=1, seed=7).runs.to_dict("records")
    assert (info["regret"], total_reward) == (expected["regret"], expected["reward"])
    expected_metrics = {name: expected[name] for name in info["metrics"]}
    assert info["metrics"] == pytest.approx(expected_metrics, nan_ok=True)


def test_reset_starts_the_next_run_of_the_study(interpreted_engine):
    scenario = TRACE | {"delay": 2, "switch_cost": 0.1}
    env = make_env(scenario)
    expected = run_study(scenario, WinStayLoseShift(), runs=3).runs
    episodes = [
        run_episode(env, select_win_stay_arm, options=options)
        for options in ({"run": 0}, None, None)
    ]
    assert [info["regret"] for info, _ in episodes] == list(expected["regret"])
    assert [total_reward for _, total_reward in episodes] == pytest.approx(list(expected["reward"]))
    assert (
        run_episode(env, select_win_stay_arm, options={"run": 1})[0]["regret"]
        == expected["regret"][1]
    )


def test_per_vehicle_regrets_sum_to_engine_regret():
    road = make_open_field([0, 60], [(25, 20, 130), (50, 30, 60)], feedback="power")
    envs = [make_env(road, seat=agent_index) for agent_index in range(2)]
    regrets = [run_episode(env, select_win_stay_arm, seed=0)[0]["regret"] for env in envs]
    assert sum(regrets) == pytest.approx(
        simulate_metrics(road, WinStayLoseShift())["regret"], rel=1e-12
    )


@pytest.mark.parametrize("rule", ["a3", "policy"])
def test_network_agent_with_same_policy_matches_engine_metrics(rule, interpreted_engine):
    scenario = make_short_highway(
        network={"packets": {"rate_hz": 100}, "handover": {"rule": rule}}, delay=1
    )
    info, _ = run_episode(
        make_env(scenario, WinStayLoseShift(), seat=1), select_win_stay_arm, seed=0
    )
    assert info["regret"] > 0
    assert info["metrics"] == pytest.approx(
        simulate_metrics(scenario, WinStayLoseShift()), rel=1e-12
    )


def test_final_observation_holds_final_feedback():
    env = make_env({"kind": "arms", "slots": 2, "means": [0, 1]})
    env.reset()
    env.step(0)
    observation, reward, _, is_truncated, _ = env.step(1)
    assert (observation["heard_arm"], observation["heard_reward"], reward) == (1, 1, 1)
    assert is_truncated


def test_unavailable_arm_is_replaced_and_invalid_arm_is_rejected():
    env = make_env(make_open_field([0, 60], [(10, 20)], network={}), DISCOUNTED_UCB)
    observation, _ = env.reset(seed=0)
    assert observation["fresh"].all()
    observation, *_, info = env.step(observation["available"].argmin())
    assert info["replaced"]
    assert not observation["fresh"].any()
    with pytest.raises(v2x_sim.InputError, match=r"action \(12\).*from 0 to 11"):
        env.step(12)


def test_study_with_several_scenarios_requires_settings():
    with pytest.raises(v2x_sim.InputError, match=r"fix scenario\.network\.handover\.rule"):
        gymnasium.make(ENVIRONMENT_ID, study="handover")


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_unseeded_vector_environments_play_different_runs(mode, interpreted_engine):
    study = {"scenario": {"kind": "arms", "slots": 80, "means": [0.5, 0.5]}}
    envs = gymnasium.make_vec(ENVIRONMENT_ID, 2, vectorization_mode=mode, study=study)
    envs.reset()
    rewards = np.array([envs.step(np.zeros(2, int))[1] for _ in range(64)])
    envs.close()
    assert (rewards[:, 0] != rewards[:, 1]).any()


def test_unseeded_episode_is_reproduced_from_its_info(interpreted_engine):
    env = make_env(make_short_highway())
    observation, info = env.reset()
    repeated, repeated_info = env.reset(seed=info["seed"], options={"run": info["run"]})
    assert repeated_info == info
    assert (repeated["context"] == observation["context"]).all()


def test_sampled_vehicles_cover_the_whole_road():
    env = make_env({"kind": "road", "duration_s": 0.01, "choose": "unit"})
    feature_index = env.unwrapped.features.index("x_m")
    x_m = [env.reset(seed=seed)[0]["context"][feature_index] for seed in range(40)]
    west_m, _, east_m, _ = env.unwrapped._configuration.sweep_point.world.scene.area_m
    assert np.histogram(x_m, 4, (west_m, east_m))[0].min() >= 4


def test_out_of_range_vehicle_is_never_sampled(interpreted_engine):
    env = make_env(make_open_field([0], [(3000, 20), (10, 20), (20, 20)]))
    assert {env.reset(seed=seed)[1]["seat"] for seed in range(12)} == {1, 2}


def test_final_step_is_terminated_and_truncated(interpreted_engine):
    env = make_env({"kind": "arms", "slots": 2, "means": [0, 1]}, render_mode=None)
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (True, True)]


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_unsupported_render_modes_and_options_are_rejected():
    with pytest.raises(TypeError, match="render_mode='rgb_array' is not supported"):
        make_env(SHIFT_LARGE, render_mode="rgb_array")
    with pytest.raises(v2x_sim.InputError, match="unknown key 'runs'"):
        make_env(SHIFT_LARGE).reset(options={"runs": 1})


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        (SHIFT_LARGE | {"plays": 2}, {}, r"plays \(2\).*set plays = 1"),
        (SHIFT_LARGE, {"seat": 1}, r"seat \(1\) requires a scenario with vehicles"),
        (SHIFT_LARGE, {"others": "ucb"}, "others='ucb' is not a policy"),
        (make_short_highway(), {"seat": -1}, r"seat \(-1\) is negative"),
        (make_short_highway(network={}, learner="unit", delay=2), {}, r"delay \(2\).*use learner"),
    ],
)
def test_invalid_argument_is_rejected_with_its_value(scenario, options, message):
    with pytest.raises(v2x_sim.InputError, match=message):
        make_env(scenario, {"name": "random"}, **options)


def test_observation_spaces_are_vectors_as_stable_baselines_requires(interpreted_engine):
    env = make_env(make_short_highway())
    observation, _ = env.reset(seed=0)
    for key, space in env.observation_space.items():
        assert len(space.shape) == 1
        assert (observation[key].shape, observation[key].dtype) == (space.shape, space.dtype)


def test_heard_arm_is_usable_as_an_integer(interpreted_engine):
    env = make_env(SHIFT_LARGE)
    assert int(env.reset()[0]["heard_arm"]) == -1
    arm = env.step(2)[0]["heard_arm"]
    assert ("abcde"[arm], {2: "c"}[arm]) == ("c", "c")
    assert env.step(arm + 1)[0]["heard_arm"] == 3


@pytest.mark.parametrize("keys", [{}, {"network": {"packets": {"rate_hz": 200}}}])
def test_agent_does_not_pay_for_the_sweeps_of_the_other_vehicles_policy(keys, interpreted_engine):
    env = make_env(make_open_field([0], [(0, 20)], **keys), {"name": "sweep", "period": 1})
    env.reset(seed=0)
    is_finished = False
    while not is_finished:
        *_, is_finished, info = env.step(0)
    assert info["metrics"]["overhead"] == 0
