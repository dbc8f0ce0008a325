"""The second model, on the controls and the load alone, which answers "what if".

Used CPU and RAM are effects of the limits and the load. Lowering a limit in the first model while
they stay as they were asks about a state that cannot occur, and gets a confident, wrong answer.
"""

from dataclasses import dataclass, replace

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.occupancy import OccupancyGrid
from fedslice.federation.latency.model.records import Errors
from fedslice.federation.latency.model.regressor import Adjustment, Interval, Regressor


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

    def adjusted(self, adjustment: Adjustment) -> "SizingModel":
        """Return the sizing model of the slice that has this adjustment."""
        return replace(self, regressor=self.regressor.adjusted(adjustment))

    def predict(self, points: FloatArray) -> FloatArray:
        return self.regressor.predict(points)

    def interval(self, points: FloatArray) -> Interval:
        """Return the network's own quantiles. Calibrating them would cost their monotonicity."""
        return self.regressor.interval(points)

    def covers(self, points: FloatArray) -> BoolArray:
        """Return whether something like each point was measured."""
        return self.grid.covers(points)
