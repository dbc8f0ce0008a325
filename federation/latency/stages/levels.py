"""Each slice's level: the factor by which its targets differ from the shared network's.

A level must not take up what the features explain, or the shared network would not learn it. So
levels start at 1, unless a slice is plainly off, and are drawn back there unless the rows insist.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.encoding import InputEncoding
from fedslice.federation.latency.model.histograms import MIN_ROWS, Histogram
from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_MIN_DOUBT, _MAX_DOUBT = 0.03, 1.5  # decades that a straight line's misfit may account for
_UNIT_DECADES = 2.5  # near the factor of 1,000 between neighbouring units
_RIDGE_PER_ROW = 0.01
_SMALLEST_OFFSET = 0.03  # in the natural logarithm
_STANDARD_ERRORS = 3


@dataclass(frozen=True, order=True)
class _Intercept:
    decades: float
    doubt: float


def starting_levels(federation: Federation, histograms: Sequence[Histogram]) -> dict[str, float]:
    """Return the levels of the slices that lie further off than their features can explain.

    The slices fit one ridge regression to log10 of the target. Each centres its own rows first,
    so that no level affects the slopes, and is sent only those slopes.
    """
    if len(federation.names) == 1:
        return {}
    encoding = InputEncoding.fit(histograms, ramps=0)
    totals = federation.run(partial(_share_moments, encoding), limit=1e12).totals
    moments, ridge = totals["moments"], 1 + _RIDGE_PER_ROW * totals["rows"]
    slopes = np.linalg.solve(moments[:-1, :-1] + ridge * np.eye(len(histograms)), moments[:-1, -1])
    told = federation.run(partial(_intercept, encoding, slopes)).open
    intercepts = {name: each for name, each in told.items() if each}
    if not intercepts:
        return {}
    typical = sorted(intercepts.values())[(len(intercepts) - 1) // 2]
    return {
        name: _rounded(10 ** (own.decades - typical.decades))
        for name, own in intercepts.items()
        if abs(own.decades - typical.decades) > min(own.doubt + typical.doubt, _MAX_DOUBT)
    }


def unit_warnings(levels: Mapping[str, float]) -> list[str]:
    """Return a sentence for each slice whose level looks like that of another unit."""
    return [
        f"The target of slice '{name}' is about {float(f'{max(level, 1 / level):.1g}'):,.0f} times "
        f"{'larger' if level > 1 else 'smaller'} than a typical slice's, as if in another unit. "
        "It is kept, on a level of its own."
        for name, level in levels.items()
        if abs(math.log10(level)) > _UNIT_DECADES
    ]


def next_level(
    regressor: Regressor, start: float, level: float, progress: float, data: SliceData
) -> float:
    """Return a slice's level for the coming rounds, with `progress` from 0 to 1.

    It is drawn towards `start`, most of all early, while the network has much left to explain.
    """
    offset, noise = _offset(regressor, level, data, f"level {progress}", rows=300)
    wanted = (math.log(level / start) + offset) * min(0.5 + 2 * progress, 1)
    return _rounded(start * math.exp(math.copysign(max(abs(wanted) - noise, 0), wanted)))


def final_level(regressor: Regressor, level: float, data: SliceData) -> float:
    """Return the level that fits a slice best, or 1 if that is within the noise."""
    offset, noise = _offset(regressor, level, data, "final level", rows=5000)
    best = level * math.exp(offset)
    return _rounded(best) if abs(math.log(best)) > noise else 1.0


def _offset(
    regressor: Regressor, level: float, data: SliceData, key: str, rows: int
) -> tuple[float, float]:
    """Return the median log ratio of targets to predictions, and how much of it may be chance."""
    has_level = regressor.scale.shift is not None and regressor.anchor is None  # or it cancels
    if not has_level or len(data.training) < MIN_ROWS:
        return 0.0, 0.0
    count = min(rows, len(data.training))
    sample = data.training.take(data.random(key).choice(len(data.training), count, replace=False))
    own = regressor.adjusted(Adjustment(level))
    quantiles = own.scaled_quantiles(sample.features)
    residuals = own.scale.encode(sample.target) - quantiles[:, quantiles.shape[1] // 2]
    low, median, high = np.quantile(residuals * own.scale.spread, [0.25, 0.5, 0.75])
    standard_error = 0.93 * (high - low) / math.sqrt(count)  # of a normal sample's median
    return float(np.clip(median, -10, 10)), max(_STANDARD_ERRORS * standard_error, _SMALLEST_OFFSET)


def _rounded(level: float) -> float:
    return float(f"{level:.3g}")


def _design(encoding: InputEncoding, data: SliceData) -> FloatArray:
    """Return the z-scores and, last, log10 of the target, for the rows where that is not zero."""
    rows = data.training.take(np.flatnonzero(data.training.target))
    return np.column_stack([encoding(rows.features), np.log10(np.abs(rows.target))])


def _share_moments(encoding: InputEncoding, data: SliceData) -> Reply[None]:
    design = _design(encoding, data)
    centred = design - design.sum(axis=0) / max(len(design), 1)
    return Reply({"moments": centred.T @ centred, "rows": np.array(len(design))})


def _intercept(
    encoding: InputEncoding, slopes: FloatArray, data: SliceData
) -> Reply[_Intercept | None]:
    design = _design(encoding, data)
    if len(design) < MIN_ROWS:
        return Reply(open=None)
    scores, target = design[:, :-1], design[:, -1]
    decades = float(np.median(target - scores @ slopes))
    # The further a slice's features lie from the others', the more a straight line may misfit.
    doubt = _MIN_DOUBT + float(np.abs(scores.mean(axis=0)).max())
    return Reply(open=_Intercept(round(decades, 2), round(doubt, 2)))
