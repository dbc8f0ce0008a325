"""Which features are no longer distributed as they were in training."""

from collections.abc import Collection

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.histograms import Histogram

NOTABLE_DISTANCE = 0.2

_KOLMOGOROV_99 = 1.63  # over the root of the rows, the distance that chance exceeds once in 100


def drifted(model: LatencyModel, features: FloatArray, names: Collection[str]) -> dict[str, float]:
    """Return the Kolmogorov-Smirnov distance of each feature that has drifted, the largest first.

    The model knows only the distributions of all slices together. So the rows of some of them
    may also lie as far off as those slices did in training.
    """
    usual = 0.0
    if not set(model.served_slices) <= set(names):
        own = (model.slices[name].trust.distance for name in names if name in model.slices)
        usual = max(filter(None, own), default=0)
    limit = usual + NOTABLE_DISTANCE + _KOLMOGOROV_99 / np.sqrt(len(features))
    measured = model.schema.measured_features
    found = {
        column.name: distance(histogram, values)
        for column, histogram, values in zip(measured, model.histograms, features.T, strict=False)
    }
    ranked = sorted(found, key=found.__getitem__, reverse=True)
    return {name: round(found[name], 3) for name in ranked if found[name] > limit}


def distance(histogram: Histogram, values: FloatArray) -> float:
    """Return the largest gap between the two distributions, at the ends of the histogram's bins."""
    values, shares = np.sort(values), np.append(0, histogram.counts.cumsum()) / histogram.rows
    tops = np.where(histogram.lows == histogram.highs, np.inf, -np.inf)
    below = np.searchsorted(values, histogram.lows) / len(values)
    within = np.searchsorted(values, np.nextafter(histogram.highs, tops), "right") / len(values)
    return float(np.abs([below - shares[:-1], within - shares[1:]]).max())
