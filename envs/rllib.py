"""The environment under its RLlib name. Importing this module registers it.

`env_config` holds `scenario` (a preset, a file or a mapping), any dotted overrides, and `flat`
for observations that are one vector.
"""

from collections.abc import Mapping
from typing import Any

from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env

from fedslice.envs.loading import load_scenario
from fedslice.envs.parallel_env import AccessEnv, ByAgent
from fedslice.envs.scenario import Scenario

ENV_NAME = "fedslice_access"


def scenario_of(env_config: Mapping[str, Any]) -> Scenario:
    overrides = {key: value for key, value in env_config.items() if key != "flat"}
    return load_scenario(overrides.pop("scenario", "paper"), overrides)


class RLlibAccessEnv(MultiAgentEnv):
    """Like RLlib's `ParallelPettingZooEnv`, which would fix the agents at the first reset."""

    def __init__(self, env_config: Mapping[str, Any]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.par_env = env = AccessEnv(scenario_of(env_config), flat=env_config.get("flat", False))
        self.possible_agents = list(env.possible_agents)
        self.observation_spaces = {a: env.observation_space(a) for a in env.possible_agents}
        self.action_spaces = {a: env.action_space(a) for a in env.possible_agents}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observations, infos = self.par_env.reset(seed, options)
        self.agents = list(observations)
        return observations, infos

    def step(self, action_dict: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self.par_env.step(action_dict)
        self.agents = list(observations)
        ended: ByAgent = {"__all__": not self.par_env.agents}
        return observations, rewards, terminated | {"__all__": False}, truncated | ended, infos


def register() -> None:
    """Only needed again after `ray.shutdown()`, with which Ray forgets its names."""
    register_env(ENV_NAME, RLlibAccessEnv)


register()
