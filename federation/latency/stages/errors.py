"""Errors on the test rows: each slice's own, and those of all the rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.records import Errors
from fedslice.federation.latency.model.regressor import Interval
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_LARGEST_SUM = 1e11

# Maps features and a slice's name to that slice's intervals.
Predictor = Callable[[FloatArray, str], Interval]


def measure_errors(
    federation: Federation, predictor: Predictor, target: Histogram
) -> tuple[Errors, dict[str, Errors | None]]:
    """The errors over all test rows, and each slice's own if it has any such rows."""
    told = federation.run(partial(_own_errors, predictor)).open
    tested = [errors for errors in told.values() if errors]
    if not tested:
        raise UserError("none of the slices that are left has enough rows to test the model on")
    rows = [errors.rows for errors in tested]
    terms = [(errors.mae, errors.rmse**2, errors.coverage) for errors in tested]
    mae, mse, coverage = map(float, np.average(terms, axis=0, weights=rows))
    r2 = _r2(mse, _variance(federation, target, mse**0.5))
    return Errors(mae, mse**0.5, r2, sum(rows), coverage), told


def _own_errors(predictor: Predictor, data: SliceData) -> Reply[Errors | None]:
    target = data.test.target
    if len(target) == 0:
        return Reply(open=None)
    interval = predictor(data.test.features, data.name)
    error = interval.prediction - target
    mse, covered = float(np.mean(error**2)), (interval.lower <= target) & (target <= interval.upper)
    r2 = _r2(mse, float(np.var(target - target[0])))
    mae = float(np.abs(error).mean())
    return Reply(open=Errors(mae, mse**0.5, r2, len(target), float(covered.mean())))


def _r2(mse: float, variance: float) -> float | None:
    return 1 - mse / variance if variance > 0 else None


def _variance(federation: Federation, target: Histogram, rmse: float) -> float:
    """Of all the test targets, summed in a unit that suits fixed point with outliers or without."""
    if target.constant:
        return 0.0
    low, centre, high = target.quantile(np.array([0.05, 0.5, 0.95]))
    unit = float(max(high - low, rmse)) or 1.0
    sums = federation.run(partial(_share_powers, centre, unit), _LARGEST_SUM).totals["powers"]
    _, mean, square = sums / sums[0]
    return float(square - mean**2) * unit**2


def _share_powers(centre: float, unit: float, data: SliceData) -> Reply[None]:
    powers = np.vander((data.test.target - centre) / unit, 3, increasing=True).sum(axis=0)
    return Reply({"powers": np.clip(powers, -_LARGEST_SUM, _LARGEST_SUM)})
