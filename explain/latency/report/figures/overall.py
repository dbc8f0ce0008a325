"""Figures about the model as a whole (Ben Saad et al., figures 4 and 6 to 9)."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.findings import METHODS, ShapCells, Surface
from fedslice.explain.latency.methods.shap_values import Contributions
from fedslice.explain.latency.ranking import standings
from fedslice.explain.latency.words import amount, feature, listed, titled, with_unit
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, plain, wrapped
from fedslice.federation.latency.model.schema import Column

MAX_SHOWN_FEATURES = 12
MAX_DOTS = 700


@dataclass(frozen=True)
class Cloud:
    """One feature's dots: its value and its SHAP value in each of some rows."""

    column: Column
    values: FloatArray
    effects: FloatArray
    mean_size: float


def clouds(explainer: Explainer, supplied: Contributions | None = None) -> list[Cloud]:
    """Return each feature's cloud of SHAP values, the largest effects first.

    They come from the user's own rows, or else from the slices' counts.
    """
    findings, found = explainer.findings, []
    for index, column in enumerate(explainer.model.schema.features):
        if supplied is None:
            values, effects = _scattered(findings.shap_cells[column.name])
            size = findings.shap_mean_size[column.name]
        else:
            complete = np.isfinite(supplied.values[:, index])
            values, effects = supplied.rows[complete, index], supplied.values[complete, index]
            size = float(np.abs(effects).mean())
        shown = np.random.default_rng(0).permutation(len(values))[:MAX_DOTS]
        found.append(Cloud(column, values[shown], effects[shown], size))
    return sorted(found, key=lambda cloud: -cloud.mean_size)[:MAX_SHOWN_FEATURES]


def _scattered(cells: ShapCells) -> tuple[FloatArray, FloatArray]:
    counts = np.array(cells.counts, dtype=int)
    values, lows, highs = (np.repeat(at, counts) for at in (cells.values, cells.lows, cells.highs))
    return values, np.random.default_rng(0).uniform(lows, highs)


def in_target_unit(title: str, target: Column) -> plots.Part:
    return plots.axis(with_unit(title, target))


def feature_axis(column: Column) -> plots.Part:
    axis = plots.axis(titled(column), zeroline=False)
    if column.categories:
        names = [plain(name) for name in column.categories]
        axis |= {"tickvals": list(range(len(names))), "ticktext": names}
    return axis


def methods(explainer: Explainer) -> Figure:
    order = standings(explainer.findings)[:MAX_SHOWN_FEATURES]
    labels = [wrapped(feature(explainer.model.schema, each.feature).label) for each in order]
    traces = [
        plots.bars([100 * each.ranks[method].share for each in order], colour, name=name)
        for (method, name), colour in zip(METHODS.items(), plots.PALETTE, strict=False)
    ]
    x = plots.axis("importance (%)", hoverformat=".1f")
    height = 90 + 52 * len(order)
    return plots.figure(traces, x, plots.named_rows(labels), height, showlegend=True)


def shap_importance(found: list[Cloud], target: Column) -> Figure:
    sizes = [cloud.mean_size for cloud in found]
    text = [plain(amount(size, target, 2)) for size in sizes]
    trace = plots.bars(sizes, plots.BLUE, text=text, textposition="auto", hoverinfo="skip")
    x = in_target_unit("mean |SHAP value|", target)
    y = plots.named_rows([wrapped(cloud.column.label) for cloud in found])
    return plots.figure([trace], x, y, 70 + 52 * len(found), bargap=0.45)


def beeswarm(found: list[Cloud], target: Column) -> Figure:
    width = max(np.abs(cloud.effects).max(initial=0) for cloud in found) / 60 or 1
    traces = []
    for position, cloud in enumerate(found):
        _, cell, crowd = np.unique(cloud.effects // width, return_inverse=True, return_counts=True)
        jitter = np.random.default_rng(0).uniform(-0.4, 0.4, len(cell))
        heights = position + jitter * np.sqrt(crowd[cell] / crowd.max(initial=1))
        span = np.percentile(cloud.values, [5, 95]) if len(cell) else [0, 1]
        shade = np.interp(cloud.values, span, [0, 1])
        marker = {"size": 4, "color": shade.round(2), "coloraxis": "coloraxis"}
        if cloud.column.categories:  # which are neither low nor high
            marker = {"size": 4, "color": plots.GREY}
        traces.append(plots.dots(cloud.effects, heights.round(3), marker, hoverinfo="x"))
    bar = plots.colour_bar("feature's value", tickvals=[0, 1], ticktext=["low", "high"])
    return plots.figure(
        traces,
        in_target_unit("SHAP value", target),
        plots.named_rows([wrapped(cloud.column.label) for cloud in found]),
        70 + 52 * len(found),
        coloraxis={"colorscale": plots.SCALE, "cmin": 0, "cmax": 1, "colorbar": bar},
    )


def shap_dependence(cloud: Cloud, target: Column) -> Figure:
    marker = {"size": 6, "color": plots.BLUE, "opacity": 0.35}
    trace = plots.dots(cloud.values, cloud.effects, marker, hoverinfo="x+y")
    x = feature_axis(cloud.column)
    return plots.figure([trace], x, in_target_unit("SHAP value", target))


def curves(explainer: Explainer) -> list[Figure]:
    """Draw each feature's curve, all on one scale, so that a flat curve looks flat."""
    schema, findings = explainer.model.schema, explainer.findings
    every = np.concatenate([curve.predictions for curve in findings.curves.values()])
    margin = 0.06 * np.ptp(every) or 1
    y = in_target_unit("mean prediction", schema.target)
    y["range"] = [every.min() - margin, every.max() + margin]
    figures = []
    for standing in standings(findings)[:MAX_SHOWN_FEATURES]:
        curve = findings.curves[standing.feature]
        trace = plots.line(curve.values, curve.predictions, plots.BLUE, hoverinfo="x+y")
        column = feature(schema, standing.feature)
        mode, size = ("markers", 10) if column.categories else ("lines+markers", 4)
        trace |= {"mode": mode, "marker": {"size": size}}
        x = feature_axis(column)
        figures.append(plots.figure([trace], x, y, 220))
    return figures


def pair_labels(explainer: Explainer) -> list[str]:
    schema, pairs = explainer.model.schema, explainer.findings.surfaces
    return [listed(feature(schema, name).label for name in pair.features) for pair in pairs]


def surface(explainer: Explainer, pair: Surface) -> Figure:
    schema = explainer.model.schema
    has_text = any(feature(schema, name).categories for name in pair.features)
    contour = {"type": "contour", "line": {"width": 0.5, "color": "white"}}
    trace = {
        **({"type": "heatmap"} if has_text else contour),
        "x": pair.values[0],
        "y": pair.values[1],
        "z": np.transpose(pair.predictions),
        "colorscale": plots.SCALE,
        "colorbar": plots.colour_bar(titled(schema.target)),
        "hoverinfo": "x+y+z",
    }
    x, y = (feature_axis(feature(schema, name)) for name in pair.features)
    return plots.figure([trace], x, y)
