"""The rounds that find where measurements exist, for `in_range` and for advice."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.occupancy import (
    OccupancyGrid,
    PairGrids,
    cells_of,
    feature_pairs,
    inside,
    rarities_of,
)
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_MAX_PAIR_CELLS = 16  # along each feature
_MARGIN = 0.1  # of a continuous feature's range, by which a new row may lie beyond it
_MIN_EXPECTED_ROWS = 8  # for an empty cell to be a gap, and not chance
_MAX_MISSED_SHARE = 0.001
_MAX_SIZING_CELLS = 200_000
_ROWS_PER_SIZING_CELL = 5
_SPARE_LOAD_CELLS = 3  # beyond the histogram at each end, for the stragglers that it leaves out


class PairLayout:
    """The cells of `PairGrids`: one for each level of a feature that has few, or else ranges."""

    def __init__(self, histograms: Sequence[Histogram], rows_per_cell: float = 40) -> None:
        cells = int(np.clip(np.sqrt(histograms[0].rows / rows_per_cell), 1, _MAX_PAIR_CELLS))
        max_levels = max(cells, 8)
        self.edges = tuple(_cell_edges(each, cells, max_levels) for each in histograms)
        self._discrete = [_has_few_levels(each, max_levels) for each in histograms]
        for axis, discrete in zip(self.edges, self._discrete, strict=True):
            if not discrete:
                axis[[0, -1]] += _MARGIN * np.ptp(axis) * np.array([-1, 1])
        self.pairs = feature_pairs(len(histograms))

    def tally(self, points: FloatArray) -> IntArray:
        """Return the points in each cell, with shape (pairs, cells, cells)."""
        side, within = max(map(len, self.edges)) - 1, inside(self.edges, points).all(axis=1)
        cells = cells_of(self.edges, points[within])
        counts = [
            np.bincount(cells[first] * side + cells[second], minlength=side * side)
            for first, second in self.pairs
        ]
        return np.reshape(counts, (-1, side, side))

    def grids(self, counts: FloatArray, min_rows: float = 1) -> PairGrids:
        """Return the grids, in which a gap is a cell that is empty, and far from any that is not.

        An empty cell that few rows would fall in by chance shows nothing, and counts as measured.
        """
        measured = counts >= min_rows
        for index, (first, second) in enumerate(self.pairs):
            for axis, feature in enumerate((first, second)):
                if not self._discrete[feature]:
                    measured[index] = _with_neighbours(measured[index], axis)
            if first != second:
                rows = counts[index].clip(0)
                expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / max(rows.sum(), 1)
                measured[index] |= expected < _MIN_EXPECTED_ROWS * min_rows
        return PairGrids(self.edges, measured, rarities_of(counts.clip(0), len(self.edges)))


def pair_grids(federation: Federation, histograms: Sequence[Histogram]) -> PairGrids:
    """Return the grids of all the rows, without the gaps that the next rows would fall into.

    A drive passes through few of the cells that another drive may. The held-out rows show that:
    if they fall into the gaps that the training rows leave in a pair, its gaps mean nothing.
    """
    layout = PairLayout(histograms)
    training, held_out = federation.run(partial(_tally_pairs, layout)).totals["counts"]
    missed = (held_out * ~layout.grids(training).measured).sum(axis=(1, 2))
    grids = layout.grids(training + held_out)
    grids.measured[missed > max(_MAX_MISSED_SHARE * held_out[0].sum(), 2)] = True
    return grids


def sizing_grid(
    federation: Federation, histograms: Sequence[Histogram], columns: Sequence[int]
) -> tuple[OccupancyGrid, tuple[FloatArray, ...]]:
    """Return the grid over these columns, the load last, and each column's candidate values.

    A control has a cell for each level where possible, and the load as many as the rows allow.
    """
    *controls, load = own = [histograms[column] for column in columns]
    side = min(32, int((_MAX_SIZING_CELLS / 32) ** (1 / len(controls))))
    edges = [_cell_edges(control, min(side, 8), max_levels=side) for control in controls]
    settings = np.prod([len(axis) - 1 for axis in edges])
    load_cells = int(np.clip(load.rows / settings / _ROWS_PER_SIZING_CELL, 4, 32))
    edges.append(_cell_edges(load, load_cells, max_levels=load_cells))
    candidates = tuple(map(_candidate_values, own, edges))

    edges[-1] = _with_spare_cells(edges[-1])
    counts = federation.run(partial(_tally_cells, edges, list(columns))).totals["counts"]
    return OccupancyGrid(tuple(edges), counts > 0), candidates


def _has_few_levels(histogram: Histogram, max_levels: int) -> bool:
    return histogram.levels is not None and len(histogram.levels) <= max_levels


def _cell_edges(histogram: Histogram, cells: int, max_levels: int) -> FloatArray:
    """Return a cell around each level if there are few, and otherwise up to `cells` cells."""
    levels = histogram.levels
    if levels is None:
        low, high = histogram.span
        return np.array([low, *histogram.spaced(cells + 1)[1:-1], high])
    stride = 1 if len(levels) <= max_levels else -(-len(levels) // cells)
    between = (levels[:-1] + levels[1:]) / 2
    return np.array([levels[0], *between[stride - 1 :: stride], levels[-1]])


def _candidate_values(histogram: Histogram, edges: FloatArray) -> FloatArray:
    levels = histogram.levels
    return np.unique(histogram.rounded((edges[:-1] + edges[1:]) / 2)) if levels is None else levels


def _with_spare_cells(edges: FloatArray) -> FloatArray:
    steps = np.ptp(edges) / (len(edges) - 1) * np.arange(1, _SPARE_LOAD_CELLS + 1)
    top = np.nextafter(edges[-1], np.inf)  # so that the highest level stays in its own cell
    return np.concatenate([edges[0] - steps[::-1], edges[:-1], [top], top + steps])


def _with_neighbours(cells: BoolArray, axis: int) -> BoolArray:
    along = np.moveaxis(cells, axis, 0)
    widened = along.copy()
    widened[1:] |= along[:-1]
    widened[:-1] |= along[1:]
    return np.moveaxis(widened, 0, axis)


def _all_features(data: SliceData) -> FloatArray:
    return np.vstack([rows.features for rows in (data.training, data.validation, data.test)])


def _tally_pairs(layout: PairLayout, data: SliceData) -> Reply[None]:
    held_out = np.vstack([data.validation.features, data.test.features])
    counts = [layout.tally(rows) for rows in (data.training.features, held_out)]
    return Reply({"counts": np.array(counts)})


def _tally_cells(edges: Sequence[FloatArray], columns: list[int], data: SliceData) -> Reply[None]:
    points = _all_features(data)[:, columns]
    counts = np.zeros([len(axis) - 1 for axis in edges])
    np.add.at(counts, cells_of(edges, points[inside(edges, points).all(axis=1)]), 1)
    return Reply({"counts": counts})
