"""The handover rule that networks run today: event A3 of 3GPP TS 38.331, made aware of slices."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.admission import claim, has_room
from fedslice.envs.candidates import UNSERVED, Candidates
from fedslice.envs.network import Network
from fedslice.envs.radio.links import NO_LINK, link_to
from fedslice.envs.simulator import Observation
from fedslice.policies.baselines.rule import FILTER_KS, MARGINS_DB, Rule

#: TR 36.839's five sets of time to trigger, offset and L3 filter coefficient.
TR_36_839_SETS = tuple(
    {"trigger_ms": trigger_ms, "hysteresis_db": offset_db, "filter_k": filter_k}
    for trigger_ms, offset_db, filter_k in (
        (480, 3, 4),
        (160, 3, 4),
        (160, 2, 1),
        (80, 1, 1),
        (40, -1, 0),
    )
)


class EventA3(Rule):
    """Stay until the pair no longer fits, or a neighbour is better for the time to trigger.

    Then take, in turn, the best station with room. On measurements, each neighbour has its own
    timer, which runs while its filtered power is above the serving station's by the hysteresis.
    Under the model `paper` one timer compares SINRs. The time to trigger is `trigger_slots`, plus
    `trigger_ms` to the nearest slot.
    """

    protocol = "in turn"
    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "hysteresis_db": (0, 2, 4, 6, 9, 12, 16, 22),
        "trigger_slots": (0, 1, 2),
    }
    measured_grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "hysteresis_db": (-1, 1, 2, 3, 4.5, 6, 8, 10, 13, 16),
        "trigger_ms": (0, 160, 480, 1024, 2560),
        "margin_db": MARGINS_DB,
        "filter_k": FILTER_KS,
    }
    starting_points = tuple(each | {"margin_db": 0} for each in TR_36_839_SETS)

    def __init__(
        self,
        hysteresis_db: float = 3,
        trigger_slots: float = 0,
        floor_db: float = -np.inf,
        *,
        trigger_ms: float = 0,
        margin_db: float = 0,
        filter_k: float | None = None,
    ) -> None:
        self._floor = 10 ** (floor_db / 10)
        self._hysteresis_db = float(hysteresis_db)
        self._margin_db, self.filter_k = margin_db, filter_k
        self._trigger_slots, self._trigger_ms = trigger_slots, trigger_ms

    def act(self, observation: Observation) -> IntArray:
        now, options = observation.conditions, observation.with_margin(self._margin_db).candidates
        stays = (observation.attachment.held_mhz > 0) & ~self._triggered(observation)
        if self._floor:
            above_floor = now.sinr_to(options.station) >= self._floor
            options = options._replace(allowed=options.allowed & above_floor)
        dearest = float(observation.scenario.handoff_cost.both)
        return _choose_in_turn(observation.network, options, now.turn_order, stays, dearest)

    def _triggered(self, seen: Observation) -> BoolArray:
        """Advance the timers, and return the devices for which one has run out."""
        now, serving, scenario = seen.conditions, seen.attachment.station, seen.scenario
        if now.slot == 0:
            shape = now.station.shape if scenario.is_measured else serving.shape
            self._slots = np.zeros(shape, dtype=np.int32)
            self._was_serving, self._was_linked = serving, now.station
        if scenario.is_measured:
            timers = (self._slots, self._was_serving, self._was_linked)
            longest = _run_timers(*timers, serving, now.station, now.loss_db, self._hysteresis_db)
        else:
            to_beat = 10 ** (self._hysteresis_db / 10) * now.sinr_to(serving)
            so_far = self._slots * (serving == self._was_serving)
            longest = self._slots = (so_far + 1) * (now.sinr.max(axis=-1) > to_beat)
        self._was_serving, self._was_linked = serving, now.station
        return longest > self._trigger_slots + round(self._trigger_ms / 1000 / scenario.slot_s)


class EventA3WithFloor(EventA3):
    """Also keeps devices off stations under a least SINR, as Qqualmin of TS 38.304 does.

    Under load that saves the bandwidth which the cell edge would waste.
    """

    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "hysteresis_db": (0, 6),
        "floor_db": (-20, -3, 0, 1.5, 3, 4.5, 6, 7.5, 9, 12),
    }
    measured_grid: ClassVar[Mapping[str, Sequence[float]]] = {
        **EventA3.measured_grid,
        "floor_db": (-20, -6, -4.5, -3, -1.5, 0, 1.5, 3, 6),
    }
    starting_points = tuple({**each, "floor_db": -20} for each in EventA3.starting_points)


class _StandardSet(EventA3):
    """A3 with one of TR 36.839's sets, untuned."""

    number: ClassVar[int]
    grid: ClassVar[Mapping[str, Sequence[float]]] = {}
    measured_grid: ClassVar[Mapping[str, Sequence[float]]] = {}

    def __init__(self) -> None:
        super().__init__(**TR_36_839_SETS[self.number - 1])


