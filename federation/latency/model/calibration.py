"""From a network's quantiles to intervals that hold, and to the probability of breaking an SLA.

A row's score is its error in units of the network's own half-interval on that side, widened where
few rows were measured. The scores of the validation rows then give the distribution of any new
row's target (conformalised quantile regression; Romano et al., NeurIPS 2019).
"""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.occupancy import PairGrids
from fedslice.federation.latency.model.regressor import Regressor

TAIL = 0.05

SCORE_EDGES = 0.05 * np.sinh(np.linspace(-12, 12, 801))
_NARROWEST = 1e-3  # of the target's standard deviation on the network's scale
_MAX_RARITY = 5


@dataclass(frozen=True)
class ScoreScale:
    """The median on the network's scale, and the unit of a score below it and above it."""

    median: FloatArray
    below: FloatArray
    above: FloatArray

    @classmethod
    def of(cls, regressor: Regressor, grids: PairGrids, features: FloatArray) -> "ScoreScale":
        quantiles = regressor.scaled_quantiles(features)
        median = quantiles[:, quantiles.shape[1] // 2]
        rarity = np.where(grids.covers(features), grids.rarity(features), np.inf)
        widening = np.sqrt(np.clip(rarity, 1, _MAX_RARITY))
        floor = _NARROWEST if quantiles.shape[1] > 1 else 0.1
        least = regressor.min_side * (quantiles[:, -1] - quantiles[:, 0])
        below, above = np.maximum([median - quantiles[:, 0], quantiles[:, -1] - median], least)
        return cls(median, (below + floor) * widening, (above + floor) * widening)

    def score(self, scaled_target: FloatArray) -> FloatArray:
        error = scaled_target - self.median
        return error / np.where(error < 0, self.below, self.above)


@dataclass(frozen=True)
class Calibration:
    """The distribution of scores over all slices, stretched to one slice's own 90% bounds."""

    shares: StoredArray  # of the scores that lie below each of the fixed edges
    own_bounds: tuple[float, float] | None = None

    @classmethod
    def of(cls, counts: FloatArray) -> "Calibration":
        """Return the distribution that has these counts between the fixed edges."""
        # A new score may lie beyond all that were seen, so one more row is spread over the tails.
        counts = counts + np.diff(np.arctan(SCORE_EDGES)) / np.pi
        return cls(np.concatenate([[0], np.cumsum(counts)]) / counts.sum())

    @property
    def pooled_bounds(self) -> tuple[float, float]:
        return around_zero(np.interp([TAIL, 1 - TAIL], self.shares, SCORE_EDGES))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.own_bounds or self.pooled_bounds

    def share_above(self, scores: FloatArray) -> FloatArray:
        """Return the share of scores above each. It is 0.05 at the upper bound."""
        stretch_below, stretch_above = np.divide(self.bounds, self.pooled_bounds)
        pooled = scores / np.where(scores < 0, stretch_below, stretch_above)
        above: FloatArray = 1 - np.interp(pooled, SCORE_EDGES, self.shares)
        return above


def around_zero(bounds: FloatArray) -> tuple[float, float]:
    """Widen bounds to include zero, since an interval always holds its own prediction."""
    return min(float(bounds[0]), -1e-3), max(float(bounds[1]), 1e-3)
