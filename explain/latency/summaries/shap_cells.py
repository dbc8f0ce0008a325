"""SHAP over the slices' own rows, reported as counts on a coarse grid."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.axes import Axis
from fedslice.explain.latency.findings import Rank, ShapCells
from fedslice.explain.latency.methods.shap_values import (
    BACKGROUND_ROWS,
    coalitions_per_row,
    contributions,
)
from fedslice.explain.latency.ranking import ranked
from fedslice.explain.latency.summaries.sampling import fraction_for, sample_folds
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

COALITIONS_IN_ALL = 64_000  # 2,000 rows of five features
VALUE_BINS = 32
SHAP_BINS = 160
MIN_ROWS_PER_VALUE = 3


@dataclass(frozen=True)
class ShapSummary:
    base: float
    mean_size: dict[str, float]
    cells: dict[str, ShapCells]
    ranks: dict[str, Rank]


@dataclass(frozen=True)
class CountShap:
    model: LatencyModel
    background: FloatArray
    axes: list[Axis]
    edges: FloatArray
    fraction: float

    def __call__(self, data: SliceData) -> Reply[None]:
        folds = sample_folds(data, self.fraction, "shap")
        rows = np.concatenate(folds)
        values = contributions(self.model.regressor, rows, self.background).values
        counts = np.zeros((len(self.axes), VALUE_BINS, SHAP_BINS))
        for feature, axis in enumerate(self.axes):
            heights = np.searchsorted(self.edges[1:-1], values[:, feature])
            np.add.at(counts[feature], (axis.bin_of(rows[:, feature]), heights), 1)
        by_fold = np.split(np.abs(values), np.cumsum([len(fold) for fold in folds])[:-1])
        sizes = np.array([fold.sum(axis=0) for fold in by_fold]) / self.edges[-1]
        return Reply(summed={"counts": counts, "sizes": sizes})


def summarise_shap(model: LatencyModel, federation: Federation) -> ShapSummary:
    names = model.schema.feature_names
    background = model.background(BACKGROUND_ROWS)
    axes = [Axis.of(histogram, VALUE_BINS) for histogram in model.histograms]
    low, high = model.target_histogram.span
    # Bins narrow towards zero, where the lesser features' values all lie.
    steps = np.linspace(-1, 1, SHAP_BINS + 1)
    edges = ((high - low) or 1) * steps * np.abs(steps)
    fraction = fraction_for(COALITIONS_IN_ALL // coalitions_per_row(len(names)), model)
    totals = federation.run(CountShap(model, background, axes, edges, fraction)).totals

    counts = np.rint(totals["counts"]).astype(int)
    mean_size = totals["sizes"].sum(axis=0) * edges[-1] / counts[0].sum()
    counts *= counts.sum(axis=2, keepdims=True) >= MIN_ROWS_PER_VALUE
    cells = {}
    for name, axis, grid in zip(names, axes, counts, strict=True):
        columns, heights = np.nonzero(grid)
        cells[name] = ShapCells(
            values=axis.centres[columns].tolist(),
            lows=edges[heights].tolist(),
            highs=edges[heights + 1].tolist(),
            counts=grid[columns, heights].tolist(),
        )
    return ShapSummary(
        base=float(model.predict(background).mean()),
        mean_size=dict(zip(names, mean_size.tolist(), strict=True)),
        cells=cells,
        ranks=ranked(names, totals["sizes"], lambda sizes: sizes),
    )
