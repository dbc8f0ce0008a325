"""What the slices share about a column: counts on rounded edges, never a value of their own.

The edges start as powers of ten, and a bin that many rows fall in is cut at its next decimal
digit. So no slice has to reveal a minimum, a maximum or a quantile, whatever the column's scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.latency.model.archive import StoredArray

MIN_ROWS = 5  # a bin with fewer is neither cut nor stored, and a level is held by as many

_DECADES = np.array([float(f"1e{power}") for power in range(-12, 19)])
_FIRST_EDGES = np.concatenate([-_DECADES[::-1], [0.0], _DECADES])
_MAX_CUTS = 9
_MIB, _SIZES_FROM, _MAX_SIZE_LEVELS = 2**20, 2**24, 64

# Maps each column's edges to its `tally` over all rows.
Census = Callable[[Sequence[FloatArray]], Sequence[FloatArray]]


@dataclass(frozen=True)
class Histogram:
    """The non-empty bins in ascending order. A bin with `low == high` is a level."""

    lows: StoredArray
    highs: StoredArray
    counts: StoredArray

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def mean(self) -> float:
        return float(np.average((self.lows + self.highs) / 2, weights=self.counts))

    @property
    def std(self) -> float:
        between = ((self.lows + self.highs) / 2 - self.mean) ** 2
        within = (self.highs - self.lows) ** 2 / 12
        return float(np.sqrt(np.average(between + within, weights=self.counts)))

    @property
    def span(self) -> tuple[float, float]:
        """The range of the rows, less the few stragglers that may lie far from the rest."""
        ends = np.array([MIN_ROWS, self.rows + 1 - MIN_ROWS])
        if self.rows < 4 * MIN_ROWS:
            ends = np.array([1, self.rows])
        first, last = np.searchsorted(np.cumsum(self.counts), ends)
        low, high = self.lows[first], self.highs[last]
        margin = (high - low) / 5
        near = (self.lows >= low - margin) & (self.highs <= high + margin)
        return float(self.lows[near][0]), float(self.highs[near][-1])

    @property
    def constant(self) -> bool:
        """Rounding leaves a constant column a trace of spread, which this sees through."""
        return bool(self.highs[-1] - self.lows[0] <= 1e-7 * abs(self.highs[-1]))

    @property
    def levels(self) -> FloatArray | None:
        """The column's values, if all but a few rows hold one of a set of round values."""
        is_level = self.lows == self.highs
        return self.lows[is_level] if self.counts[is_level].sum() >= 0.98 * self.rows else None

    def quantile(self, shares: FloatArray) -> FloatArray:
        """Return the quantiles of the distribution that spreads each bin's rows evenly over it."""
        ends = np.cumsum(self.counts)
        rank = np.asarray(shares) * ends[-1]
        at = np.minimum(np.searchsorted(ends, rank), len(ends) - 1)
        remaining = (ends[at] - rank) / self.counts[at]
        values: FloatArray = self.highs[at] - remaining * (self.highs - self.lows)[at]
        return values

    def share_below(self, values: FloatArray) -> FloatArray:
        """Return the share of rows that are at most each value."""
        at = np.maximum(np.searchsorted(self.lows, values, side="right") - 1, 0)
        width, into = (self.highs - self.lows)[at], values - self.lows[at]
        part = np.where(width > 0, np.clip(into / np.where(width > 0, width, 1), 0, 1), into >= 0)
        shares: FloatArray = (np.cumsum(self.counts)[at] - (1 - part) * self.counts[at]) / self.rows
        return shares

    def spaced(self, count: int) -> FloatArray:
        """Up to `count` rising points over the span, closer together where rows are dense."""
        low, high = self.span
        if low == high:
            return np.array([low])
        values = np.unique(np.clip([*self.lows, *self.highs], low, high))
        position = self.share_below(values) + (values - low) / (high - low)
        steps = np.linspace(position[0], position[-1], count)
        return np.unique(np.interp(steps, position, values))

    def rounded(self, values: FloatArray) -> FloatArray:
        """Return values as a user would write them: whole if the column's may all be whole."""
        if self.levels is not None or self.constant:
            return values
        if (np.ceil(self.lows) <= self.highs).all():
            step = max(10.0 ** np.floor(np.log10(np.ptp(self.span) / 1000 or 1)), 1)
            return np.asarray(step * np.round(values / step))
        return values.round(2 - int(np.floor(np.log10(np.ptp(self.span) or 1))))

    def without_thin_bins(self) -> "Histogram":
        """Return a histogram in which no bin, and neither end, tells of a few rows."""
        if self.counts.min() >= MIN_ROWS:
            return self
        low, high = self.span
        near = np.flatnonzero((self.lows >= low) & (self.highs <= high))
        groups = _join_thin_neighbours(self, near)
        thick = [group for group in groups if self.counts[group].sum() >= MIN_ROWS] or [[*near]]
        lows = self.lows[[group[0] for group in thick]]
        highs = self.highs[[group[-1] for group in thick]]
        # What is left is stragglers and strays between levels. They count for the bin below.
        owner = np.searchsorted([group[0] for group in thick], range(len(self.lows)), "right") - 1
        counts = np.bincount(owner.clip(0), self.counts).astype(float)

        first_width, last_width = (highs - lows)[[0, -1]]
        if self.counts[thick[0][0]] < MIN_ROWS:
            lows[0] = _round_below(lows[0], first_width)
        if self.counts[thick[-1][-1]] < MIN_ROWS:
            highs[-1] = -_round_below(-highs[-1], last_width)
        return Histogram(lows, highs, counts)


