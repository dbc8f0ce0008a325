"""The round in which the slices' validation rows calibrate the intervals.

A small slice's own 5% and 95% points are noisy. They are drawn towards those of all the slices,
stretched by how large that slice's scores are on the whole.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.calibration import (
    SCORE_EDGES,
    TAIL,
    Calibration,
    ScoreScale,
    around_zero,
)
from fedslice.federation.latency.model.occupancy import PairGrids
from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_MIN_OWN_ROWS = 20
_PRIOR_ROWS = 200  # a slice with this many validation rows trusts them as much as everyone's
_SIZE_ROWS, _LARGEST_SIZE = 2000, 5

Bounds = tuple[float, float]


@dataclass(frozen=True)
class _OwnScores:
    rows: int  # that validate
    bounds: Bounds
    size: float  # the mean absolute score, which far fewer rows pin down than they do a 5% point


@dataclass(frozen=True)
class Calibrations:
    unadjusted: Calibration  # for a row whose slice is not known
    adjusted: Calibration
    slice_bounds: dict[str, Bounds]


def calibrate(
    federation: Federation,
    regressor: Regressor,
    grids: PairGrids,
    adjustments: Mapping[str, Adjustment],
) -> Calibrations:
    result = federation.run_each(
        lambda name: partial(_share_scores, regressor, grids, adjustments[name])
    )
    adjusted = Calibration.of(result.totals["adjusted"])
    slice_bounds = dict.fromkeys(result.open, adjusted.bounds)
    told = {name: own for name, own in result.open.items() if own}
    rows = sum(own.rows for own in told.values())
    usual = sum(own.size * own.rows for own in told.values()) / max(rows, 1)
    for name, own in told.items():
        stretched = np.multiply(adjusted.bounds, own.size / usual)
        mixed = np.average([own.bounds, stretched], axis=0, weights=[own.rows, _PRIOR_ROWS])
        slice_bounds[name] = around_zero(mixed)
    return Calibrations(Calibration.of(result.totals["unadjusted"]), adjusted, slice_bounds)


def scores_of(regressor: Regressor, grids: PairGrids, rows: Rows) -> FloatArray:
    scale = ScoreScale.of(regressor, grids, rows.features)
    scores = scale.score(regressor.scale.encode(rows.target))
    return np.asarray(np.clip(scores, SCORE_EDGES[0], SCORE_EDGES[-1]))


def _share_scores(
    regressor: Regressor, grids: PairGrids, adjustment: Adjustment, data: SliceData
) -> Reply[_OwnScores | None]:
    rows, own = data.validation, None
    scores = {
        "unadjusted": scores_of(regressor, grids, rows),
        "adjusted": scores_of(regressor.adjusted(adjustment), grids, rows),
    }
    if len(rows) >= _MIN_OWN_ROWS:
        ends = np.quantile(scores["adjusted"], [TAIL, 1 - TAIL], method="weibull")
        sample = data.random("size").permutation(len(data.training))[:_SIZE_ROWS]
        more = scores_of(regressor.adjusted(adjustment), grids, data.training.take(sample))
        sizes = np.abs(np.append(scores["adjusted"], more)).clip(0, _LARGEST_SIZE)
        own = _OwnScores(len(rows), around_zero(ends), max(round(float(sizes.mean()), 3), 1e-3))
    return Reply({key: np.histogram(each, SCORE_EDGES)[0] for key, each in scores.items()}, own)
