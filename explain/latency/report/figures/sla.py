"""Figures with an SLA in them: the slices' risks, and what limits and load do to latency."""

import math
from collections.abc import Mapping

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.advice import Advice
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.options import Sizer
from fedslice.explain.latency.words import feature, number, titled, with_unit
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, plain

_CURRENT = {"size": 13, "color": plots.ORANGE, "symbol": "diamond", "line": {"width": 1.5}}


def _sla_line(x: object, y: object) -> plots.Part:
    return plots.line(x, y, plots.VERMILLION, width=1.5, dash="dash", name="SLA", hoverinfo="skip")


def risk_curves(explainer: Explainer, sla: float, picked: str = "") -> Figure:
    """Every slice's curve, with the riskiest, the safest and the user's own picked out."""
    names = list(explainer.risks(sla))
    curves = {name: part.risk for name, part in explainer.model.slices.items() if part.risk}
    colours = {names[-1]: plots.BLUE, names[0]: plots.ORANGE}
    colours |= {picked: plots.GREEN} if picked in curves.keys() - colours.keys() else {}
    dashes = {plots.BLUE: "dot", plots.GREEN: "dashdot"}
    traces = [
        plots.line(
            curves[name].slas,
            100 * np.array(curves[name].shares),
            colours.get(name, plots.GREY),
            width=3 if name in colours else 1,
            dash=dashes.get(colours.get(name, "")),
            name=plain(name),
            showlegend=name in colours,
            hovertemplate="%{y:.1f}%",
        )
        for name in sorted(names, key=lambda name: name in colours)
    ]
    slas = np.concatenate([curve.slas for curve in curves.values()])
    logarithmic = min(sla, slas.min()) > 0 and slas.max() > 30 * slas.min()
    scale = {"type": "log", "dtick": "D2", "minorloglabels": "complete"} if logarithmic else {}
    x = plots.axis(f"SLA on {titled(explainer.model.schema.target)}", **scale)
    y = plots.axis("traffic over the SLA (%)", range=[-2, 102])
    return plots.figure([*traces, _sla_line([sla, sla], [0, 100])], x, y, showlegend=True)


def load_curve(
    explainer: Explainer, sizer: Sizer, setting: Mapping[str, float], sla: float
) -> Figure:
    """Latency against load under the setting's limits, only where measurements bound it."""
    schema, sizing = explainer.model.schema, sizer.shared
    *controls, load = sizing.inputs
    loads = np.union1d(sizing.settings[-1], [setting[load]])
    options = sizer.options(
        [*(np.array([setting[name]]) for name in controls), loads], between=True
    )
    median, upper = curves = np.full((2, len(loads)), np.nan)
    curves[:, np.isin(loads, options.settings[:, -1])] = options.prediction, options.upper
    here = loads == setting[load]
    traces = [
        plots.line(loads, upper, plots.SKY, dash="dot", name="upper bound"),
        plots.line(loads, median, plots.BLUE, name="median"),
        _sla_line(loads[[0, -1]], [sla, sla]),
        plots.dots(loads[here], upper[here], _CURRENT, name="this setting"),
    ]
    x = plots.axis(titled(feature(schema, load)), zeroline=False)
    y = plots.axis(titled(schema.target), rangemode="tozero")
    return plots.figure(traces, x, y, 360, showlegend=True)


def limits_figure(
    explainer: Explainer, sizer: Sizer, setting: Mapping[str, float], sla: float, advice: Advice
) -> Figure:
    """Draw the upper bound over the first two controls, blank where nothing was measured."""
    schema, sizing = explainer.model.schema, sizer.shared
    free = sizing.inputs[:-1][:2]
    options = sizer.measured({n: v for n, v in setting.items() if n not in free})
    titles = [titled(feature(schema, name)) for name in free]
    upper_title = with_unit("upper bound", schema.target)
    if len(free) == 1:
        curve = plots.line(options.settings[:, 0], options.upper, plots.BLUE, name="upper bound")
        traces = [
            curve | {"mode": "lines+markers"},
            _sla_line(sizing.settings[0][[0, -1]], [sla] * 2),
        ]
        x, y = plots.axis(titles[0]), plots.axis(upper_title, rangemode="tozero")
        return plots.figure(traces, x, y, 360, showlegend=True)

    # Limits often double from one level to the next, so cells are placed by rank.
    levels = sizing.settings[:2]
    across, up = (levels[axis].searchsorted(options.settings[:, axis]) for axis in (0, 1))
    grid = np.full((len(levels[1]), len(levels[0])), np.nan)
    grid[up, across] = options.upper
    heatmap = {
        "type": "heatmap",
        "z": grid.tolist(),
        "text": [[f"{number(x, 6)}, {number(y, 6)}" for x in levels[0]] for y in levels[1]],
        "xgap": 1,
        "ygap": 1,
        "colorscale": plots.SCALE,
        "colorbar": plots.colour_bar(upper_title),
        "hovertemplate": "%{text}: %{z:.3r}<extra></extra>",
        "hoverongaps": False,
    }

    def mark(values: Mapping[str, float], marker: plots.Part, name: str) -> plots.Part:
        at = [np.interp([values[n]], v, range(len(v))) for n, v in zip(free, levels, strict=True)]
        return plots.dots(at[0], at[1], marker, name=name, hoverinfo="name")

    white, meets = {"size": 6, "color": "white", "line": {"width": 1}}, options.upper <= sla
    traces = [
        heatmap,
        plots.dots(across[meets], up[meets], white, name="meets the SLA", hoverinfo="skip"),
        mark(setting, _CURRENT, "this setting"),
    ]
    if advice.recommendation:
        traces.append(
            mark(advice.recommendation, white | {"size": 15, "symbol": "star"}, "advised")
        )
    x, y = map(_ranked_axis, titles, levels)
    return plots.figure(traces, x, y, 360, showlegend=True)


def _ranked_axis(title: str, levels: FloatArray) -> plots.Part:
    ticks = np.arange(len(levels))[:: math.ceil(len(levels) / 8)]
    return plots.axis(
        title,
        tickvals=ticks,
        ticktext=[number(level, 4) for level in levels[ticks]],
        range=[-0.5, len(levels) - 0.5],
        showgrid=False,
        zeroline=False,
    )
