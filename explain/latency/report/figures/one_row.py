"""Figures about one prediction (Ben Saad et al., figure 5)."""

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.explainer import Explainer, RowExplanation
from fedslice.explain.latency.report.figures.overall import MAX_SHOWN_FEATURES, in_target_unit
from fedslice.explain.latency.words import amount, change
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, plain
from fedslice.federation.latency.model.schema import Column

SHOWN_NEIGHBOURS = 300


def _two_lines(first: str, second: str) -> str:
    return f'{plots.wrapped(first)}<br><span style="color:#5b6b7b">{plain(second)}</span>'


def _signed(values: FloatArray) -> list[str]:
    return [plots.VERMILLION if value > 0 else plots.BLUE for value in values]


def _value_column(values: FloatArray, first_row: int, target: Column) -> plots.Part:
    """Layout for the bars' values at the right, where no width of screen can cut them off."""
    texts = [change(value, target, 2) for value in values]
    place = {"xref": "paper", "x": 1, "xanchor": "left", "showarrow": False}
    return {
        "annotations": [place | {"y": y, "text": plain(t)} for y, t in enumerate(texts, first_row)],
        "margin": plots.MARGIN | {"r": 12 + 7 * max(map(len, texts))},
    }


def waterfall(explainer: Explainer, found: RowExplanation) -> Figure:
    """Draw the steps from the baseline to one row's prediction, a feature at a time."""
    schema = explainer.model.schema
    order = np.argsort(-np.abs(found.shap))
    shown, rest = order[:MAX_SHOWN_FEATURES], order[MAX_SHOWN_FEATURES:]
    steps = found.shap[shown]
    labels = [
        _two_lines(schema.features[i].label, amount(found.row[i], schema.features[i], 4))
        for i in shown
    ]
    if len(rest):
        steps = np.append(steps, found.shap[rest].sum())
        labels.append(f"{len(rest)} others")
    levels = found.base + np.append(0, np.cumsum(steps))
    rows = np.arange(len(steps) + 2)
    traces = [
        plots.line(
            np.repeat(levels, 2), np.repeat(rows, 2)[1:-1], plots.GREY, width=1, hoverinfo="skip"
        )
        | {"zorder": -1},
        plots.bars(
            steps,
            _signed(steps),
            y=rows[1:-1],
            base=levels[:-1],
            width=0.6,
            hoverinfo="skip",
        ),
        plots.dots(levels[[0, -1]], rows[[0, -1]], {"size": 11, "color": plots.INK}, hoverinfo="x"),
    ]
    first = _two_lines("baseline", amount(found.base, schema.target))
    last = _two_lines("prediction", amount(found.prediction, schema.target))
    x = in_target_unit(schema.target.label, schema.target) | {"zeroline": False}
    y = plots.named_rows([first, *labels, last])
    return plots.figure(traces, x, y, 60 + 48 * len(rows), **_value_column(steps, 1, schema.target))


def lime_effects(explainer: Explainer, found: RowExplanation) -> Figure:
    schema, deviation = explainer.model.schema, explainer.ranges.deviation
    order = np.argsort(-np.abs(found.lime.effects))[:MAX_SHOWN_FEATURES]
    effects = found.lime.effects[order]
    labels = [
        _two_lines(schema.features[i].label, _step(schema.features[i], deviation[i])) for i in order
    ]
    trace = plots.bars(effects, _signed(effects), width=0.6, hoverinfo="skip")
    x, y = in_target_unit("local slope", schema.target), plots.named_rows(labels)
    height = max(300, 60 + 48 * len(order))
    return plots.figure([trace], x, y, height, **_value_column(effects, 0, schema.target))


def _step(column: Column, deviation: float) -> str:
    return "against its others" if column.categories else f"per {amount(deviation, column, 2)}"


def lime_fit(explainer: Explainer, found: RowExplanation) -> Figure:
    """Draw LIME's predictions against the model's. A perfect fit lies on the diagonal."""
    target = explainer.model.schema.target
    modelled, fitted = found.lime.modelled[:SHOWN_NEIGHBOURS], found.lime.fitted[:SHOWN_NEIGHBOURS]
    ends = [modelled.min(), modelled.max()]
    neighbour = {"size": 5, "color": plots.BLUE, "opacity": 0.4}
    own = {"size": 12, "color": plots.ORANGE, "symbol": "diamond", "line": {"width": 1}}
    traces = [
        plots.dots(modelled, fitted, neighbour, name="neighbours", hoverinfo="x+y"),
        plots.line(ends, ends, plots.INK, width=1, dash="dash", name="perfect fit"),
        plots.dots(modelled[:1], fitted[:1], own, name="this row", hoverinfo="x+y"),
    ]
    x, y = in_target_unit("the model", target), in_target_unit("LIME's line", target)
    return plots.figure(traces, x, y, 300, showlegend=True)
