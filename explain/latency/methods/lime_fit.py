"""LIME: the straight line that the model follows around one row."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.axes import Axis
from fedslice.federation.latency.model import LatencyModel

NEIGHBOURS = 1000
# Lime's own neighbours spread over the whole of the data, where no line fits a latency curve.
RADIUS_IN_DEVIATIONS = 0.25
_SWITCH_ABOVE = 0.67  # so that a quarter of the neighbours take another category


@dataclass(frozen=True)
class FeatureRanges:
    """Each feature's standard deviation and measured range, shape (features,)."""

    deviation: FloatArray
    low: FloatArray
    high: FloatArray
    categories: dict[int, int] = field(default_factory=dict)  # how many each text feature has

    @classmethod
    def of(cls, model: LatencyModel) -> "FeatureRanges":
        ranges = [(Axis.of(each, 100).deviation, *each.span) for each in model.histograms]
        deviation, low, high = np.array(ranges).T
        counts = enumerate(len(column.categories) for column in model.schema.features)
        return cls(deviation, low, high, {index: count for index, count in counts if count})


@dataclass(frozen=True)
class LocalFit:
    #: (features,): the change in the prediction per standard deviation or, for a text feature,
    #: how far the row's value puts it above the other values.
    effects: FloatArray
    r2: float  # how closely the line follows the model over the neighbours
    modelled: FloatArray  # (neighbours,): the model's predictions; the first is the row's own
    fitted: FloatArray  # (neighbours,): the line's


def local_fit(
    predict: Callable[[FloatArray], FloatArray],
    row: FloatArray,
    ranges: FeatureRanges,
    seed: int = 0,
) -> LocalFit:
    """Fit lime's weighted ridge to neighbours that stay within the measured ranges.

    Each call draws afresh from `seed`, so the answer does not depend on earlier calls.
    """
    from lime.lime_base import LimeBase  # brings scikit-learn, which takes a second
    from sklearn import config_context

    random = np.random.default_rng(seed)
    noise = random.standard_normal((NEIGHBOURS, len(row)))
    noise[0] = 0
    radius = RADIUS_IN_DEVIATIONS * ranges.deviation
    low, high = np.minimum(ranges.low, row), np.maximum(ranges.high, row)
    neighbours = np.clip(row + radius * noise, low, high)
    steps = (neighbours - row) / np.where(radius > 0, radius, 1)
    step_sizes = np.full(len(row), RADIUS_IN_DEVIATIONS)
    for feature, count in ranges.categories.items():
        other = (row[feature] + random.integers(1, max(count, 2), NEIGHBOURS)) % count
        neighbours[:, feature] = np.where(noise[:, feature] > _SWITCH_ABOVE, other, row[feature])
        steps[:, feature], step_sizes[feature] = -1.0 * (neighbours[:, feature] != row[feature]), 1
    modelled = predict(neighbours)

    lime = LimeBase(lambda distances: np.exp(-(distances**2) / (2 * len(row))), random_state=seed)
    with config_context(skip_parameter_validation=True):  # of lime's own, fixed parameters
        intercept, weights, r2, _ = lime.explain_instance_with_data(
            steps, modelled[:, None], np.linalg.norm(steps, axis=1), 0, len(row), "none"
        )
    slopes = np.array([weight for _, weight in sorted(weights)])
    return LocalFit(slopes / step_sizes, float(r2), modelled, intercept + steps @ slopes)
