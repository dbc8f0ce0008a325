"""The simulator: many worlds of one scenario, stepped together."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError, naming_key
from fedslice.envs.admission import Outcome, admit, settle
from fedslice.envs.candidates import (
    NO_PAIR,
    Attachment,
    candidate_count,
    chosen,
    gain_weights,
    list_candidates,
    relist,
    unattached,
    without,
)
from fedslice.envs.causes import Cause, find_causes
from fedslice.envs.conditions import Conditions, unfold
from fedslice.envs.links import RadioLinks
from fedslice.envs.measurement import L3Filter, Measurement, Receiver
from fedslice.envs.mobility.movement import movement_of
from fedslice.envs.network import build_network
from fedslice.envs.observation import Observation, features_of
from fedslice.envs.parts import build, checked
from fedslice.envs.radio.models import channel_of
from fedslice.envs.randomness import Episode
from fedslice.envs.registration import Registrar, wait_slots_of
from fedslice.envs.rewards import Reward
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import lay_out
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
    _links: RadioLinks | None = None

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.layout = lay_out(scenario)
        self.network = build_network(scenario, len(self.layout.stations_m))
        self.candidate_count = candidate_count(self.network, scenario.candidate_stations)
        self.movement = movement_of(scenario, self.layout)
        self.channel = channel_of(scenario, self.layout)
        self.traffic = traffic_of(scenario)
        with naming_key("observation"):
            features_of(scenario.observation)
        with naming_key("reward"):
            self._reward = build(scenario.reward, Reward)
        self._wait_slots = wait_slots_of(scenario)
        self._weights = gain_weights(scenario)
        interruption_s = scenario.handover.interruption_ms / 1000 if scenario.is_measured else 0
        self.interrupted_share = min(interruption_s / scenario.slot_s, 1.0)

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
        self._filter = L3Filter(scenario, own_k)
        if scenario.is_measured:
            self._links = RadioLinks(scenario, worlds)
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
        last, options, links = seen.attachment, seen.candidates, self._links
        registered = self._register(actions)
        unregistered = ~chosen(registered, actions)
        if links:
            options = relist(self.network, now, last, options, self._weights)
            reached, cut_off = (
                links.within_reach(now, last, options),
                links.reestablishing(now.slot),
            )
            failed = links.fail_handovers(now.slot, ~chosen(reached, actions) & ~unregistered)
            options = without(options._replace(allowed=options.allowed & reached), cut_off | failed)

        state = (self.network, now, last, options._replace(allowed=options.allowed & registered))
        admitted = admit(*state, actions)
        cause = find_causes(
            self.network, now, seen.candidates, options, actions, admitted, unregistered
        )
        uniform_grant = self.scenario.grant == "uniform"
        outcome, after = settle(
            *state, admitted, self._weights, uniform_grant, self.interrupted_share
        )
        outcome = outcome._replace(asked=actions.copy(), cause=cause)
        if links:
            cause[cut_off & now.present], cause[failed] = (
                Cause.REESTABLISHING,
                Cause.HANDOVER_FAILED,
            )
            asked = chosen(options.slice, actions) != NO_PAIR
            outcome = outcome._replace(link_failed=links.monitor(now, last, after, asked))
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
        candidates = list_candidates(self.network, now, attachment, strongest, self._weights)
        cut_off = self._links.reestablishing(now.slot) if self._links else None
        if cut_off is not None:
            candidates = without(candidates, cut_off)
        if self._registrar:
            self._registrar.drop(_lost_station(now, attachment))
            self._registrar.cancel(~now.present)
            waits = np.take_along_axis(
                self._registrar.expected_wait(now.slot), candidates.slice, -1
            )
            candidates = candidates._replace(wait_slots=waits * (candidates.slice != NO_PAIR))
        self.observation = Observation(
            self.scenario, self.network, now, attachment, candidates, measurement, cut_off
        )

    def _register(self, actions: IntArray) -> BoolArray:
        """Send the requests that these actions call for, and return the candidates open already."""
        registrar, now, options = self._registrar, self.truth, self.observation.candidates
        if registrar is None:
            return np.ones_like(options.allowed)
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
        if actions.min() < 0 or actions.max() >= self.candidate_count:
            raise UserError(f"an action is a candidate's index, 0 to {self.candidate_count - 1}")
        return np.ascontiguousarray(actions, dtype=np.int64)


def _lost_station(now: Conditions, last: Attachment) -> BoolArray:
    lost: BoolArray = (last.held_mhz > 0) & (chosen(now.sinr, last.station) == 0)
    return lost
