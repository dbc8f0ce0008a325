"""Other libraries' wrappers around the environment, with and without devices that come and go."""

import copy

import numpy as np
import pytest
import supersuit
import torch
from torchrl.envs import PettingZooWrapper, check_env_specs

from fedslice.envs.aec_env import TurnBasedAccessEnv
from fedslice.envs.parallel_env import AccessEnv

STEADY = {"preset": "paper", "devices": 6, "slots": 8}
ARRIVING = STEADY | {"traffic": {"arriving_share": 0.8}}
CHURN = STEADY | {"traffic": {"arriving_share": 0.6, "leaving_share": 0.8}}
WIDTH = 17 * 13

pytestmark = pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL")


def episode(env):
    steps = [(copy.deepcopy(env.reset(seed=0)[0]), {})]  # frame_stack writes over its arrays
    while env.agents:
        steps.append(copy.deepcopy(env.step(dict.fromkeys(env.agents, 1))[:2]))
    return steps


@pytest.mark.parametrize("scenario", [STEADY, CHURN])
def test_supersuits_wrappers_keep_the_episode(scenario):
    stacked = supersuit.frame_stack_v1(supersuit.flatten_v0(AccessEnv(scenario, flat=True)), 3)
    plain, wrapped = (
        episode(AccessEnv(scenario, flat=True)),
        episode(supersuit.black_death_v3(stacked)),
    )
    assert len(wrapped) >= len(plain) == 9
    for (seen, rewards), (stacks, all_rewards) in zip(plain, wrapped, strict=False):
        assert rewards.items() <= all_rewards.items()
        assert len(stacks) == 6
        for agent, stack in stacks.items():
            assert stack.shape == (3 * WIDTH,)
            np.testing.assert_array_equal(stack[-WIDTH:], seen.get(agent, 0))


@pytest.mark.parametrize("scenario", [STEADY, ARRIVING, CHURN])
def test_vectorised_copies_play_different_episodes_unless_seeded(scenario):
    env = AccessEnv(scenario, flat=True)
    env = supersuit.black_death_v3(env) if scenario is CHURN else env
    copies = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 2)
    seen, _ = copies.reset()
    assert not np.array_equal(seen[:6], seen[6:])
    np.testing.assert_array_equal(copies.reset(seed=4)[0], copies.reset(seed=4)[0])
    steps = [copies.step(np.ones(12, dtype=int)) for _ in range(20)]
    assert sum(rewards.sum() for _, rewards, *_ in steps) > 0
    assert sum(truncated[0] for *_, truncated, _ in steps) == 2


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("scenario", [STEADY, ARRIVING, CHURN])
def test_torchrl_plays_whole_episodes_within_the_masks(scenario, flat):
    leaving = {"use_mask": True, "done_on_any": False} if scenario is CHURN else {}
    env = PettingZooWrapper(AccessEnv(scenario, flat=flat), return_state=True, seed=0, **leaving)
    check_env_specs(env)
    (group,) = env.group_map
    rollout = env.rollout(50)
    assert len(rollout) == 8
    assert rollout[group, "action_mask"].gather(-1, rollout[group, "action"][..., None]).all()
    served = rollout["next", group, "info", "served"].bool()
    assert torch.equal(served, rollout["next", group, "reward"][..., 0] != 0)
    assert served.any()


def test_torchrl_takes_turns():
    env = PettingZooWrapper(TurnBasedAccessEnv(ARRIVING), use_mask=True, seed=0)
    assert env.rollout(500)["next", "done"][-1]
