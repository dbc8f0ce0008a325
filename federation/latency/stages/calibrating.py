"""The round in which the slices' validation rows calibrate the intervals."""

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
_PRIOR_ROWS = 50  # a slice with this many validation rows trusts them as much as everyone's

Bounds = tuple[float, float]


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
    adjusted, slice_bounds = Calibration.of(result.totals["adjusted"]), {}
    for name, told in result.open.items():
        rows, own = told or (0, adjusted.bounds)
        mixed = np.average([own, adjusted.bounds], axis=0, weights=[rows, _PRIOR_ROWS])
        slice_bounds[name] = around_zero(mixed)
    return Calibrations(Calibration.of(result.totals["unadjusted"]), adjusted, slice_bounds)


def scores_of(regressor: Regressor, grids: PairGrids, rows: Rows) -> FloatArray:
    scale = ScoreScale.of(regressor, grids, rows.features)
    scores = scale.score(regressor.scale.encode(rows.target))
    return np.asarray(np.clip(scores, SCORE_EDGES[0], SCORE_EDGES[-1]))


def _share_scores(
    regressor: Regressor, grids: PairGrids, adjustment: Adjustment, data: SliceData
) -> Reply[tuple[int, Bounds] | None]:
    rows, own = data.validation, None
    scores = {
        "unadjusted": scores_of(regressor, grids, rows),
        "adjusted": scores_of(regressor.adjusted(adjustment), grids, rows),
    }
    if len(rows) >= _MIN_OWN_ROWS:
        ends = np.quantile(scores["adjusted"], [TAIL, 1 - TAIL], method="weibull")
        own = len(rows), around_zero(ends)
    return Reply({key: np.histogram(each, SCORE_EDGES)[0] for key, each in scores.items()}, own)
