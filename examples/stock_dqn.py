"""RLlib's own DQN on the environment, by its registered name. In a folder of your choice:

python stock_dqn.py
fedslice access evaluate stock_dqn:StockPolicy paper --set devices=6
"""

from pathlib import Path

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.core.rl_module.rl_module import RLModule

from fedslice.common.arrays import IntArray
from fedslice.common.cluster import start_ray
from fedslice.envs.rllib import ENV_NAME
from fedslice.envs.simulator import Observation
from fedslice.policies.policy import Policy

CHECKPOINT = Path("runs/stock-dqn").absolute()


def main() -> None:
    start_ray()
    config = (
        DQNConfig()
        .environment(ENV_NAME, env_config={"scenario": "paper", "devices": 6})
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .env_runners(env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True))
        .training(
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 10_000},
            num_steps_sampled_before_learning_starts=100,
        )
        .reporting(min_sample_timesteps_per_iteration=100)
        .debugging(seed=0)
    )
    algorithm = config.build_algo()
    for _ in range(2):
        result = algorithm.train()
    print(f"mean return {result['env_runners']['episode_return_mean']:.0f}")
    print(f"TD error {result['learners']['shared']['td_error_mean']:.3f}")
    algorithm.save_to_path(CHECKPOINT)


class StockPolicy(Policy):
    """Lets `fedslice access evaluate` play the checkpoint that `main` saved."""

    def __init__(self) -> None:
        self.module = RLModule.from_checkpoint(
            CHECKPOINT / "learner_group/learner/rl_module/shared"
        )

    def act(self, observation: Observation) -> IntArray:
        mask, features = observation.candidates.allowed, observation.features
        flat = np.concatenate([mask, features.reshape(*mask.shape[:2], -1)], axis=-1)
        with torch.inference_mode():
            rows = torch.from_numpy(flat).flatten(0, 1)
            q = self.module.compute_q_values({"obs": rows})["qf_preds"].numpy()
        return np.asarray(np.where(mask, q.reshape(mask.shape), -np.inf).argmax(axis=-1))


if __name__ == "__main__":
    main()
