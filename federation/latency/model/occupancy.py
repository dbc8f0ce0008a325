"""Where measurements exist, over cells of several features at once.

A grid says only whether a cell was measured. Its counts would be the histogram of any slice that
has a limit to itself.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.federation.latency.model.archive import StoredArray

NO_GAP = -1


@dataclass(frozen=True)
class OccupancyGrid:
    """`edges` holds each axis's cell edges, the two outer ones included."""

    edges: tuple[StoredArray, ...]
    measured: StoredArray

    def covers(self, points: FloatArray) -> BoolArray:
        measured: BoolArray = self.measured[cells_of(self.edges, points)]
        return measured & inside(self.edges, points).all(axis=1)


@dataclass(frozen=True)
class PairGrids:
    """A grid for each feature with itself and with each other, in the order of `feature_pairs`.

    A grid over all the features would be nearly empty, and each feature's own range misses that
    a small RAM limit was never measured under a heavy load.
    """

    edges: tuple[StoredArray, ...]
    measured: StoredArray  # (pairs, cells, cells)
    rarities: StoredArray  # (features, cells): how many times fewer rows than usual a cell has

    def gaps(self, points: FloatArray) -> IntArray:
        """Return the pair of features at which each point was not measured, or else `NO_GAP`.

        A feature that is unmeasured by itself is blamed before any two together.
        """
        cells, within = cells_of(self.edges, points), inside(self.edges, points)
        gaps, pairs = np.full(len(points), NO_GAP), feature_pairs(len(cells))
        for index in sorted(range(len(pairs)), key=lambda at: (len(set(pairs[at])) == 1, -at)):
            first, second = pairs[index]
            measured = self.measured[index][cells[first], cells[second]]
            gaps[~(measured & within[:, first])] = index
        return gaps

    def covers(self, points: FloatArray) -> BoolArray:
        covered: BoolArray = self.gaps(points) == NO_GAP
        return covered

    def rarity(self, points: FloatArray) -> FloatArray:
        """Return how many times fewer rows than usual lie near each point's rarest value."""
        each = zip(self.rarities, cells_of(self.edges, points), strict=True)
        return np.asarray(np.max([rarities[cells] for rarities, cells in each], axis=0))


def feature_pairs(features: int) -> list[tuple[int, int]]:
    return list(itertools.combinations_with_replacement(range(features), 2))


def rarities_of(pair_counts: FloatArray, features: int) -> FloatArray:
    """Return `PairGrids.rarities`, given the rows in each cell of each pair."""
    with_itself = [first == second for first, second in feature_pairs(features)]
    rows = pair_counts[with_itself].diagonal(axis1=1, axis2=2)
    usual = rows.sum(axis=1) / np.maximum(np.count_nonzero(rows, axis=1), 1)
    return np.asarray(usual[:, None] / np.maximum(rows, 1))


def cells_of(edges: Sequence[FloatArray], points: FloatArray) -> tuple[IntArray, ...]:
    """Return each point's cell along each axis. A point outside takes the nearest."""
    return tuple(
        np.searchsorted(axis[1:-1], values, side="right")
        for axis, values in zip(edges, points.T, strict=True)
    )


def inside(edges: Sequence[FloatArray], points: FloatArray) -> BoolArray:
    """Return whether each value lies within its axis, shaped like `points`."""
    lows, highs = np.array([(axis[0], axis[-1]) for axis in edges]).T
    return np.asarray((lows <= points) & (points <= highs))
