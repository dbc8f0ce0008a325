"""RLlib's own DQN on the environment, by its registered name. In a folder of your choice:

python stock_dqn.py
fedslice access evaluate runs/stock-dqn paper --set devices=6
"""

from pathlib import Path

from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.connectors.env_to_module import FlattenObservations

from fedslice.common.cluster import start_ray
from fedslice.envs.rllib import ENV_NAME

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


if __name__ == "__main__":
    main()
