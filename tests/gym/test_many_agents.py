"""The vector and parallel environments, and the adapter for trained agents, agree with studies."""

import numpy as np
import pytest

import v2x_sim
from tests.gym.test_environment import (
    ENVIRONMENT_ID,
    TRACE,
    WinStayLoseShift,
    make_env,
    run_episode,
    select_win_stay_arm,
)
from tests.network.support import make_short_highway, simulate_metrics
from tests.support import make_arms_scenario, run_study

gymnasium = pytest.importorskip("gymnasium")
gym = pytest.importorskip("v2x_sim.gym")
pytestmark = pytest.mark.usefixtures("interpreted_engine")

MASKED_ARMS = make_arms_scenario(
    [0.2, 0.7, 0.5],
    30,
    delay=1,
    switch_cost=0.1,
    shift=[
        {"after": 10, "available": [False] * 3},
        {"after": 15, "available": [True, False, True]},
    ],
)
ROADS = [make_short_highway(delay=1), make_short_highway(network={"packets": {"rate_hz": 100}})]


def make_vector_env(scenario, env_count, **options):
    return gymnasium.make_vec(ENVIRONMENT_ID, env_count, study={"scenario": scenario}, **options)


def run_vector_episode(env, select_action, **reset_arguments):
    """Return the last step's info, and the sum of the rewards."""
    observations, _ = env.reset(**reset_arguments)
    total_rewards, has_ended = 0.0, [False]
    while not has_ended[0]:
        assert observations in env.observation_space
        rows = gymnasium.vector.utils.iterate(env.observation_space, observations)
        actions = [select_action(row) if row["available"].any() else 0 for row in rows]
        observations, rewards, has_ended, _, info = env.step(actions)
        total_rewards += rewards
    return info, total_rewards


def run_parallel_episode(env, select_action):
    """Return each agent's last info, and the sum of all rewards."""
    observations, _ = env.reset(seed=0)
    final_infos, total_reward = {}, 0.0
    while env.agents:
        deciding_agents = (agent for agent in env.agents if observations[agent]["available"].any())
        actions = {agent: select_action(observations[agent]) for agent in deciding_agents}
        observations, rewards, _, _, infos = env.step(actions)
        final_infos |= infos
        total_reward += sum(rewards.values())
    return final_infos, total_reward


def select_win_stay_row(observation):
    return select_win_stay_arm(observation | {"heard_arm": observation["heard_arm"][0]})


def select_blindly(observation):
    """Depends on every key of the observation but the mask, so many of its arms are replaced."""
    keys = observation.keys() - {"available"}
    total = sum(np.abs(observation[key] * 7.0).astype(int).sum(axis=-1) for key in keys)
    return total % observation["available"].shape[-1]


class BlindAgent(gym.TrainedAgent):
    def load_model(self):
        return None

    def predict_actions(self, observations, agent_indices):
        return select_blindly(observations)


@pytest.mark.parametrize("scenario", [MASKED_ARMS, TRACE])
def test_vector_environment_equals_the_runs_of_a_study(scenario):
    env = make_vector_env(scenario, 3)
    assert isinstance(env, gym.VectorSelectionEnv)
    expected = run_study(scenario, WinStayLoseShift(), runs=3, seed=5).runs
    info, total_rewards = run_vector_episode(env, select_win_stay_row, seed=5)
    assert info["regret"].tolist() == info["metrics"]["regret"].tolist() == list(expected["regret"])
    assert total_rewards == pytest.approx(expected["reward"].to_numpy())


def test_vector_environment_starts_the_next_runs_after_an_episode():
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(make_vector_env(MASKED_ARMS, 2))
    info, total_rewards = run_vector_episode(env, select_win_stay_row, seed=0)
    assert info["episode"]["r"] == pytest.approx(total_rewards)
    observations, rewards, terminations, _, info = env.step([0, 0])
    assert info["run"].tolist() == [2, 3]
    assert observations["fresh"].all()
    assert (rewards.tolist(), terminations.tolist()) == ([0, 0], [False, False])


@pytest.mark.parametrize("scenario", ROADS)
def test_vector_environment_on_a_road_spans_runs_and_sums_to_their_regret(scenario):
    env = make_vector_env(scenario, 9)
    is_first_run = env.reset(seed=0)[1]["run"] == 0
    assert 1 < is_first_run.sum() < 9
    info, _ = run_vector_episode(env, select_blindly, seed=0)
    expected = simulate_metrics(scenario, BlindAgent())["regret"]
    assert info["regret"][is_first_run].sum() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("actions", "message"),
    [([0], r"shape \(1,\); pass shape \(2,\)"), ([0, 3], r"action \(3\)"), ([0.5, 1], "float64")],
)
def test_vector_environment_rejects_invalid_actions(actions, message):
    env = make_vector_env(MASKED_ARMS, 2)
    env.reset()
    with pytest.raises(v2x_sim.InputError, match=message):
        env.step(actions)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scenario", [MASKED_ARMS, *ROADS])
def test_parallel_environment_passes_pettingzoo_tests(scenario):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    study = {"scenario": scenario}
    parallel_api_test(gym.ParallelSelectionEnv(study))
    parallel_seed_test(lambda: gym.ParallelSelectionEnv(study))


@pytest.mark.parametrize("scenario", ROADS)
def test_parallel_environment_equals_a_study_of_the_same_agent(scenario):
    env = gym.ParallelSelectionEnv({"scenario": scenario})
    infos, total_reward = run_parallel_episode(env, select_blindly)
    expected = simulate_metrics(scenario, BlindAgent())
    assert infos.keys() == set(env.possible_agents)
    assert sum(info["regret"] for info in infos.values()) == pytest.approx(expected["regret"])
    assert total_reward == pytest.approx(expected["reward"])
    metrics = next(info["metrics"] for info in infos.values() if "metrics" in info)
    defined_metrics = {name: value for name, value in expected.items() if not np.isnan(value)}
    assert metrics == pytest.approx(defined_metrics, rel=1e-12)


def test_parallel_environment_requires_the_action_of_a_deciding_agent():
    env = gym.ParallelSelectionEnv({"scenario": MASKED_ARMS})
    env.reset()
    with pytest.raises(v2x_sim.InputError, match="vehicle_0 has an available arm, but no action"):
        env.step({})


@pytest.mark.parametrize("scenario", [MASKED_ARMS, TRACE | {"feedback": "power"}])
def test_trained_agent_has_the_regret_of_the_environment(scenario):
    env = make_env(scenario)
    regrets = [
        run_episode(env, select_blindly, options={"run": run})[0]["regret"] for run in (0, 1)
    ]
    assert regrets == run_study(scenario, BlindAgent(), runs=2).runs["regret"].tolist()


def test_environment_accepts_a_study_whose_agent_is_not_trained_yet():
    policy = {"name": "v2x_sim.gym:TrainedAgent", "weights": "absent.zip"}
    assert make_env(MASKED_ARMS, policy).reset(seed=0)[1]["slot"] == 0
    with pytest.raises(v2x_sim.InputError, match="weights is missing"):
        run_study(MASKED_ARMS, gym.TrainedAgent())
