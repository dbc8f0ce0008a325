"""Checkpoints of RLlib's own algorithms play as they do in RLlib's own runner."""

import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, PrevActionsPrevRewards

import fedslice
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.rllib import ENV_NAME, register
from fedslice.envs.simulator import Simulator
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play

SMALL = {"devices": 4, "slots": 10}
CHURN = SMALL | {"traffic": {"arriving_share": 0.5, "leaving_share": 0.7}}


def recurrent_and_shared(config):
    config.environment(ENV_NAME, env_config=CHURN | {"flat": True, "observation": "paper"})
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    model = {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 5, "fcnet_hiddens": [8]}
    return config.rl_module(model_config=model), CHURN


def two_policies_behind_connectors(config):
    def connectors(*_):
        history = PrevActionsPrevRewards(multi_agent=True, n_prev_actions=1, n_prev_rewards=1)
        return [history, FlattenObservations(multi_agent=True)]

    config.environment(ENV_NAME, env_config=SMALL).env_runners(env_to_module_connector=connectors)
    config.multi_agent(
        policies={"0", "1"}, policy_mapping_fn=lambda ue, *_, **__: str(int(ue[3:]) % 2)
    )
    return config.rl_module(model_config={"fcnet_hiddens": [8]}), SMALL


@pytest.mark.parametrize("configure", [recurrent_and_shared, two_policies_behind_connectors])
def test_a_checkpoint_acts_as_in_rllib(configure, ray_running, tmp_path, monkeypatch):
    register()
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    config, scenario = configure(PPOConfig().env_runners(num_env_runners=0).debugging(seed=0))
    algorithm = config.training(
        train_batch_size_per_learner=20, minibatch_size=10, num_epochs=1
    ).build_algo()
    algorithm.train()
    checkpoint = algorithm.save_to_path(tmp_path / "saved")
    runner = algorithm.env_runner
    (theirs,) = runner.sample(num_episodes=1, explore=False)
    episode = runner.env.unwrapped.envs[0].unwrapped.par_env._seeded
    algorithm.stop()

    simulator = Simulator(load_scenario("paper", scenario))
    policy = open_policy(checkpoint, simulator).policy
    wanted = {agent: list(own.get_actions()) for agent, own in theirs.agent_episodes.items()}
    # The runner may have begun the next episode already.
    batch = [Episode(Purpose.TRAINING, episode.seed, episode.number - back) for back in (0, 1)]
    asked = np.array([step.outcome.asked for step in play(policy, simulator, batch)])
    matches = [
        all(asked[: len(own), world, int(ue[3:])].tolist() == own for ue, own in wanted.items())
        for world in (0, 1)
    ]
    assert sorted(matches) == [False, True]

    assert (
        fedslice.evaluate_access(checkpoint, "paper", episodes=1, **CHURN | {"devices": 9})[
            "protocol"
        ]
        == "at once"
    )
    with pytest.raises(fedslice.UserError, match="another shape"):
        fedslice.evaluate_access(checkpoint, "paper", candidate_stations=2, **SMALL)
