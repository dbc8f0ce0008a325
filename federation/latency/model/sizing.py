"""The second model, on the controls and the load alone, which answers "what if".

Used CPU and RAM are effects of the limits and the load. Lowering a limit in the first model while
they stay as they were asks about a state that cannot occur, and gets a confident, wrong answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.federation.latency.model.architecture import QUANTILES, Architecture
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.occupancy import OccupancyGrid, cell_edges
from fedslice.federation.latency.model.records import Errors
from fedslice.federation.latency.model.regressor import Interval, Regressor

SIZING_ARCHITECTURE = Architecture(hidden=(48, 48), quantiles=QUANTILES, ramps=24)

_MAX_CELLS = 200_000
_ROWS_PER_CELL = 5


@dataclass(frozen=True)
class SizingModel:
    """Its quantiles never rise with a control and never fall with the load.

    Arrays have shape (rows, inputs), in the order of `inputs`: the controls, then the load.
    `settings` holds each input's candidate values: its levels, or else the centres of its cells.
    """

    inputs: tuple[str, ...]
    regressor: Regressor
    grid: OccupancyGrid
    settings: tuple[FloatArray, ...]
    errors: Errors

    def predict(self, points: FloatArray) -> FloatArray:
        return self.regressor.predict(points)

    def embed(self, points: FloatArray) -> FloatArray:
        return self.regressor.embed(points)

    def head(self, embedded: FloatArray) -> FloatArray:
        return self.regressor.head(embedded)

    def interval(self, points: FloatArray) -> Interval:
        return own_interval(self.regressor, points)

    def covers(self, points: FloatArray) -> BoolArray:
        """Whether something like each point was measured."""
        return self.grid.covers(points)


def own_interval(regressor: Regressor, points: FloatArray) -> Interval:
    """The network's own quantiles. Calibrating them row by row would cost their monotonicity."""
    (lower, median, upper), scale = regressor.scaled_quantiles(points).T, regressor.scale
    return Interval(scale.decode_capped(lower), scale.decode_capped(median), scale.decode(upper))


def empty_grid(histograms: Sequence[Histogram]) -> OccupancyGrid:
    """A cell for each level of a control where possible, and as many for the load as rows allow."""
    *controls, load = histograms
    side = min(32, int((_MAX_CELLS / 32) ** (1 / len(controls))))
    edges = [cell_edges(control, min(side, 8), max_levels=side) for control in controls]
    settings = np.prod([len(axis) - 1 for axis in edges])
    load_cells = int(np.clip(load.rows / settings / _ROWS_PER_CELL, 4, 32))
    return OccupancyGrid.empty([*edges, cell_edges(load, load_cells, max_levels=load_cells)])


def candidate_values(histogram: Histogram, edges: FloatArray) -> FloatArray:
    levels = histogram.levels
    return (edges[:-1] + edges[1:]) / 2 if levels is None else levels
