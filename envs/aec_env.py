"""The same world as a PettingZoo environment whose agents choose in turn, as in `turns.py`."""

from collections import deque
from typing import Any, ClassVar

import numpy as np
from pettingzoo import AECEnv

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.envs.admission import claim, has_room
from fedslice.envs.agents import observations
from fedslice.envs.candidates import UNSERVED
from fedslice.envs.loading import ScenarioSource
from fedslice.envs.parallel_env import AccessEnv, ByAgent


class TurnBasedAccessEnv(AECEnv):  # type: ignore[misc]
    """Observations and actions are those of `AccessEnv`. A slot has two passes over the devices.

    In the first, one that holds a pair stays by choosing that pair, and with any other action waits
    for the second. There the mask leaves only the pairs that still have room. Rewards come at the
    end of the slot.
    """

    metadata: ClassVar[dict[str, Any]] = AccessEnv.metadata | {
        "name": "fedslice_access_in_turn_v0",
        "is_parallelizable": False,
    }

    def __init__(
        self,
        scenario: ScenarioSource = "paper",
        *,
        flat: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self._slots = slots = AccessEnv(scenario, flat=flat, render_mode=render_mode)
        self.simulator, self.render_mode = slots.simulator, render_mode
        self.possible_agents, self.state_space = slots.possible_agents, slots.state_space
        self.observation_spaces, self.action_spaces = slots.observation_spaces, slots.action_spaces
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def state(self) -> FloatArray:
        return self._slots.state()

    def render(self) -> Any:
        return self._slots.render()

    def close(self) -> None:
        self._slots.close()

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        _, self.infos = self._slots.reset(seed, options)
        self.agents = list(self.possible_agents)
        self.rewards: ByAgent = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards: ByAgent = dict.fromkeys(self.agents, 0.0)
        self.terminations: ByAgent = dict.fromkeys(self.agents, False)
        self.truncations: ByAgent = dict.fromkeys(self.agents, False)
        self._skip_agent_selection, self._has_paid = None, False
        self._begin_slot()

    def observe(self, agent: str) -> Any:
        device = self._slots.device_of[agent]
        features = self.simulator.observation.features[0, device]
        return observations(features[None], self._mask(device)[None], flat=self._slots.flat)[0]

    def step(self, action: Any) -> None:
        if not self.agents:
            raise UserError("the episode is over or has not begun: call reset()")
        agent = self.agent_selection
        if self.terminations[agent] or self.truncations[agent]:
            self._was_dead_step(action)
            return
        if not self.action_space(agent).contains(np.asarray(action)):
            last = self.simulator.candidate_count - 1
            raise UserError(f"an action is a candidate's index, 0 to {last}; got {action!r}")
        if self._has_paid:
            self._clear_rewards()
        self._cumulative_rewards[agent], self._has_paid = 0.0, False
        self._choose(self._waiting.popleft(), int(action))
        if self._waiting or self._begin_second_pass():
            self._select()
        else:
            self._end_slot()

    def _begin_slot(self) -> None:
        seen, network = self.simulator.observation, self.simulator.network
        order = seen.conditions.turn_order[0]
        self._order = order[seen.conditions.present[0, order]].tolist()
        self._free = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        self._actions: dict[int, int] = {}
        self._waiting = deque(d for d in self._order if seen.attachment.held_mhz[0, d] > 0)
        self._is_first_pass = True
        if not self._waiting:
            self._begin_second_pass()
        self._select()

    def _begin_second_pass(self) -> bool:
        """Line up the devices that did not stay, and return whether there are any."""
        self._is_first_pass = False
        self._waiting = deque(d for d in self._order if d not in self._actions)
        return bool(self._waiting)

    def _choose(self, device: int, candidate: int) -> None:
        options = self.simulator.observation.candidates
        if self._is_first_pass and not options.is_last[0, device, candidate]:
            return
        fitted = claim(options, 0, device, candidate, *self._free)
        if fitted or not self._is_first_pass:
            self._actions[device] = candidate

    def _select(self) -> None:
        device = self._waiting[0]
        self.agent_selection: str = self.possible_agents[device]
        if self._slots.flat:
            info = self.infos[self.agent_selection]
            info["action_mask"] = self._mask(device).astype(np.int8)

    def _mask(self, device: int) -> Any:
        options = self.simulator.observation.candidates
        mask = options.allowed[0, device].copy()
        if not self._is_first_pass:
            for candidate in np.flatnonzero(mask)[UNSERVED + 1 :]:
                mask[candidate] = has_room(options, 0, device, candidate, *self._free)
        return mask

    def _end_slot(self) -> None:
        actions = {self.possible_agents[d]: action for d, action in self._actions.items()}
        _, self.rewards, self.terminations, self.truncations, self.infos = self._slots.step(actions)
        self._accumulate_rewards()
        self._has_paid = True
        self._begin_slot()
        self._deads_step_first()
