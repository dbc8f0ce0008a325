"""Waiting for the AMF. A device is served on a slice only once it has registered there.

A request binds its device until it is done. Meanwhile the device may stay on its former slice.
"""

from collections.abc import Sequence

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.candidates import NO_PAIR
from fedslice.envs.scenario import Scenario


def wait_slots_of(scenario: Scenario) -> list[FloatArray]:
    """Each slice's waits, or none at all where registration takes no time."""
    if scenario.registration is None:
        return []
    if scenario.registration.model:
        raise UserError(
            "registration.model: turn the model into waits first, with "
            "fedslice.federation.amf_waits.with_predicted_waits(scenario)"
        )
    amfs = scenario.registration.slices
    return [
        np.array(amfs[j % len(amfs)].wait_s) / scenario.slot_s for j in range(len(scenario.slices))
    ]


class Registrar:
    """Every slice's AMF in every world. Arrays have shape (worlds, devices).

    `wait_slots[j][n - 1]` is how long a request takes on slice j when it starts as one of n at
    once. Requests beyond the end of that list queue, first come first served.
    """

    def __init__(self, wait_slots: Sequence[FloatArray], worlds: int, devices: int) -> None:
        self._wait_slots = wait_slots
        self._registered = np.full((worlds, devices), NO_PAIR)
        self._requested = np.full((worlds, devices), NO_PAIR)
        self._ticket = np.zeros((worlds, devices))  # the order of asking
        self._ready_at = np.zeros((worlds, devices))  # infinite while queued

    def expected_wait(self, slot: int) -> FloatArray:
        """Slots until a device could be served on each slice, shape (worlds, devices, slices)."""
        waiting = self._ready_at > slot
        fresh = np.empty((len(waiting), len(self._wait_slots)))
        for j, waits in enumerate(self._wait_slots):
            ahead = np.sum(waiting & (self._requested == j), axis=1)
            fresh[:, j] = waits[np.minimum(ahead, len(waits) - 1)] * (1 + ahead // len(waits))
        queued_for = np.take_along_axis(fresh, self._requested, axis=1)
        left = np.where(np.isinf(self._ready_at), queued_for, self._ready_at - slot).clip(0)
        slices = np.arange(len(self._wait_slots))
        wait = left[..., None] + fresh[:, None] * (slices != self._requested[..., None])
        return np.where(slices == self._registered[..., None], 0.0, wait)

    def request(self, slot: int, wanted: IntArray, turn_order: IntArray) -> None:
        """Queue the devices that want a slice new to them, and start as many as may run."""
        new = (wanted != NO_PAIR) & ~self.may_use(slot, wanted) & (self._ready_at <= slot)
        self._requested[new], self._ready_at[new] = wanted[new], np.inf
        self._ticket[new] = slot + turn_order.argsort(axis=1)[new] / wanted.shape[1]
        for world, j in np.ndindex(len(wanted), len(self._wait_slots)):
            waits, ready_at = self._wait_slots[j], self._ready_at[world]
            theirs = (self._requested[world] == j) & (ready_at > slot)
            queue = np.flatnonzero(theirs & np.isinf(ready_at))
            running = int(theirs.sum()) - len(queue)
            starting = queue[self._ticket[world, queue].argsort()][: len(waits) - running]
            ready_at[starting] = slot + np.rint(waits[running + len(starting) - 1])

    def may_use(self, slot: int, slices: IntArray) -> BoolArray:
        """Whether each device is registered on these slices, shape (worlds, devices, ...)."""
        done = np.where(self._ready_at <= slot, self._requested, NO_PAIR)
        shape = (*done.shape, *[1] * (slices.ndim - 2))
        usable: BoolArray = (slices == self._registered.reshape(shape)) | (
            slices == done.reshape(shape)
        )
        return usable

    def served(self, slices: IntArray) -> None:
        """A device that is served on its new slice gives up the former one."""
        moved = (slices != NO_PAIR) & (slices != self._registered)
        self._registered[moved], self._requested[moved] = slices[moved], NO_PAIR

    def drop(self, devices: BoolArray) -> None:
        """These lost their station, and must register anew."""
        self._registered[devices] = NO_PAIR

    def cancel(self, devices: BoolArray) -> None:
        """These have left, and their requests with them."""
        self._requested[devices], self._ready_at[devices] = NO_PAIR, 0

    def outstanding(self, slot: int) -> tuple[IntArray, BoolArray]:
        """The slice on which each device's request waits, and whether it is still in the queue."""
        return np.where(self._ready_at > slot, self._requested, NO_PAIR), np.isinf(self._ready_at)
