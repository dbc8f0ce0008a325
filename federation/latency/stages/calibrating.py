"""The round in which the slices' validation rows calibrate the intervals."""

from functools import partial

import numpy as np

from fedslice.federation.latency.model.calibration import (
    SCORE_EDGES,
    TAIL,
    Calibration,
    ScoreScale,
    around_zero,
)
from fedslice.federation.latency.model.occupancy import PairGrids
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_MIN_OWN_ROWS = 20
_PRIOR_ROWS = 50  # a slice with this many validation rows trusts them as much as everyone's


def calibrate(federation: Federation, regressor: Regressor, grids: PairGrids) -> Calibration:
    outcome = federation.run(partial(_share_scores, regressor, grids))
    counts = outcome.totals["counts"]
    # A new score may lie beyond all that were seen, so one more row is spread over the two tails.
    counts = counts + np.diff(np.arctan(SCORE_EDGES)) / np.pi
    pooled = Calibration(np.concatenate([[0], np.cumsum(counts)]) / counts.sum(), {})

    slice_bounds = {}
    for name, told in outcome.open.items():
        rows, own = told or (0, pooled.bounds())
        mixed = np.average([own, pooled.bounds()], axis=0, weights=[rows, _PRIOR_ROWS])
        slice_bounds[name] = around_zero(mixed)
    return Calibration(pooled.shares, slice_bounds)


def _share_scores(
    regressor: Regressor, grids: PairGrids, data: SliceData
) -> Reply[tuple[int, tuple[float, float]] | None]:
    rows = data.validation
    scores = ScoreScale.of(regressor, grids, rows.features).score(
        regressor.scale.encode(rows.target)
    )
    scores = np.clip(scores, SCORE_EDGES[0], SCORE_EDGES[-1])
    own = None
    if len(rows) >= _MIN_OWN_ROWS:
        own = len(rows), around_zero(np.quantile(scores, [TAIL, 1 - TAIL], method="weibull"))
    return Reply({"counts": np.histogram(scores, SCORE_EDGES)[0]}, own)
