"""Errors on the test rows: each slice's own, and those of all the rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.histograms import MIN_ROWS, Histogram
from fedslice.federation.latency.model.records import Errors
from fedslice.federation.latency.model.regressor import Interval
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_LARGEST_SUM = 1e11

Predictor = Callable[[FloatArray], Interval]


def measure_errors(
    federation: Federation, predictor_for: Callable[[str], Predictor], target: Histogram
) -> tuple[Errors, dict[str, Errors | None]]:
    """Return the errors over all test rows, and each slice's own if it has enough such rows.

    The errors of smaller slices would be those of single rows, so they are only summed. They count
    only if they are enough together: otherwise the total would give them away.
    """
    low, centre, high = target.quantile(np.array([0.05, 0.5, 0.95]))
    unit = float(high - low) or abs(float(centre)) or 1.0
    result = federation.run_each(
        lambda name: partial(_own_errors, predictor_for(name), unit), _LARGEST_SUM
    )
    tested = [errors for errors in result.open.values() if errors]
    small_rows = round(float(result.totals["rows"]))
    with_small = small_rows >= (MIN_ROWS if tested else 1)
    if with_small:
        tested.append(_from_means(result.totals["sums"] / small_rows, small_rows, unit))
    if not tested:
        raise UserError("none of the slices that are left has enough rows to test the model on")

    rows = [errors.rows for errors in tested]
    terms = [(each.mae, each.rmse**2, each.coverage, each.mae_constant or 0) for each in tested]
    mae, mse, coverage, constant = map(float, np.average(terms, axis=0, weights=rows))
    variance = 0.0
    if not target.constant:
        variance = _variance(federation, centre, max(unit, mse**0.5), with_small)
    return Errors(mae, mse**0.5, _r2(mse, variance), sum(rows), coverage, constant), result.open


def _own_errors(predictor: Predictor, unit: float, data: SliceData) -> Reply[Errors | None]:
    target, interval = data.test.target, predictor(data.test.features)
    errors = np.abs(interval.prediction - target) / unit
    covered = (interval.lower <= target) & (target <= interval.upper)
    of_constant = np.abs(np.median(data.training.target) - target) / unit
    sums = np.sum([errors, errors**2, covered, of_constant], axis=1)
    if len(target) < MIN_ROWS:
        return Reply({"sums": np.fmin(sums, _LARGEST_SUM), "rows": np.array(len(target))}, None)
    own = _from_means(sums / len(target), len(target), unit, float(np.var(target - target[0])))
    return Reply({"sums": np.zeros_like(sums), "rows": np.array(0)}, own)


def _from_means(means: FloatArray, rows: int, unit: float, variance: float = 0) -> Errors:
    mae, mse, coverage, constant = map(float, means * [unit, unit**2, 1, unit])
    return Errors(mae, mse**0.5, _r2(mse, variance), rows, coverage, constant)


def _r2(mse: float, variance: float) -> float | None:
    return 1 - mse / variance if variance > 0 else None


def _variance(federation: Federation, centre: float, unit: float, with_small: bool) -> float:
    """Return the variance of the test targets, summed in a unit that suits fixed point."""
    task = partial(_share_powers, centre, unit, 0 if with_small else MIN_ROWS)
    sums = federation.run(task, _LARGEST_SUM).totals["powers"]
    _, mean, square = sums / sums[0]
    return float(square - mean**2) * unit**2


def _share_powers(centre: float, unit: float, min_rows: int, data: SliceData) -> Reply[None]:
    powers = np.vander((data.test.target - centre) / unit, 3, increasing=True).sum(axis=0)
    counts = len(data.test) >= min_rows
    return Reply({"powers": counts * np.clip(powers, -_LARGEST_SUM, _LARGEST_SUM)})
