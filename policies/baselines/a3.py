"""The handover rule that networks run today: event A3 of 3GPP TS 38.331, made aware of slices."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.admission import claim, has_room
from fedslice.envs.candidates import UNSERVED, Candidates, chosen
from fedslice.envs.network import Network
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
        self._hysteresis_db, self._margin_db, self.filter_k = hysteresis_db, margin_db, filter_k
        self._trigger_slots, self._trigger_ms = trigger_slots, trigger_ms

    def act(self, observation: Observation) -> IntArray:
        now, options = observation.conditions, observation.with_margin(self._margin_db).candidates
        stays = (observation.attachment.held_mhz > 0) & ~self._triggered(observation)
        # Shifted above zero, or a wait would make a costly handoff look better.
        dearest = observation.scenario.handoff_cost.both
        pay = options.immediate_value() + dearest / (1 + options.wait_slots)
        sinr = np.take_along_axis(now.sinr, options.station, axis=-1)
        suitable = options._replace(allowed=options.allowed & (sinr >= self._floor))
        return _choose_in_turn(observation.network, suitable, now.turn_order, stays, pay)

    def _triggered(self, seen: Observation) -> BoolArray:
        """Advance the timers, and return the devices for which one has run out."""
        station, outdone = seen.attachment.station, self._outdone(seen)
        if seen.conditions.slot == 0:
            self._station, self._slots_outdone = station, np.zeros(outdone.shape, dtype=np.int32)
        self._slots_outdone[station != self._station] = 0
        self._station, self._slots_outdone = station, (self._slots_outdone + 1) * outdone
        slots = self._trigger_slots + round(self._trigger_ms / 1000 / seen.scenario.slot_s)
        triggered: BoolArray = self._slots_outdone.max(axis=-1) > slots
        return triggered

    def _outdone(self, seen: Observation) -> BoolArray:
        """Return whether each timer's condition holds, shape (worlds, devices, timers)."""
        now, station = seen.conditions, seen.attachment.station
        if not seen.scenario.is_measured:
            to_beat = 10 ** (self._hysteresis_db / 10) * chosen(now.sinr, station)
            return np.asarray(now.sinr.max(axis=-1) > to_beat)[..., None]
        stronger: BoolArray = (
            now.loss_db + self._hysteresis_db < chosen(now.loss_db, station)[..., None]
        )
        np.put_along_axis(stronger, station[..., None], False, axis=-1)  # it is no neighbour
        return stronger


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
def _choose_in_turn(
    network: Network, options: Candidates, turn_order: IntArray, stays: BoolArray, pay: FloatArray
) -> IntArray:
    actions = np.full(turn_order.shape, UNSERVED)
    for w in range(len(actions)):
        free_mhz, free_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for d in turn_order[w]:
            held = options.is_last[w, d].argmax()
            if stays[w, d] and claim(options, w, d, held, free_mhz, free_mbps):
                actions[w, d] = held
        for d in turn_order[w]:
            if actions[w, d] != UNSERVED:
                continue
            # Candidates come by station, strongest first. Within one, take the best slice.
            choice, best = UNSERVED, -np.inf
            for c in range(options.allowed.shape[2]):
                if choice != UNSERVED and options.station[w, d, c] != options.station[w, d, choice]:
                    break
                if pay[w, d, c] > best and has_room(options, w, d, c, free_mhz, free_mbps):
                    choice, best = c, pay[w, d, c]
            claim(options, w, d, choice, free_mhz, free_mbps)
            actions[w, d] = choice
    return actions
