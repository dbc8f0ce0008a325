"""Where measurements exist: counts over cells of several features at once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.federation.latency.model.histograms import Histogram

MIN_CELL_ROWS = 3


@dataclass(frozen=True)
class OccupancyGrid:
    """Rows per cell. `edges` holds each axis's cell edges, the two outer ones included."""

    edges: tuple[FloatArray, ...]
    counts: FloatArray

    @classmethod
    def empty(cls, edges: Sequence[FloatArray]) -> "OccupancyGrid":
        return cls(tuple(edges), np.zeros([len(axis) - 1 for axis in edges]))

    def tally(self, points: FloatArray) -> IntArray:
        """One slice's share of the counts."""
        cells = np.ravel_multi_index(_cells(self.edges, points), self.counts.shape)
        inside = cells[_inside(self.edges, points)]
        return np.bincount(inside, minlength=self.counts.size).reshape(self.counts.shape)

    def filled(self, counts: FloatArray) -> "OccupancyGrid":
        return replace(self, counts=_without_thin_cells(counts))

    def covers(self, points: FloatArray) -> BoolArray:
        occupied: BoolArray = self.counts[_cells(self.edges, points)] > 0
        return occupied & _inside(self.edges, points)


@dataclass(frozen=True)
class PairGrids:
    """An occupancy grid for each feature with itself and with each other: (pairs, cells, cells).

    A grid over all the features would be nearly empty, and each feature's own range misses that
    a small RAM limit was never measured under a heavy load.
    """

    edges: tuple[FloatArray, ...]
    counts: FloatArray

    @classmethod
    def empty(cls, histograms: Sequence[Histogram]) -> "PairGrids":
        cells = int(np.clip(np.sqrt(histograms[0].rows / 40), 1, 16))
        edges = tuple(
            cell_edges(histogram, cells, max_levels=2 * cells) for histogram in histograms
        )
        side = max(map(len, edges)) - 1
        return cls(edges, np.zeros((len(_pairs(len(edges))), side, side)))

    def tally(self, points: FloatArray) -> IntArray:
        cells, side = _cells(self.edges, points[_inside(self.edges, points)]), self.counts.shape[1]
        counts = [
            np.bincount(cells[first] * side + cells[second], minlength=side * side)
            for first, second in _pairs(len(self.edges))
        ]
        return np.reshape(counts, self.counts.shape)

    def filled(self, counts: FloatArray) -> "PairGrids":
        return replace(self, counts=_without_thin_cells(counts))

    def covers(self, points: FloatArray) -> BoolArray:
        cells, covered = _cells(self.edges, points), _inside(self.edges, points)
        for counts, (first, second) in zip(self.counts, _pairs(len(cells)), strict=True):
            covered &= (counts > 0)[cells[first], cells[second]]
        return covered

    def rarity(self, points: FloatArray) -> FloatArray:
        """How many times fewer rows than usual lie near each point's rarest value."""
        cells, rarity = _cells(self.edges, points), np.zeros(len(points))
        for counts, (first, second) in zip(self.counts, _pairs(len(cells)), strict=True):
            if first == second:
                rows = counts.diagonal()
                usual = rows.sum() / max(np.count_nonzero(rows), 1)
                np.maximum(rarity, (usual / np.maximum(rows, 1))[cells[first]], out=rarity)
        return rarity


def cell_edges(histogram: Histogram, cells: int, max_levels: int) -> FloatArray:
    """A cell around each level if there are few, and otherwise up to `cells` cells."""
    levels = histogram.levels
    if levels is None:
        low, high = histogram.span
        return np.array([low, *histogram.spaced(cells + 1)[1:-1], high])
    stride = 1 if len(levels) <= max_levels else -(-len(levels) // cells)
    between = (levels[:-1] + levels[1:]) / 2
    return np.array([levels[0], *between[stride - 1 :: stride], levels[-1]])


def _pairs(features: int) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(range(features), 2))


def _cells(edges: Sequence[FloatArray], points: FloatArray) -> tuple[IntArray, ...]:
    return tuple(
        np.searchsorted(axis[1:-1], values, side="right")
        for axis, values in zip(edges, points.T, strict=True)
    )


def _inside(edges: Sequence[FloatArray], points: FloatArray) -> BoolArray:
    lows, highs = np.array([(axis[0], axis[-1]) for axis in edges]).T
    return np.asarray(((lows <= points) & (points <= highs)).all(axis=1))


def _without_thin_cells(counts: FloatArray) -> FloatArray:
    return np.where(counts >= MIN_CELL_ROWS, counts, 0)
