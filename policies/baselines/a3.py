"""The handover rule that networks run today: event A3 of 3GPP TS 38.331, made aware of slices."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.admission import claim, has_room
from fedslice.envs.candidates import UNSERVED, Candidates
from fedslice.envs.network import Network
from fedslice.envs.simulator import Observation
from fedslice.policies.policy import Policy


class EventA3(Policy):
    """Stay while the pair fits and no station's SINR is better by the hysteresis for longer than
    the time to trigger. Otherwise take, in turn, the best station with room.
    """

    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "hysteresis_db": (0, 2, 4, 6, 9, 12, 16, 22),
        "trigger_slots": (0, 1, 2),
    }

    def __init__(
        self, hysteresis_db: float = 3, trigger_slots: float = 0, floor_db: float = -np.inf
    ) -> None:
        self._floor = 10 ** (floor_db / 10)
        self._margin = 10 ** (hysteresis_db / 10)
        self._trigger_slots = trigger_slots

    def act(self, observation: Observation) -> IntArray:
        now, last = observation.conditions, observation.attachment
        serving = np.take_along_axis(now.sinr, last.station[..., None], axis=-1)[..., 0]
        outdone = now.sinr.max(axis=-1) > self._margin * serving
        if now.slot == 0:
            self._station = last.station
            self._slots_outdone = np.zeros(outdone.shape, dtype=int)
        self._slots_outdone = (self._slots_outdone * (last.station == self._station) + 1) * outdone
        self._station = last.station
        stays = (last.held_mhz > 0) & (self._slots_outdone <= self._trigger_slots)
        options = observation.candidates
        # Shifted above zero, or a wait would make a costly handoff look better.
        dearest = observation.scenario.handoff_cost.both
        pay = options.immediate_value() + dearest / (1 + options.wait_slots)
        sinr = np.take_along_axis(now.sinr, options.station, axis=-1)
        suitable = options._replace(allowed=options.allowed & (sinr >= self._floor))
        return _choose_in_turn(observation.network, suitable, now.turn_order, stays, pay)


class EventA3WithFloor(EventA3):
    """Also keeps devices off stations under a least SINR, as Qqualmin of TS 38.304 does.

    Under load that saves the bandwidth which the cell edge would waste.
    """

    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "hysteresis_db": (0, 6),
        "floor_db": (-20, -3, 0, 1.5, 3, 4.5, 6, 7.5, 9, 12),
    }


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
