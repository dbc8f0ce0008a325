"""Histograms with no public bounds: noisy counts on fixed bins, of which the small are dropped.

The first release finds each column's leading digits. The second finds, within those, the second
digit and the round values, such as a limit of 1,024, that many rows hold exactly.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.privacy.releases import Noisy, Releases

_POSITIVE = np.array(
    [float(f"{digit}e{power}") for power in range(-12, 19) for digit in range(1, 10)]
)
_EDGES = np.concatenate([-_POSITIVE[::-1], [0.0], _POSITIVE])
_LEVELS_PER_BIN, _PARTS_PER_BIN = 1000, 10
_DEVIATIONS = 4.5  # that noise alone exceeds in one count of 300,000
_TAIL_DEVIATIONS = 1.5
_LEVELS_SHARE = 0.8  # of a column's rows, for it to count as having only levels
_FIRST_SHARE, _SECOND_SHARE = 0.04, 0.06  # of the budget


def private_histograms(releases: Releases, schema: Schema) -> list[Histogram]:
    """Return the histograms of the features and, last, of the target."""
    columns = (*schema.features, schema.target)
    first = releases.total_once("first digits", _count_bins, math.sqrt(len(columns)), _FIRST_SHARE)
    kept = [_real_bins(counts / first.deviation) for counts in first.values]
    for column, bins in zip(columns, kept, strict=True):
        if len(bins) == 0:
            raise UserError(
                f"at this `epsilon` the noise drowns the column '{column.name}'; "
                "give more rows, or a larger `epsilon`"
            )
    statistic = partial(_count_within, kept)
    second = releases.total_once("digits", statistic, math.sqrt(2 * len(columns)), _SECOND_SHARE)
    within = np.split(second.values, np.cumsum([len(bins) for bins in kept])[:-1])
    return [
        _histogram(bins, totals[bins], Noisy(counts, second.deviation))
        for bins, totals, counts in zip(kept, first.values, within, strict=True)
    ]


def _real_bins(deviations: FloatArray) -> IntArray:
    """Return the bins that noise cannot explain, and the thinner tails that adjoin them."""
    is_likely = deviations > _TAIL_DEVIATIONS
    runs = np.cumsum(~is_likely)
    return np.flatnonzero(is_likely & np.isin(runs, runs[deviations > _DEVIATIONS]))


def _columns(rows: Rows) -> FloatArray:
    return np.vstack([rows.features.T, rows.target])


def _bins_of(values: FloatArray) -> IntArray:
    return np.searchsorted(_EDGES[1:-1], values, side="right")


def _count_bins(rows: Rows) -> FloatArray:
    bins = len(_EDGES) - 1
    return np.array([np.bincount(_bins_of(values), minlength=bins) for values in _columns(rows)])


def _round_values(bin: int) -> FloatArray:
    """Return a bin's values of up to four digits, parsed so that 0.3 equals a cell's 0.3."""
    values = np.linspace(_EDGES[bin], _EDGES[bin + 1], _LEVELS_PER_BIN, endpoint=False)
    return np.array([float(f"{value:.4g}") for value in values])


def _count_within(kept: Sequence[IntArray], rows: Rows) -> FloatArray:
    """Return for each kept bin its rows at each round value, and then in each of its parts."""
    counts = []
    for values, bins in zip(_columns(rows), kept, strict=True):
        bin_of = _bins_of(values)
        for bin in bins:
            own, levels = values[bin_of == bin], _round_values(bin)
            below = np.searchsorted(levels[1:], own, side="right")
            exact = np.bincount(below[own == levels[below]], minlength=_LEVELS_PER_BIN)
            parts = np.bincount(below * _PARTS_PER_BIN // _LEVELS_PER_BIN, minlength=_PARTS_PER_BIN)
            counts.append(np.concatenate([exact, parts]))
    return np.array(counts, float)


def _histogram(bins: IntArray, totals: FloatArray, within: Noisy) -> Histogram:
    exact, parts = np.split(within.values, [_LEVELS_PER_BIN], axis=1)
    values = np.array([_round_values(bin) for bin in bins])
    is_level = exact > _DEVIATIONS * within.deviation
    if exact[is_level].sum() >= _LEVELS_SHARE * totals.sum():
        return Histogram(values[is_level], values[is_level], exact[is_level])

    lows = values[:, :: _LEVELS_PER_BIN // _PARTS_PER_BIN]
    highs = np.column_stack([lows[:, 1:], _EDGES[bins + 1]])
    shares = parts.clip(0) + 1
    counts = totals[:, None] * shares / shares.sum(axis=1, keepdims=True)
    return Histogram(lows.ravel(), highs.ravel(), counts.ravel())