class A3Set1(_StandardSet):
    number = 1


class A3Set2(_StandardSet):
    number = 2


class A3Set3(_StandardSet):
    number = 3


class A3Set4(_StandardSet):
    number = 4


class A3Set5(_StandardSet):
    number = 5


@compiled
def _run_timers(
    slots: IntArray,
    was_serving: IntArray,
    was_linked: IntArray,
    serving: IntArray,
    linked: IntArray,
    loss_db: FloatArray,
    hysteresis_db: float,
) -> IntArray:
    """Count on, in place, for how long each neighbour has been the stronger. Return the longest."""
    worlds, devices, links = slots.shape
    longest = np.empty((worlds, devices), dtype=np.int32)
    for w in range(worlds):
        for d in range(devices):
            station = serving[w, d]
            own, stayed = link_to(linked, w, d, station), station == was_serving[w, d]
            own_db = np.float32(np.inf) if own == NO_LINK else loss_db[w, d, own]
            to_beat_db, most = own_db - np.float32(hysteresis_db), np.int32(0)
            for link in range(links):
                goes_on = stayed & (linked[w, d, link] == was_linked[w, d, link])
                stronger = (loss_db[w, d, link] < to_beat_db) & (linked[w, d, link] != station)
                run = np.int32(slots[w, d, link] + 1) if goes_on else np.int32(1)
                slots[w, d, link] = run = run if stronger else np.int32(0)
                most = max(most, run)
            longest[w, d] = most
    return longest


@compiled
def _choose_in_turn(
    network: Network, options: Candidates, turn_order: IntArray, stays: BoolArray, dearest: float
) -> IntArray:
    actions = np.full(turn_order.shape, UNSERVED)
    for w in range(len(actions)):
        free_mhz, free_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for d in turn_order[w]:
            if not stays[w, d]:
                continue
            for c in range(options.allowed.shape[2]):
                if options.is_last[w, d, c]:
                    actions[w, d] = c if claim(options, w, d, c, free_mhz, free_mbps) else UNSERVED
                    break
        for d in turn_order[w]:
            if actions[w, d] != UNSERVED:
                continue
            # Candidates come by station, strongest first. Within one, take the best slice.
            choice, best = UNSERVED, -np.inf
            for c in range(options.allowed.shape[2]):
                if choice != UNSERVED and options.station[w, d, c] != options.station[w, d, choice]:
                    break
                if has_room(options, w, d, c, free_mhz, free_mbps):
                    # Shifted above zero, or a wait would make a costly handoff look better.
                    net = options.gain[w, d, c] - options.handoff_cost[w, d, c]
                    slots = 1 + options.wait_slots[w, d, c]
                    pay = net / slots + dearest / slots
                    if pay > best:
                        choice, best = c, pay
            claim(options, w, d, choice, free_mhz, free_mbps)
            actions[w, d] = choice
    return actions
