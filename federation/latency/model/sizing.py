"""The second model, on the controls and the load alone, which answers "what if".

Used CPU and RAM are effects of the limits and the load. Lowering a limit in the first model while
they stay as they were asks about a state that cannot occur, and gets a confident, wrong answer.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.occupancy import OccupancyGrid, cells_of
from fedslice.federation.latency.model.records import Errors
from fedslice.federation.latency.model.regressor import Adjustment, Interval, Regressor

MEMORY_WORDS = {"ram", "mem", "memory"}  # in the name of a column
FULL_MEMORY = 0.9  # of the limit


@dataclass(frozen=True)
class MemoryUse:
    """In which of the grid's cells, by this control and by load, most rows had full memory."""

    control: str
    is_full: StoredArray


@dataclass(frozen=True)
class SizingModel:
    """Its quantiles never rise with a control and never fall with the load.

    Arrays have shape (rows, inputs), in the order of `inputs`: the controls, then the load.
    `settings` holds each input's candidate values: its levels, or else the centres of its cells.
    """

    inputs: tuple[str, ...]
    regressor: Regressor
    grid: OccupancyGrid
    settings: tuple[StoredArray, ...]
    errors: Errors
    memory: MemoryUse | None = None  # if memory has a limit, and its use was measured

    def adjusted(self, adjustment: Adjustment) -> "SizingModel":
        """Return the sizing model of the slice that has this adjustment."""
        return replace(self, regressor=self.regressor.adjusted(adjustment))

    def predict(self, points: FloatArray) -> FloatArray:
        return self.regressor.predict(points)

    def interval(self, points: FloatArray) -> Interval:
        """Return the network's own quantiles. Calibrating them would cost their monotonicity."""
        return self.regressor.interval(points)

    def fills_memory(self, point: FloatArray) -> bool | None:
        """Return whether memory was mostly at its limit near one point, if that is known."""
        if self.memory is None:
            return None
        cells = cells_of(self.grid.edges, point[None])
        return bool(
            self.memory.is_full[cells[self.inputs.index(self.memory.control)], cells[-1]][0]
        )

    def covers(self, points: FloatArray) -> BoolArray:
        """Return whether something like each point was measured, or loads on both sides of it."""
        return self._spanned.covers(points)

    def bounds(self, points: FloatArray) -> BoolArray:
        """Return whether each point lies between a slower and a faster one that were measured."""
        return self._between.covers(points)

    @cached_property
    def _spanned(self) -> OccupancyGrid:
        return _filled(self.grid, [-1])

    @cached_property
    def _between(self) -> OccupancyGrid:
        return _filled(self.grid, range(len(self.inputs)))


def _filled(grid: OccupancyGrid, axes: Iterable[int]) -> OccupancyGrid:
    """Add the cells that have a slower and a faster measured one along these axes together."""
    slower = faster = np.flip(grid.measured.astype(bool), -1)  # so every axis runs slow to fast
    for axis in axes:
        slower = np.logical_or.accumulate(slower, axis)
        faster = np.flip(np.logical_or.accumulate(np.flip(faster, axis), axis), axis)
    return replace(grid, measured=np.flip(slower & faster, -1))
