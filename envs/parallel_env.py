"""One world of the simulator as a PettingZoo environment in which each device is an agent."""

import secrets
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from fedslice.common.errors import UserError
from fedslice.envs.candidates import UNSERVED
from fedslice.envs.features import FEATURES
from fedslice.envs.loading import ScenarioSource, load_scenario
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.simulator import Simulator

ByAgent = dict[str, Any]


class AccessEnv(ParallelEnv):  # type: ignore[misc]
    """An observation is a candidates x 12 array and a mask. An action is a candidate's index.

    `info` names each candidate's slice and station. An agent that leaves is terminated, and the
    episode's end is a truncation.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "fedslice_access_v0", "render_modes": []}
    render_mode = None

    def __init__(self, scenario: ScenarioSource = "paper") -> None:
        self.simulator = Simulator(load_scenario(scenario))
        self.possible_agents = [f"device_{i}" for i in range(self.simulator.scenario.devices)]
        self.agents: list[str] = []
        self._device_of = {agent: i for i, agent in enumerate(self.possible_agents)}
        self._next_episode = Episode(Purpose.TRAINING, secrets.randbits(63), 0)
        count = self.simulator.candidate_count
        self._action_spaces: ByAgent = {
            agent: spaces.Discrete(count) for agent in self.possible_agents
        }
        self._observation_space = spaces.Dict(
            observation=spaces.Box(-np.inf, np.inf, (count, len(FEATURES)), np.float32),
            action_mask=spaces.Box(0, 1, (count,), np.int8),
        )

    def observation_space(self, agent: str) -> spaces.Dict:
        return self._observation_space

    def action_space(self, agent: str) -> Any:
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Start the first episode of this seed, or without one the next episode."""
        episode = self._next_episode if seed is None else Episode(Purpose.TRAINING, seed, 0)
        self._next_episode = episode._replace(number=episode.number + 1)
        devices = np.flatnonzero(self.simulator.reset([episode]).conditions.present[0]).tolist()
        self.agents = [self.possible_agents[device] for device in devices]
        return self._views(devices)

    def step(self, actions: Mapping[str, int]) -> tuple[ByAgent, ...]:
        """An agent with no action goes unserved."""
        if not self.agents:
            raise UserError("the episode is over or has not begun: call reset()")
        simulator, names = self.simulator, self.possible_agents
        joint = [UNSERVED] * len(names)
        for agent, action in actions.items():
            joint[self._device_of[agent]] = action
        was_present = simulator.observation.conditions.present[0]
        rewards = simulator.learning_reward(simulator.step(np.array([joint])))[0].tolist()

        is_present, over = simulator.observation.conditions.present[0], simulator.finished
        devices, here = np.flatnonzero(was_present | is_present).tolist(), is_present.tolist()
        self.agents = [] if over else [names[d] for d in devices if here[d]]
        observations, infos = self._views(devices)
        return (
            observations,
            {names[d]: rewards[d] for d in devices},
            {names[d]: not here[d] for d in devices},
            {names[d]: over and here[d] for d in devices},
            infos,
        )

    def _views(self, devices: list[int]) -> tuple[ByAgent, ByAgent]:
        seen, names = self.simulator.observation, self.possible_agents
        features, masks = seen.features[0], seen.candidates.allowed[0].astype(np.int8)
        slices, stations = seen.candidates.slice[0].copy(), seen.candidates.station[0].copy()
        return (
            {names[d]: {"observation": features[d], "action_mask": masks[d]} for d in devices},
            {names[d]: {"slice": slices[d], "station": stations[d]} for d in devices},
        )