def _join_thin_neighbours(histogram: Histogram, bins: IntArray) -> list[list[int]]:
    """Group these bins so that a thin one is joined to a neighbour, unless that is a level."""
    is_level, counts = histogram.lows == histogram.highs, histogram.counts
    groups: list[list[int]] = []
    for index in bins.tolist():
        may_join = groups and not is_level[index] and not is_level[groups[-1][-1]]
        at_the_end = index >= bins[-1] - MIN_ROWS and counts[index : bins[-1] + 1].sum() < MIN_ROWS
        if may_join and (counts[groups[-1]].sum() < MIN_ROWS or at_the_end):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _round_below(edge: float, width: float) -> float:
    """Return a round number under `edge` by up to about `width`, on the same side of zero."""
    if edge == 0:
        return 0.0
    decade = 10.0 ** np.floor(np.log10(width))
    step = next(decade * digit for digit in (1, 2, 5, 10) if decade * digit >= width * 0.999)
    below = float(f"{(np.ceil(edge / step - 1e-6) - 1) * step:.12g}")
    if edge > 0 >= below:
        return float(10.0 ** (np.ceil(np.log10(edge) - 1e-9) - 1))
    return below


def tally(values: FloatArray, edges: FloatArray) -> IntArray:
    """Shape (2, bins): the rows in each bin [low, high), and those exactly on its low edge."""
    at = np.searchsorted(edges, values, side="right") - 1
    bins = len(edges) - 1
    on_edge = at[values == edges[at]]
    return np.stack([np.bincount(at, minlength=bins), np.bincount(on_edge, minlength=bins)])


def discover_histograms(
    census: Census, columns: int, binary_levels: bool = False
) -> tuple[Histogram, ...]:
    """Histograms of columns that can be seen only through counts.

    With `binary_levels`, limits in bytes such as 536870912 are found to be levels too.
    """
    edges: list[FloatArray] = [_FIRST_EDGES] * columns
    tallies = census(edges)
    for _ in range(_MAX_CUTS):
        finer = [_refine(*each) for each in zip(edges, tallies, strict=True)]
        if sum(map(len, finer)) == sum(map(len, edges)):
            break
        edges, tallies = finer, census(finer)
    found = tuple(map(_histogram, edges, tallies))
    sizes = [_whole_mebibytes(each) for each in found]
    if not (binary_levels and any(map(len, sizes))):
        return found
    edges = list(map(np.union1d, edges, sizes))
    finer_found = map(_histogram, edges, census(edges))
    return tuple(
        old if new.levels is None else new for old, new in zip(found, finer_found, strict=True)
    )


def _whole_mebibytes(histogram: Histogram) -> FloatArray:
    """Return the binary sizes that the rows may lie on, if they crowd into a few large values."""
    thick = (histogram.counts >= MIN_ROWS) & (histogram.lows >= _SIZES_FROM)
    lows, highs = histogram.lows[thick], histogram.highs[thick]
    if histogram.levels is not None or len(lows) > _MAX_SIZE_LEVELS:
        return np.empty(0)
    steps = 2 ** np.floor(np.log2(np.maximum(highs - lows, _MIB)))
    sizes = np.concatenate([(np.ceil(lows / steps) + more) * steps for more in (0, 1)])
    return np.asarray(sizes[sizes < np.tile(highs, 2)])


def _separate_levels(counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    on_level = np.where(counts[1] >= MIN_ROWS, counts[1], 0)
    return on_level, counts[0] - on_level


def _histogram(edges: FloatArray, counts: FloatArray) -> Histogram:
    lows = np.repeat(edges[:-1], 2)
    highs = np.column_stack([edges[:-1], edges[1:]]).ravel()
    rows = np.column_stack(_separate_levels(counts)).ravel()
    return Histogram(lows[rows > 0], highs[rows > 0], rows[rows > 0])


def _refine(edges: FloatArray, counts: FloatArray) -> FloatArray:
    """Cut the bins that are wide, and the crowded ones down to about five significant digits."""
    _, loose = _separate_levels(counts)
    lows, widths = edges[:-1], np.diff(edges)
    spread = np.ptp(_histogram(edges, counts).quantile(np.array([0.01, 0.99])))
    crowded = loose >= counts[0].sum() / 128
    finest = np.where(crowded, np.minimum(spread / 1000, np.abs(lows) / 1e4), spread / 100)
    cut = (loose >= MIN_ROWS) & (widths > np.maximum(finest, _DECADES[0]))

    added = []
    for low, width in zip(lows[cut], widths[cut], strict=True):
        power = int(np.ceil(np.log10(width) - 1e-3)) - 1
        first, steps = round(low / 10.0**power), round(width / 10.0**power)
        # Parsed from digits, so that an edge at 0.3 equals a cell that says 0.3.
        added += [float(f"{first + step}e{power}") for step in range(1, steps)]
    return np.union1d(edges, added)
