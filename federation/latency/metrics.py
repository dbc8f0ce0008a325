"""Errors on the test rows: each slice's own, and those of all the rows from a secure sum."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.federation import Federation
from fedslice.federation.latency.histograms import Histogram
from fedslice.federation.latency.regressor import Interval
from fedslice.federation.latency.tasks import Reply, SliceData

# Maps features and a slice's name to that slice's intervals.
Predictor = Callable[[FloatArray, str], Interval]


@dataclass(frozen=True)
class Errors:
    """`r2` is None for a constant target. `coverage` is the share inside the 90% interval."""

    mae: float
    rmse: float
    r2: float | None
    rows: int
    coverage: float


def measure_errors(
    federation: Federation, predictor: Predictor, target: Histogram
) -> tuple[Errors, dict[str, Errors | None]]:
    centre, unit = target.mean, target.std or abs(target.mean) or 1.0
    outcome = federation.run(partial(_share_errors, predictor, centre, unit), limit=1e10)
    return _errors(outcome.totals["sums"], unit), outcome.open


def _share_errors(
    predictor: Predictor, centre: float, unit: float, data: SliceData
) -> Reply[Errors | None]:
    target = data.test.target
    interval = predictor(data.test.features, data.name)
    error, deviation = (interval.prediction - target) / unit, (target - centre) / unit
    covered = (interval.lower <= target) & (target <= interval.upper)
    terms = np.ones_like(target), np.abs(error), error**2, deviation, deviation**2, covered
    sums = np.sum(terms, axis=1)
    return Reply({"sums": np.clip(sums, -1e10, 1e10)}, _errors(sums, unit) if len(target) else None)


def _errors(sums: FloatArray, unit: float) -> Errors:
    rows, absolute, squared, deviation, squared_deviation, covered = map(float, sums)
    variation = squared_deviation - deviation**2 / rows
    return Errors(
        mae=unit * absolute / rows,
        rmse=unit * (squared / rows) ** 0.5,
        r2=1 - squared / variation if variation > 1e-6 * squared_deviation + 1e-7 else None,
        rows=round(rows),
        coverage=covered / rows,
    )
