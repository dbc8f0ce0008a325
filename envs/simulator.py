"""The simulator: many worlds of one scenario, stepped together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.admission import Outcome, admit, settle
from fedslice.envs.candidates import (
    NO_PAIR,
    Attachment,
    Candidates,
    candidate_count,
    gain_weights,
    list_candidates,
    unattached,
)
from fedslice.envs.conditions import Conditions, unfold
from fedslice.envs.features import full_features, paper_features
from fedslice.envs.mobility.movement import movement_of
from fedslice.envs.network import Network, build_network
from fedslice.envs.randomness import Episode
from fedslice.envs.registration import Registrar, wait_slots_of
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import lay_out


@dataclass(frozen=True)
class Observation:
    """All that a policy may know at the start of a slot."""

    scenario: Scenario
    network: Network
    conditions: Conditions
    attachment: Attachment
    candidates: Candidates

    @cached_property
    def features(self) -> FloatArray:
        """What each device sees for itself, shape (worlds, devices, candidates, 12)."""
        return self.features_as(self.scenario.observation)

    def features_as(self, kind: str) -> FloatArray:
        if kind == "paper":
            return paper_features(self.network, self.attachment, self.candidates)
        return full_features(self.network, self.conditions, self.attachment, self.candidates)


class Simulator:
    """Call `reset` with one episode for each world, then `step` until `finished`."""

    observation: Observation
    registering: tuple[IntArray, BoolArray] | None = None  # as the last step left the requests
    _registrar: Registrar | None = None

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.layout = lay_out(scenario)
        self.network = build_network(scenario, len(self.layout.stations_m))
        self.candidate_count = candidate_count(self.network, scenario.candidate_stations)
        self._movement = movement_of(scenario, self.layout)
        self._wait_slots = wait_slots_of(scenario)
        self._weights = gain_weights(scenario)

    @property
    def finished(self) -> bool:
        """Time is up. `observation` is then the true next state, from which values bootstrap."""
        return self.observation.conditions.slot >= self.scenario.slots

    def conditions(self, episodes: Sequence[Episode]) -> Iterator[Conditions]:
        """What these episodes hold in store, slot after slot, for any policy."""
        return unfold(self.scenario, self.layout, self._movement, episodes)

    def reset(self, episodes: Sequence[Episode]) -> Observation:
        self._slots = self.conditions(episodes)
        if self._wait_slots:
            self._registrar = Registrar(self._wait_slots, len(episodes), self.scenario.devices)
        self._observe(unattached(self.network, len(episodes), self.scenario.devices))
        return self.observation

    def step(self, actions: IntArray) -> Outcome:
        """Play one slot, given a candidate's index for each world and device.

        A pair that is not allowed, or on whose slice the device has yet to register, is refused
        like one that has no room.
        """
        seen, actions = self.observation, self._checked(actions)
        options = self._register(self._registrar, actions) if self._registrar else seen.candidates
        state = (self.network, seen.conditions, seen.attachment, options)
        admitted = admit(*state, actions)
        uniform_grant = self.scenario.grant == "uniform"
        outcome, attachment = settle(*state, admitted, self._weights, uniform_grant)
        if self._registrar:
            self._registrar.served(outcome.slice)
        self._observe(attachment)
        return outcome

    def learning_reward(self, outcome: Outcome) -> FloatArray:
        """Each device's own reward, or under `reward: shared` the whole network's."""
        if self.scenario.reward == "own":
            return outcome.reward
        return np.repeat(outcome.reward.sum(axis=1, keepdims=True), self.scenario.devices, axis=1)

    def _observe(self, attachment: Attachment) -> None:
        now = next(self._slots)
        strongest = self.scenario.candidate_stations
        candidates = list_candidates(self.network, now, attachment, strongest, self._weights)
        if self._registrar:
            sinr = np.take_along_axis(now.sinr, attachment.station[..., None], axis=-1)[..., 0]
            self._registrar.drop((attachment.held_mhz > 0) & (sinr == 0))
            self._registrar.cancel(~now.present)
            waits = np.take_along_axis(
                self._registrar.expected_wait(now.slot), candidates.slice, -1
            )
            candidates = candidates._replace(wait_slots=waits * (candidates.slice != NO_PAIR))
        self.observation = Observation(self.scenario, self.network, now, attachment, candidates)

    def _register(self, registrar: Registrar, actions: IntArray) -> Candidates:
        """Send the requests that these actions call for, and return the pairs open already."""
        now, options = self.observation.conditions, self.observation.candidates
        slices = np.where(options.allowed, options.slice, NO_PAIR)
        wanted = np.take_along_axis(slices, actions[..., None], axis=-1)[..., 0]
        registrar.request(now.slot, wanted, now.turn_order)
        self.registering = registrar.outstanding(now.slot)
        return options._replace(allowed=options.allowed & registrar.may_use(now.slot, slices))

    def _checked(self, actions: IntArray) -> IntArray:
        # The compiled loops do not check their indices.
        actions, shape = np.asarray(actions), self.observation.conditions.present.shape
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise UserError(
                f"actions must be whole numbers of shape {shape} (worlds, devices), "
                f"not {actions.dtype} of shape {actions.shape}"
            )
        if actions.min() < 0 or actions.max() >= self.candidate_count:
            raise UserError(f"an action is a candidate's index, 0 to {self.candidate_count - 1}")
        return np.ascontiguousarray(actions, dtype=np.int64)
