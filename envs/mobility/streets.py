"""Movement along a grid of streets: the Manhattan model."""

import math
from collections.abc import Iterator

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, inlined
from fedslice.common.errors import UserError
from fedslice.envs.mobility.model import Movement
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

MAX_CROSSINGS = 100  # that a device passes in one slot

_HEADINGS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])  # each a left turn from the one before
_TURN_ODDS = (2, 1, 0, 1)  # straight on, left, back, right


class StreetGrid(Movement):
    """Each device keeps its speed. At a crossing half go straight on, and the rest left or right.

    Streets run at every multiple of `block_m`. Inside, positions are counted in blocks.
    """

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        super().set_up(scenario, layout)
        self._block_m = float(scenario.mobility.block_m)
        self._first = np.ceil(self.corner_m / self._block_m).astype(int)
        self._last = np.floor((self.corner_m + self.size_m) / self._block_m).astype(int)
        if (self._last <= self._first).any():
            raise UserError(
                f"mobility.block_m: the area and each hotspot must hold a whole block of "
                f"{self._block_m:g} m, between streets at its multiples"
            )
        crossings = float(self.speeds_mps.max()) * scenario.slot_s / self._block_m
        if crossings > MAX_CROSSINGS:
            raise UserError(
                f"mobility.block_m: a device would pass {crossings:g} crossings in a slot, "
                f"and the limit is {MAX_CROSSINGS}"
            )
        self._crossings = math.ceil(crossings)

    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        devices = self.scenario.devices
        stride = self.draw_strides_m(draws)[..., 0] / self._block_m
        crossing, heading, gone = self._draw_starts(draws)
        lots: FloatArray = np.zeros((draws.worlds, devices, self._crossings + 1))
        while True:
            yield _advance(crossing, heading, gone, lots, self._first, self._last, self._block_m)
            gone += stride
            lots = draws.uniform(*lots.shape[1:])

    def _draw_starts(self, draws: Draws) -> tuple[IntArray, IntArray, FloatArray]:
        """Return each device's last crossing, its heading, and how far it has gone since."""
        devices = self.scenario.devices
        heading = (4 * draws.uniform(devices)).astype(int)
        step = _HEADINGS[heading]
        first, last = self._first + (step < 0), self._last - (step > 0)
        crossing = first + (draws.uniform(devices, 2) * (last - first + 1)).astype(int)
        return crossing, heading, draws.uniform(devices)


@compiled
def _advance(
    crossing: IntArray,
    heading: IntArray,
    gone: FloatArray,
    lots: FloatArray,
    first: IntArray,
    last: IntArray,
    block_m: float,
) -> FloatArray:
    """Carry the devices that have gone a whole block over the crossing, and return all places."""
    worlds, devices = gone.shape
    position_m, odds = np.empty((worlds, devices, 2)), np.empty(len(_TURN_ODDS))
    for w in range(worlds):
        for d in range(devices):
            for passed in range(int(gone[w, d])):
                for axis in range(2):
                    crossing[w, d, axis] += _HEADINGS[heading[w, d], axis]
                _sum_odds(crossing[w, d], heading[w, d], first[d], last[d], odds)
                turn = 0
                while odds[turn] <= lots[w, d, passed] * odds[-1]:
                    turn += 1
                heading[w, d] = (heading[w, d] + turn) % 4
                gone[w, d] -= 1
            for axis in range(2):
                blocks = crossing[w, d, axis] + gone[w, d] * _HEADINGS[heading[w, d], axis]
                position_m[w, d, axis] = block_m * blocks
    return position_m


@inlined
def _sum_odds(
    crossing: IntArray, heading: int, first: IntArray, last: IntArray, out: FloatArray
) -> None:
    """Fill in the running sum of the turns' odds, which are 0 for one that leaves the grid."""
    total = 0
    for turn in range(4):
        odds = _TURN_ODDS[turn]
        for axis in range(2):
            ahead = crossing[axis] + _HEADINGS[(heading + turn) % 4, axis]
            odds *= first[axis] <= ahead <= last[axis]
        total += odds
        out[turn] = total
