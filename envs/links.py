"""Each device's radio link: handover failures, link failures and re-establishment (TR 36.839).

A device is connected from the slot in which it is served until it asks for nothing or its link
fails. A failure never changes the pair against which the next handoff is charged, so failures
can only lower the reward.
"""

import math

import numpy as np

from fedslice.common.arrays import BoolArray
from fedslice.envs.candidates import NO_PAIR, Attachment, Candidates, chosen
from fedslice.envs.conditions import Conditions
from fedslice.envs.scenario import Scenario


class RadioLinks:
    """Arrays have shape (worlds, devices), and conditions are the true ones."""

    def __init__(self, scenario: Scenario, worlds: int) -> None:
        settings, shape = scenario.handover, (worlds, scenario.devices)
        self._q_out, self._q_in = 10 ** (settings.q_out_db / 10), 10 ** (settings.q_in_db / 10)
        self._t310_slots = max(_whole_slots(settings.t310_s, scenario), 1)
        self._reestablish_slots = _whole_slots(settings.reestablish_s, scenario)
        self._connected = np.zeros(shape, dtype=bool)
        self._slots_out_of_sync = np.zeros(shape, dtype=int)
        self._back_at = np.zeros(shape, dtype=int)

    def reestablishing(self, slot: int) -> BoolArray:
        """Return the devices that cannot be served in this slot, after a failure."""
        return slot < self._back_at

    def within_reach(self, now: Conditions, last: Attachment, options: Candidates) -> BoolArray:
        """Return, for each candidate, whether its station is the device's own or above Qout."""
        audible = np.take_along_axis(now.sinr, options.station, axis=-1) >= self._q_out
        own = self._connected[..., None] & (options.station == last.station[..., None])
        reached: BoolArray = audible | own | (options.station == NO_PAIR)
        return reached

    def fail_handovers(self, slot: int, out_of_reach: BoolArray) -> BoolArray:
        """Cut off, and return, the connected ones of these devices that set out for a station."""
        failed = self._connected & out_of_reach
        self._fail(slot, failed)
        return failed

    def monitor(
        self, now: Conditions, last: Attachment, after: Attachment, asked: BoolArray
    ) -> BoolArray:
        """Run T310 through the slot, and return the devices whose link fails at its end.

        The timer starts under Qout, and stops above Qin or with a handover.
        """
        self._connected = now.present & ((self._connected & asked) | (after.held_mhz > 0))
        sinr = chosen(now.sinr, after.station)
        slots = self._slots_out_of_sync * (after.station == last.station)
        out_of_sync = self._connected & (sinr < np.where(slots > 0, self._q_in, self._q_out))
        self._slots_out_of_sync = (slots + 1) * out_of_sync
        failed: BoolArray = self._slots_out_of_sync >= self._t310_slots
        self._fail(now.slot, failed)
        return failed

    def _fail(self, slot: int, devices: BoolArray) -> None:
        self._connected = self._connected & ~devices
        self._slots_out_of_sync[devices] = 0
        self._back_at[devices] = slot + 1 + self._reestablish_slots


def _whole_slots(seconds: float, scenario: Scenario) -> int:
    return math.ceil(round(seconds / scenario.slot_s, 6))
