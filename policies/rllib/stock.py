"""A checkpoint of any of RLlib's own multi-agent algorithms, as a policy."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.env_to_module import EnvToModulePipeline
from ray.rllib.connectors.module_to_env import ModuleToEnvPipeline
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.agents import observations
from fedslice.envs.candidates import UNSERVED
from fedslice.envs.rllib import ENV_NAME, scenario_of
from fedslice.envs.simulator import Observation, Simulator
from fedslice.policies.policy import Policy

_MODULES = "learner_group/learner/rl_module"


class _Group(NamedTuple):
    """Devices of one world that RLlib sees as the agents of one episode."""

    world: int
    devices: dict[Any, int]  # by agent, of those that have not left
    episode: Any
    outputs: dict[str, Any]  # the modules' last, by column and agent


class StockPolicy(Policy):
    """Plays as RLlib's evaluation would: through the checkpoint's own connectors and modules.

    So normalised observations, recurrent state and a policy for each agent all work. Devices choose
    all at once, and an action that the mask rules out is refused.
    """

    def __init__(self, checkpoint: Path, simulator: Simulator) -> None:
        folder = checkpoint.absolute()
        try:
            self._config = _config_of(folder)
            self._modules: Any = MultiRLModule.from_checkpoint(folder / _MODULES)
            self._to_module: Any = EnvToModulePipeline.from_checkpoint(
                folder / "env_runner/env_to_module_connector"
            )
            self._to_env: Any = ModuleToEnvPipeline.from_checkpoint(
                folder / "env_runner/module_to_env_connector"
            )
        except (
            OSError,
            ImportError,
            AttributeError,
            EOFError,
            ValueError,
            pickle.PickleError,
        ) as error:
            raise UserError(
                f"cannot open {checkpoint} as a checkpoint of RLlib's new API stack: {error}"
            ) from error
        if not self._config.is_multi_agent or not len(self._modules):
            raise UserError(f"{checkpoint} holds no modules of a multi-agent algorithm")
        for module in self._modules.values():
            module.eval()  # type: ignore[attr-defined]
        is_ours = self._config.env == ENV_NAME
        trained_in = scenario_of(self._config.env_config) if is_ours else simulator.scenario
        self._observes, self._checkpoint = trained_in.observation, checkpoint
        seen, actions = self._to_module.input_observation_space, self._to_module.input_action_space
        self._spaces: Any = {"observation_space": dict(seen), "action_space": dict(actions)}
        self._agents = sorted(seen.keys(), key=lambda name: (len(str(name)), str(name)))
        self._space = seen[self._agents[0]]

    def act(self, observation: Observation) -> IntArray:
        views, present = self._views(observation), observation.conditions.present
        if observation.conditions.slot == 0:
            self._groups = list(self._begin(views))
        else:
            left = self._was_present & ~present
            self._groups = [self._stepped(group, views, left) for group in self._groups]
            self._groups = [group for group in self._groups if group.devices]
        self._was_present: BoolArray = present
        episodes = [group.episode for group in self._groups]
        common = {"rl_module": self._modules, "episodes": episodes, "shared_data": {}}
        with torch.no_grad():
            batch = self._to_module(batch={}, explore=False, **common)
            outputs = self._modules.forward_inference(batch)
            outputs = self._to_env(batch=outputs, explore=False, **common)
        chosen = outputs.pop(Columns.ACTIONS_FOR_ENV, outputs[Columns.ACTIONS])
        actions = np.full(present.shape, UNSERVED)
        for index, group in enumerate(self._groups):
            group.outputs.update({name: column[index] for name, column in outputs.items()})
            for agent, device in group.devices.items():
                actions[group.world, device] = chosen[index][agent]
        return actions

    def take_rewards(self, rewards: FloatArray) -> None:
        self._rewards = rewards * self._was_present

    def _begin(self, views: list[list[Any]]) -> Iterator[_Group]:
        """Devices beyond those that it was trained on form further groups under the same names."""
        mapping, size = self._config.policy_mapping_fn, len(self._agents)
        for world, own in enumerate(views):
            for first in range(0, len(own), size):
                devices = dict(zip(self._agents, range(first, len(own)), strict=False))
                episode = MultiAgentEpisode(agent_to_module_mapping_fn=mapping, **self._spaces)
                episode.add_env_reset(observations={agent: own[d] for agent, d in devices.items()})
                yield _Group(world, devices, episode, {})

    def _stepped(self, group: _Group, views: list[list[Any]], left: BoolArray) -> _Group:
        world, devices, outputs = group.world, group.devices, dict(group.outputs)
        group.episode.add_env_step(
            {agent: views[world][d] for agent, d in devices.items()},
            outputs.pop(Columns.ACTIONS),
            {agent: float(self._rewards[world, d]) for agent, d in devices.items()},
            terminateds={agent: bool(left[world, d]) for agent, d in devices.items()},
            extra_model_outputs={
                agent: {name: own[agent] for name, own in outputs.items() if agent in own}
                for agent in devices
            },
        )
        staying = {agent: d for agent, d in devices.items() if not left[world, d]}
        return _Group(world, staying, group.episode, {})

    def _views(self, seen: Observation) -> list[list[Any]]:
        flat = isinstance(self._space, spaces.Box)
        worlds = zip(seen.features_as(self._observes), seen.candidates.allowed, strict=True)
        views = [observations(features, allowed, flat=flat) for features, allowed in worlds]
        if not self._space.contains(views[0][0]):
            raise UserError(
                f"{self._checkpoint} was trained on observations of another shape, {self._space}; "
                "it needs as many candidates and features as it had"
            )
        return views


def _config_of(folder: Path) -> Any:
    stored = pickle.loads((folder / "class_and_ctor_args.pkl").read_bytes())
    (config,), _ = stored["ctor_args_and_kwargs"]
    return AlgorithmConfig.from_state(config) if isinstance(config, dict) else config
