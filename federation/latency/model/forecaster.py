"""One slice's predictions, intervals and probabilities, on arrays."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.calibration import Calibration, ScoreScale
from fedslice.federation.latency.model.occupancy import PairGrids
from fedslice.federation.latency.model.regressor import Interval, Regressor


@dataclass(frozen=True)
class Forecaster:
    """Takes features of shape (rows, features). A row with a NaN gives NaN."""

    regressor: Regressor
    grids: PairGrids
    calibration: Calibration

    def interval(self, features: FloatArray) -> Interval:
        scores, scale = ScoreScale.of(self.regressor, self.grids, features), self.regressor.scale
        low, high = self.calibration.bounds
        return Interval(
            lower=scale.decode_capped(scores.median + low * scores.below),
            prediction=scale.decode_capped(scores.median),
            upper=scale.decode(scores.median + high * scores.above),
        )

    def share_above(self, features: FloatArray, sla: float | FloatArray) -> FloatArray:
        """Return the probability of exceeding `sla`, which broadcasts against (rows,)."""
        scores = ScoreScale.of(self.regressor, self.grids, features)
        scaled_sla = self.regressor.scale.encode(np.array(sla, float))
        return self.calibration.share_above(scores.score(scaled_sla))
