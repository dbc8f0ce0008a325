"""Looking ahead: a row's recent history as features, and the later row that is its outcome.

Arrays have an entry for each row, in any order. `slices` numbers each row's slice, and times are
in seconds.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.periods import duration_text

NO_ROW = -1

#: The statistics that follow the target's present value, each with its window in horizons.
_HISTORY = (("mean", 0.2), ("mean", 1), ("mean", 4), ("min", 1), ("max", 1))
_TOLERANCE = 0.25  # of the horizon, by which an outcome may be early or late


def history_names(horizon_s: float) -> list[str]:
    """Return what each column of `history` is called after the target's name."""
    return ["now", *(f"{name}_{duration_text(span * horizon_s)}" for name, span in _HISTORY)]


def history(
    target: FloatArray, times: FloatArray, slices: IntArray, horizon_s: float
) -> FloatArray:
    """Return the target and its recent statistics, from each row and the earlier ones alone."""
    columns = np.full((len(target), 1 + len(_HISTORY)), np.nan)
    for own in _in_order(times, slices):
        series = pd.Series(target[own], pd.to_timedelta(_microseconds(times[own]), "us"))
        columns[own, 0] = target[own]
        for column, (statistic, span) in enumerate(_HISTORY, start=1):
            window = series.rolling(pd.Timedelta(seconds=span * horizon_s), closed="both")
            columns[own, column] = getattr(window, statistic)()
    return columns


def rows_ahead(times: FloatArray, slices: IntArray, horizon_s: float) -> IntArray:
    """Return the position of the row that comes a horizon after each, or `NO_ROW`."""
    ahead = np.full(len(times), NO_ROW)
    for own in _in_order(times, slices):
        measured, wanted = times[own], times[own] + horizon_s
        after = np.searchsorted(measured, wanted).clip(max=len(own) - 1)
        before = (after - 1).clip(min=0)
        early, late = np.abs(measured[[before, after]] - wanted)
        near_enough = np.minimum(early, late) <= _TOLERANCE * horizon_s
        ahead[own] = np.where(near_enough, own[np.where(early < late, before, after)], NO_ROW)
    return ahead


def _in_order(times: FloatArray, slices: IntArray) -> Iterator[IntArray]:
    """Yield the positions of each slice's rows that have a time, from the earliest on."""
    order = np.lexsort((times, slices))
    order = order[~np.isnan(times[order])]
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(slices[order])) + 1)


def _microseconds(times: FloatArray) -> IntArray:
    return np.asarray(np.round((times - times[0]) * 1e6), np.int64)
