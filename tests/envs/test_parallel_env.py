import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import flatten
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

from fedslice.envs.aec_env import TurnBasedAccessEnv
from fedslice.envs.parallel_env import AccessEnv
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.envs.turns import choose_in_turn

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
        env.reset(seed)[0]["ue_0"]["observation"] for seed in (1, 1, None, 2)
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
        was_present = batched.truth.present[0]
        crowds.add(len(env.agents))
        step = env.step({agent: actions[0, env.device_of[agent]] for agent in env.agents})
        outcome, seen = batched.step(actions), batched.observation
        observations, rewards, terminated, truncated, infos = step
        for agent, observation in observations.items():
            device = env.device_of[agent]
            assert env.observation_space(agent).contains(observation)
            np.testing.assert_array_equal(observation["observation"], seen.features[0, device])
            np.testing.assert_array_equal(
                infos[agent]["station"], seen.candidates.station[0, device]
            )
            assert rewards[agent] == outcome.reward[0, device]
            assert infos[agent]["throughput_mbps"] == outcome.delivered_mbps[0, device]
            assert infos[agent]["present"] == seen.conditions.present[0, device]
            assert terminated[agent] == (was_present[device] and not infos[agent]["present"])
    assert batched.finished
    assert truncated["ue_0"]
    assert (len(crowds) > 1) == (scenario is CHURN)


def play_on(env):
    rewards = []
    while env.agents:
        rewards.append(env.step(dict.fromkeys(env.agents, 1 + len(rewards) % 5))[1])
    return rewards


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("scenario", [CHURN, {"preset": "streets", "devices": 12, "slots": 25}])
def test_a_copy_goes_on_as_the_original_does_but_apart_from_it(scenario, clone):
    env = AccessEnv(scenario)
    env.reset()
    for _ in range(7):
        env.step(dict.fromkeys(env.agents, 2))
    twin = clone(env)
    rest = play_on(twin)
    assert len(rest) == 18
    assert play_on(env) == rest
    for each in (env, twin):
        each.reset()
    assert not np.array_equal(env.state(), twin.state())


def test_the_flat_view_the_state_and_the_picture():
    flat, plain = AccessEnv(STEADY, flat=True, render_mode="rgb_array"), AccessEnv(STEADY)
    (rows, infos), (seen, _) = flat.reset(seed=1), plain.reset(seed=1)
    for agent, own in seen.items():
        np.testing.assert_array_equal(rows[agent], flatten(plain.observation_space(agent), own))
        np.testing.assert_array_equal(infos[agent]["action_mask"], own["action_mask"])
    before = flat.render()
    flat.step(dict.fromkeys(flat.agents, 1))
    assert flat.state_space.contains(flat.state())
    np.testing.assert_allclose(flat.state()[1:3], flat.simulator.truth.position_m[0, 0], rtol=1e-6)
    assert (before.shape, before.dtype) == ((600, 600, 3), np.uint8)
    assert not np.array_equal(before, flat.render())


@pytest.mark.filterwarnings("ignore::UserWarning")  # of infinite bounds, and the like
@pytest.mark.parametrize("flat", [False, True])
def test_the_turn_based_api(flat):
    api_test(TurnBasedAccessEnv(CHURN, flat=flat), num_cycles=200)


def test_agents_in_turn_earn_what_built_in_learners_do_and_more_than_all_at_once():
    scenario = CHURN | {"devices": 150, "slots": 12}
    env, earned = TurnBasedAccessEnv(scenario), 0
    env.reset(seed=3)
    for _ in env.agent_iter():
        seen, reward, terminated, truncated, _ = env.last()
        earned += reward
        values = np.where(seen["action_mask"], seen["observation"][:, 0], -np.inf)
        env.step(None if terminated or truncated else values.argmax())

    def total(choose):
        simulator, rewards = Simulator(env.simulator.scenario), 0
        simulator.reset(episodes_for(Purpose.TRAINING, 1, seed=3))
        while not simulator.finished:
            seen = simulator.observation
            values = np.where(seen.candidates.allowed, seen.features[..., 0], -np.inf)
            rewards += simulator.step(choose(seen, values)).reward.sum()
        return rewards

    assert earned == pytest.approx(total(choose_in_turn))
    assert earned > total(lambda _, values: values.argmax(axis=-1))
