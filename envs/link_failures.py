"""Each device's radio link: handover failures, link failures and re-establishment (TR 36.839).

A device is connected from the slot in which it is served until it asks for nothing or its link
fails. A failure never changes the pair against which the next handoff is charged, so failures
can only lower the reward.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fedslice.common.arrays import BoolArray, IntArray
from fedslice.common.compiled import each_index, inlined, nested
from fedslice.envs.candidates import NO_PAIR, Attachment
from fedslice.envs.causes import Cause
from fedslice.envs.conditions import Conditions, sinr_to
from fedslice.envs.requests import ASKED, FORMER, Requests
from fedslice.envs.scenario import Scenario


class Connections(NamedTuple):
    """The limits, and each device's state in arrays of shape (worlds, devices)."""

    q_out: float
    q_in: float
    t310_slots: int
    reestablish_slots: int
    connected: BoolArray
    slots_out_of_sync: IntArray
    back_at: IntArray

    @classmethod
    def none(cls, scenario: Scenario, worlds: int) -> Self:
        settings, shape = scenario.handover, (worlds, scenario.devices)
        return cls(
            q_out=10 ** (settings.q_out_db / 10),
            q_in=10 ** (settings.q_in_db / 10),
            t310_slots=max(_whole_slots(settings.t310_s, scenario), 1),
            reestablish_slots=_whole_slots(settings.reestablish_s, scenario),
            connected=np.zeros(shape, dtype=bool),
            slots_out_of_sync=np.zeros(shape, dtype=int),
            back_at=np.zeros(shape, dtype=int),
        )

    def reestablishing(self, slot: int) -> BoolArray:
        """Return the devices that cannot be served in this slot, after a failure."""
        return slot < self.back_at


@nested
def attempt_handovers(
    state: Connections, now: Conditions, last: Attachment, requests: Requests, causes: IntArray
) -> None:
    """Forbid the requests that the true channel rules out, and fill in the failures' `Cause`.

    A station is out of reach if it is under Qout and not the device's own. A connected device that
    sets out for one is cut off.
    """
    pairs = requests.pairs
    for w, d in each_index(causes.shape):
        if now.slot < state.back_at[w, d] and now.present[w, d]:
            causes[w, d] = Cause.REESTABLISHING.value
        for c in range(ASKED, FORMER + 1):
            station, connected = pairs.station[w, d, c], state.connected[w, d]
            is_own = connected and station == last.station[w, d]
            if station != NO_PAIR and not is_own and sinr_to(now, w, d, station) < state.q_out:
                pairs.allowed[w, d, c] = False
                if c == ASKED and connected and requests.registered[w, d, c]:
                    causes[w, d] = Cause.HANDOVER_FAILED.value
                    _cut_off(state, now.slot, w, d)
            if causes[w, d]:
                pairs.allowed[w, d, c] = False


@nested
def monitor_links(
    state: Connections,
    now: Conditions,
    last: Attachment,
    after: Attachment,
    requests: Requests,
    failed: BoolArray,
) -> None:
    """Run T310 through the slot, and mark the devices whose link fails at its end.

    The timer starts under Qout, and stops above Qin or with a handover.
    """
    for w, d in each_index(failed.shape):
        holds_on = state.connected[w, d] and requests.pairs.slice[w, d, ASKED] != NO_PAIR
        state.connected[w, d] = now.present[w, d] and (holds_on or after.held_mhz[w, d] > 0)
        station = after.station[w, d]
        slots = state.slots_out_of_sync[w, d] * (station == last.station[w, d])
        too_weak = sinr_to(now, w, d, station) < (state.q_in if slots else state.q_out)
        state.slots_out_of_sync[w, d] = slots + 1 if state.connected[w, d] and too_weak else 0
        if state.slots_out_of_sync[w, d] >= state.t310_slots:
            failed[w, d] = True
            _cut_off(state, now.slot, w, d)


@inlined
def _cut_off(state: Connections, slot: int, w: int, d: int) -> None:
    state.connected[w, d], state.slots_out_of_sync[w, d] = False, 0
    state.back_at[w, d] = slot + 1 + state.reestablish_slots


def _whole_slots(seconds: float, scenario: Scenario) -> int:
    return math.ceil(round(seconds / scenario.slot_s, 6))
