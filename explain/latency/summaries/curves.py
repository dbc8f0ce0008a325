"""Partial dependence at the slices, summed so that it is the curve of all their rows together."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.axes import Axis
from fedslice.explain.latency.findings import Curve, Rank, Surface
from fedslice.explain.latency.methods.pdp import interaction_share, partial_dependence
from fedslice.explain.latency.ranking import ranked
from fedslice.explain.latency.summaries.sampling import (
    FOLDS,
    fraction_for,
    sample_folds,
    sample_rows,
)
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

CURVE_ROWS = 2000
CURVE_POINTS = 32
SURFACE_ROWS = 600
SURFACE_POINTS = 16
PAIRED_FEATURES = 5


@dataclass(frozen=True)
class SumCurves:
    model: LatencyModel
    axes: list[Axis]
    fraction: float

    def __call__(self, data: SliceData) -> Reply[None]:
        folds = sample_folds(data, self.fraction, "curves")
        sums = np.zeros((FOLDS, len(self.axes), CURVE_POINTS))
        for fold, rows in enumerate(folds):
            for feature, axis in enumerate(self.axes):
                curve = _summed(self.model, rows, {feature: axis.centres})
                sums[fold, feature, : len(curve)] = curve
        return Reply(summed={"sums": sums, "rows": np.array(sum(map(len, folds)))})


@dataclass(frozen=True)
class SumSurfaces:
    model: LatencyModel
    grids: list[dict[int, FloatArray]]
    fraction: float

    def __call__(self, data: SliceData) -> Reply[None]:
        rows = sample_rows(data, self.fraction, "surfaces")
        sums = {str(pair): _summed(self.model, rows, grid) for pair, grid in enumerate(self.grids)}
        return Reply(summed={**sums, "rows": np.array(len(rows))})


def _summed(model: LatencyModel, rows: FloatArray, grids: dict[int, FloatArray]) -> FloatArray:
    if len(rows) == 0:
        return np.zeros([len(grid) for grid in grids.values()])
    return partial_dependence(model.regressor, rows, grids) * len(rows) / _unit(model)


def _unit(model: LatencyModel) -> float:
    """Predictions travel in this unit, so that one fixed point suits seconds and microseconds."""
    return max(map(abs, model.target_histogram.span)) or 1


def summarise_curves(
    model: LatencyModel, federation: Federation
) -> tuple[dict[str, Curve], dict[str, Rank]]:
    """Return each feature's curve, and the ranking by the curves' standard deviations."""
    names = model.schema.feature_names
    axes = [Axis.of(histogram, CURVE_POINTS) for histogram in model.histograms]
    task = SumCurves(model, axes, fraction_for(CURVE_ROWS, model))
    totals = federation.run(task).totals
    folds = totals["sums"] * _unit(model) / totals["rows"]
    curves = {
        name: Curve(
            values=axis.centres.tolist(),
            shares=axis.shares.tolist(),
            predictions=means[: len(axis.centres)].tolist(),
        )
        for name, axis, means in zip(names, axes, folds.sum(axis=0), strict=True)
    }
    shares = np.array([np.pad(axis.shares, (0, CURVE_POINTS - len(axis.shares))) for axis in axes])

    def deviations(means: FloatArray) -> FloatArray:
        centred = means - (shares * means).sum(axis=1, keepdims=True)
        return np.asarray(np.sqrt((shares * centred**2).sum(axis=1)))

    return curves, ranked(names, folds, deviations)


def summarise_surfaces(
    model: LatencyModel, federation: Federation, by_importance: Sequence[str]
) -> list[Surface]:
    """Return a surface for each pair among the most important features that vary."""
    names = model.schema.feature_names
    axes = [Axis.of(histogram, SURFACE_POINTS) for histogram in model.histograms]
    varying = [index for index in map(names.index, by_importance) if len(axes[index].cuts)]
    pairs = list(itertools.combinations(varying[:PAIRED_FEATURES], 2))
    grids = [{feature: axes[feature].centres for feature in pair} for pair in pairs]
    task = SumSurfaces(model, grids, fraction_for(SURFACE_ROWS, model))
    totals = federation.run(task).totals
    found = []
    for index, (first, second) in enumerate(pairs):
        means = totals[str(index)] * _unit(model) / totals["rows"]
        weights = np.outer(axes[first].shares, axes[second].shares)
        found.append(
            Surface(
                features=(names[first], names[second]),
                values=(axes[first].centres.tolist(), axes[second].centres.tolist()),
                predictions=means.tolist(),
                interaction=interaction_share(means, weights),
            )
        )
    return found
