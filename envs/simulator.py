"""The simulator: many worlds of one scenario, stepped together."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError, naming_key
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import (
    NO_PAIR,
    Attachment,
    candidate_count,
    chosen,
    list_candidates,
    unattached,
    without,
)
from fedslice.envs.conditions import Conditions, unfold
from fedslice.envs.link_failures import Connections
from fedslice.envs.measurement import AverageSinr, L3Filter, Measurement, Receiver
from fedslice.envs.mobility.movement import movement_of
from fedslice.envs.network import build_network
from fedslice.envs.observation import Observation, features_of
from fedslice.envs.parts import build, checked
from fedslice.envs.radio.links import count_links
from fedslice.envs.radio.models import channel_of
from fedslice.envs.randomness import Episode
from fedslice.envs.registration import Registrar, wait_slots_of
from fedslice.envs.rewards import Reward
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import lay_out
from fedslice.envs.slot import Rules, play_slot
from fedslice.envs.traffic import traffic_of

__all__ = ["Observation", "Simulator"]


class Simulator:
    """Call `reset` with one episode for each world, then `step` until `finished`.

    It can be copied and pickled in mid-episode.
    """

    observation: Observation
    truth: Conditions  # of the coming slot. It is for the records, and no policy is shown it
    rewards: FloatArray  # from which devices learn, of the last step
    registering: tuple[IntArray, BoolArray] | None = None  # as the last step left the requests
    _course: Iterator[tuple[Conditions, Measurement | None]] | None = None
    _registrar: Registrar | None = None

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.layout = lay_out(scenario)
        self.network = build_network(scenario, self.layout)
        self.links = count_links(scenario, self.layout)  # of each device
        self.candidate_count = candidate_count(self.network, scenario.candidate_stations)
        self.movement = movement_of(scenario, self.layout)
        self.channel = channel_of(scenario, self.layout)
        self.traffic = traffic_of(scenario)
        with naming_key("observation"):
            features_of(scenario.observation)
        with naming_key("reward"):
            self._reward = build(scenario.reward, Reward)
        self._wait_slots = wait_slots_of(scenario)
        self.rules = Rules.of(scenario)

    @property
    def finished(self) -> bool:
        """Time is up. `observation` is then the real next state, from which values bootstrap."""
        return self.truth.slot >= self.scenario.slots

    def conditions(self, episodes: Sequence[Episode]) -> Iterator[Conditions]:
        """Yield what these episodes truly hold in store, slot after slot, for any policy."""
        return (now for now in self._unfold(episodes) if now.slot >= 0)

    def course(
        self, episodes: Sequence[Episode]
    ) -> Iterator[tuple[Conditions, Measurement | None]]:
        """Yield each slot's true conditions, and the measurement on which it is decided, if any."""
        if not self.scenario.is_measured:
            return ((now, None) for now in self._unfold(episodes))
        receiver, slots = Receiver(self.scenario, episodes), self._unfold(episodes)
        return ((now, receiver.measure(before)) for before, now in itertools.pairwise(slots))

    def _unfold(self, episodes: Sequence[Episode]) -> Iterator[Conditions]:
        return unfold(self.scenario, self.channel, self.movement, self.traffic, episodes)

    def reset(self, episodes: Sequence[Episode], filter_k: float | None = None) -> Observation:
        """Start these episodes. `filter_k` takes the place of `measurement.filter_k`."""
        scenario, worlds = self.scenario, len(episodes)
        self._episodes, self._course = tuple(episodes), self.course(episodes)
        self._reward = build(scenario.reward, Reward)
        own_k = scenario.measurement.filter_k if filter_k is None else filter_k
        self._filter, self._average_sinr = L3Filter(scenario, own_k), AverageSinr()
        self._connections = Connections.none(scenario, worlds)
        self._all_open = np.ones((worlds, scenario.devices, self.candidate_count), dtype=bool)
        if self._wait_slots:
            self._registrar = Registrar(self._wait_slots, worlds, scenario.devices)
        self._observe(unattached(self.network, worlds, scenario.devices))
        return self.observation

    def step(self, actions: IntArray) -> Outcome:
        """Play one slot on the true channel, given a candidate's index for each world and device.

        A pair that is not allowed, or on whose slice the device has yet to register, is refused
        like one that has no room.
        """
        seen, now, actions = self.observation, self.truth, self._checked(actions)
        state = (self.network, now, seen.attachment, self._connections)
        outcome, after = play_slot(
            self.rules, *state, seen.candidates, self._register(actions), actions
        )
        if self._registrar:
            self._registrar.served(outcome.slice)
        self.rewards = checked(self._reward, "rewards", self._reward(seen, outcome), actions.shape)
        self._observe(after)
        return outcome

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_course": None}  # a generator cannot be pickled

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Share what no action changes, so that a search can branch cheaply."""
        fixed = (
            self.scenario,
            self.layout,
            self.network,
            self.channel,
            self.movement,
            self.traffic,
        )
        twin = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(twin), memo | {id(each): each for each in fixed}))
        if self._course is not None:
            self._course, twin._course = itertools.tee(self._course)
        return twin

    def _observe(self, attachment: Attachment) -> None:
        if self._course is None:  # no action changes the course, so a copy can play it again
            self._course = itertools.islice(self.course(self._episodes), self.truth.slot + 1, None)
        self.truth, measurement = next(self._course)
        now = self._filter.believed(self.truth, measurement) if measurement else self.truth
        strongest = self.scenario.candidate_stations
        candidates = list_candidates(self.network, now, attachment, strongest, self.rules.weights)
        cut_off = self._connections.reestablishing(now.slot) if self.rules.links_can_fail else None
        if cut_off is not None:
            candidates = without(candidates, cut_off)
        if self._registrar:
            self._registrar.drop(_lost_station(now, attachment))
            self._registrar.cancel(~now.present)
            waits = np.take_along_axis(
                self._registrar.expected_wait(now.slot), candidates.slice, -1
            )
            candidates = candidates._replace(wait_slots=waits * (candidates.slice != NO_PAIR))
        average_db = self._average_sinr.after(now)
        self.observation = Observation(
            self.scenario,
            self.network,
            now,
            attachment,
            candidates,
            average_db,
            measurement,
            cut_off,
        )

    def _register(self, actions: IntArray) -> BoolArray:
        """Send the requests that these actions call for, and return the candidates open already."""
        registrar, now, options = self._registrar, self.truth, self.observation.candidates
        if registrar is None:
            return self._all_open
        # A device that acts on measurements learns only now that its station has gone.
        registrar.drop(_lost_station(now, self.observation.attachment))
        wanted = chosen(np.where(options.allowed, options.slice, NO_PAIR), actions)
        registrar.request(now.slot, wanted, now.turn_order)
        self.registering = registrar.outstanding(now.slot)
        return registrar.may_use(now.slot, options.slice)

    def _checked(self, actions: IntArray) -> IntArray:
        # The compiled loops do not check their indices.
        actions, shape = np.asarray(actions), self.truth.present.shape
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise UserError(
                f"actions must be whole numbers of shape {shape} (worlds, devices), "
                f"not {actions.dtype} of shape {actions.shape}"
            )
        actions = np.ascontiguousarray(actions, dtype=np.int64)
        if actions.view(np.uint64).max() >= self.candidate_count:  # a negative one is huge
            raise UserError(f"an action is a candidate's index, 0 to {self.candidate_count - 1}")
        return actions


def _lost_station(now: Conditions, last: Attachment) -> BoolArray:
    lost: BoolArray = (last.held_mhz > 0) & (now.sinr_to(last.station) == 0)
    return lost
