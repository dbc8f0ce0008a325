"""One world of the simulator as a PettingZoo environment whose agents all choose at once."""

import secrets
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.envs import agents
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import UNSERVED
from fedslice.envs.loading import ScenarioSource, load_scenario
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.simulator import Simulator

ByAgent = dict[str, Any]


class AccessEnv(ParallelEnv):  # type: ignore[misc]
    """An observation is a candidates x features array and a mask. An action is a candidate's index.

    With `flat`, an observation is one vector, and `info` holds the mask as well. An agent that has
    yet to arrive sees zeros and may only go unserved. One that leaves is terminated, and the
    episode's end is a truncation.
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": "fedslice_access_v0",
        "render_modes": ["rgb_array"],
        "render_fps": 10,
    }

    def __init__(
        self,
        scenario: ScenarioSource = "paper",
        *,
        flat: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"`render_mode` is {render_mode!r}, and the one mode is 'rgb_array'")
        self.simulator = simulator = Simulator(load_scenario(scenario))
        self.flat, self.render_mode = flat, render_mode
        self.possible_agents = agents.agent_names(simulator.scenario.devices)
        self.agents: list[str] = []
        self.device_of = {agent: i for i, agent in enumerate(self.possible_agents)}
        self.state_space = agents.state_space(simulator)
        self.action_spaces: ByAgent = {
            agent: spaces.Discrete(simulator.candidate_count) for agent in self.possible_agents
        }
        self.observation_spaces = dict.fromkeys(
            self.possible_agents, agents.observation_space(simulator, flat=flat)
        )
        self._seeded: Episode | None = None

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Start the first episode of this seed, or without one the next episode of the last seed.

        If it was never seeded, each episode is drawn afresh, so that copies play different ones.
        """
        if seed is not None:
            self._seeded = Episode(Purpose.TRAINING, seed, 0)
        elif self._seeded:
            self._seeded = self._seeded._replace(number=self._seeded.number + 1)
        self.simulator.reset([self._seeded or Episode(Purpose.TRAINING, secrets.randbits(63), 0)])
        self.agents, self._playing = list(self.possible_agents), self.device_of
        return self._views(self.device_of, None)

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        """An agent with no action goes unserved."""
        if not self.agents:
            if actions:
                raise UserError("the episode is over or has not begun: call reset()")
            return {}, {}, {}, {}, {}  # SuperSuit's black death learns of the end only from this
        simulator, joint = self.simulator, [UNSERVED] * len(self.possible_agents)
        for agent, action in actions.items():
            if agent not in self.device_of:
                raise UserError(f"{agent!r} is no agent; the first is {self.possible_agents[0]!r}")
            joint[self.device_of[agent]] = action
        was_present = simulator.truth.present[0]
        outcome = simulator.step(np.array([joint]))

        rewards = (simulator.rewards[0] * was_present).tolist()
        left, over = (was_present & ~simulator.truth.present[0]).tolist(), simulator.finished
        devices = self._playing
        if over or any(left):
            self._playing = {agent: d for agent, d in devices.items() if not (over or left[d])}
        self.agents = list(self._playing)
        observations, infos = self._views(devices, outcome)
        return (
            observations,
            {agent: rewards[d] for agent, d in devices.items()},
            {agent: left[d] for agent, d in devices.items()},
            {agent: over and not left[d] for agent, d in devices.items()},
            infos,
        )

    def state(self) -> FloatArray:
        """Return the true state of the whole network, for a central critic."""
        return agents.state(self._started())

    def render(self) -> Any:
        """Return a picture of the network, as 600 x 600 RGB pixels."""
        from fedslice.envs.rendering import picture  # importing matplotlib takes half a second

        return picture(self._started())

    def _started(self) -> Simulator:
        if not hasattr(self.simulator, "truth"):
            raise UserError("no episode has begun: call reset()")
        return self.simulator

    def _views(
        self, devices: Mapping[str, int], outcome: Outcome | None
    ) -> tuple[ByAgent, ByAgent]:
        seen = self.simulator.observation
        views = agents.observations(seen.features[0], seen.candidates.allowed[0], flat=self.flat)
        infos = agents.infos(seen, outcome, flat=self.flat)
        return (
            {agent: views[d] for agent, d in devices.items()},
            {agent: infos[d] for agent, d in devices.items()},
        )
