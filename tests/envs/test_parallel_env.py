import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from fedslice.envs.parallel_env import AccessEnv
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator

STEADY = {"preset": "paper", "devices": 12, "slots": 25}
CHURN = STEADY | {"traffic": {"arriving_share": 0.5, "leaving_share": 0.5}}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("scenario", ["paper", STEADY, CHURN])
def test_the_pettingzoo_api(scenario):
    parallel_api_test(AccessEnv(scenario), num_cycles=200)


def test_equal_seeds_agree_and_different_seeds_differ():
    parallel_seed_test(lambda: AccessEnv(STEADY))
    env = AccessEnv(STEADY)
    first, again, following, other = (
        env.reset(seed)[0]["device_0"]["observation"] for seed in (1, 1, None, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first, following)


@pytest.mark.parametrize("scenario", [STEADY, CHURN])
def test_the_view_follows_the_same_trajectory_as_the_batched_simulator(scenario):
    env, rng = AccessEnv(scenario), np.random.default_rng(0)
    batched = Simulator(env.simulator.scenario)
    batched.reset(episodes_for(Purpose.TRAINING, 3, seed=5))
    env.reset(seed=5)
    crowds = set()
    while env.agents:
        actions = rng.integers(5, size=(3, 12))
        crowds.add(len(env.agents))
        step = env.step({agent: actions[0, int(agent[7:])] for agent in env.agents})
        outcome, seen = batched.step(actions), batched.observation
        observations, rewards, terminated, truncated, infos = step
        for agent, observation in observations.items():
            device = int(agent[7:])
            assert env.observation_space(agent).contains(observation)
            np.testing.assert_array_equal(observation["observation"], seen.features[0, device])
            np.testing.assert_array_equal(
                infos[agent]["station"], seen.candidates.station[0, device]
            )
            assert rewards[agent] == outcome.reward[0, device]
            assert terminated[agent] != seen.conditions.present[0, device]
    assert batched.finished
    assert truncated["device_0"]
    assert (len(crowds) > 1) == (scenario is CHURN)
