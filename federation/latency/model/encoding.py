"""From the files' units to what a network sees, and back. All of it comes from the histograms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.histograms import Histogram

_Z_LIMIT = 5.0
_MAX_RAMPS_IN_ALL = 384  # every one adds to each message of each round
_SHARES = (np.arange(1000) + 0.5) / 1000


@dataclass(frozen=True)
class InputEncoding:
    """Input i is clip((x[feature[i]] - origin[i]) * slope[i], floor[i], ceiling[i]).

    Each feature gives a clipped z-score and ramps between knots, with which a small network can
    place a cliff (piecewise-linear encoding; Gorishniy et al., NeurIPS 2022).
    """

    feature: StoredArray
    origin: StoredArray
    slope: StoredArray
    floor: StoredArray
    ceiling: StoredArray

    @classmethod
    def fit(
        cls, histograms: Sequence[Histogram], ramps: int, directions: Sequence[int] | None = None
    ) -> "InputEncoding":
        """Fit the encoding to histograms. A direction of -1 makes a feature's inputs fall."""
        inputs, ramps = [], min(ramps, _MAX_RAMPS_IN_ALL // len(histograms))
        for feature, histogram in enumerate(histograms):
            direction = directions[feature] if directions else 1
            low, high = histogram.span
            typical = np.clip(histogram.quantile(_SHARES), low, high)
            spread = max(typical.std(), (high - low) / 100) or histogram.std
            slope = 0 if histogram.constant else direction / spread
            inputs.append((feature, typical.mean(), slope, -_Z_LIMIT, _Z_LIMIT))
            knots = _knots(histogram, ramps) if ramps and slope else np.empty(0)
            for start, width in zip(knots, np.diff(knots), strict=False):
                inputs.append((feature, start + width / 2, direction / width, -0.5, 0.5))
        features, *others = map(np.array, zip(*inputs, strict=True))
        return cls(features, *(values.astype(float) for values in others))

    def __call__(self, features: FloatArray) -> FloatArray:
        # Double precision until the origin is gone: a UTM northing has more digits than a float32.
        inputs = np.asarray(features, float)[:, self.feature]
        inputs -= self.origin
        inputs *= self.slope
        np.maximum(inputs, self.floor, out=inputs)
        np.minimum(inputs, self.ceiling, out=inputs)
        return np.asarray(inputs, np.float32)


def _knots(histogram: Histogram, ramps: int) -> FloatArray:
    levels = histogram.levels
    if levels is not None and len(levels) <= ramps + 1:
        return levels
    return histogram.spaced(ramps + 1)


@dataclass(frozen=True)
class TargetScale:
    """A standardised log(y + shift), or a standardised y if the target can be negative."""

    shift: float | None
    centre: float
    spread: float
    ceiling: float  # the top of the measured targets, rounded

    @classmethod
    def fit(cls, histogram: Histogram) -> "TargetScale":
        typical = histogram.quantile(_SHARES)
        shift: float | None = None
        if histogram.lows[0] > 0:
            shift = 0.0
        elif histogram.lows[0] == 0 and typical[-1] > 0:
            shift = float(np.quantile(typical[typical > 0], 0.1))
        else:  # without a log, a few outliers would squash all the other targets together
            typical = np.clip(typical, *np.quantile(typical, [0.02, 0.98]))
        scaled = cls(shift, 0.0, 1.0, np.inf).encode(typical)
        spread = 1e-6 if histogram.constant else max(float(scaled.std()), 1e-6)
        return cls(shift, float(scaled.mean()), spread, float(histogram.highs[-1]))

    def times(self, factor: float) -> "TargetScale":
        """Return the scale on which targets `factor` times as large have the same values."""
        ceiling = max(self.ceiling, self.ceiling * factor)
        if self.shift is None:
            return TargetScale(None, self.centre * factor, self.spread * factor, ceiling)
        centre = self.centre + math.log(factor)
        return TargetScale(self.shift * factor, centre, self.spread, ceiling)

    def encode(self, target: FloatArray) -> FloatArray:
        if self.shift is not None:
            target = np.log(np.maximum(target + self.shift, 1e-300))
        return (target - self.centre) / self.spread

    def decode(self, scaled: FloatArray) -> FloatArray:
        target = scaled.astype(np.float64) * self.spread + self.centre
        if self.shift is None:
            return target
        return np.maximum(np.exp(np.minimum(target, 100)) - self.shift, 0)

    def decode_capped(self, scaled: FloatArray) -> FloatArray:
        """Decode medians, up to the ceiling.

        On a mix of values that was never measured, an exponential explodes.
        """
        return np.minimum(self.decode(scaled), self.ceiling)

    def emphasis(self, scaled: FloatArray) -> FloatArray:
        """Return each row's weight in the gradient: the root of its prediction over a typical one.

        A log target alone minimises relative error, and a weight of the whole prediction absolute
        error. The root serves both the slow slices and the fast ones.
        """
        if self.shift is None:
            return np.ones_like(scaled)
        root: FloatArray = np.exp(np.minimum(scaled * (self.spread / 2), 5))
        return root
