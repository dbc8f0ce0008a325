"""Figures 3 to 8 of Liu et al. from our own runs, a learning curve, and how devices fare."""

import itertools
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedslice.explain.access.labels import METRICS, method_colours
from fedslice.explain.access.statistics import played_in_full, summarise
from fedslice.explain.web.plots import PALETTE
from fedslice.policies.experiments.comparison import Comparison, Plan

_HOLLOW = {"lw": 1.1, "fillstyle": "none"}  # so that methods that tie both show
_CLOSE_UP_ROUNDS = (5, 20)  # as in the paper's figure 4
_BY_POINT = {
    "figure5-reward": ("net_reward", "Long-term reward, net of the cost of federated rounds"),
    "figure6-throughput": ("throughput_mbps", "Throughput: the demand that is served"),
    "figure7-handoff-cost": ("handoff_cost", "Handoff cost"),
    "figure8-efficiency": ("efficiency", "Communication efficiency"),
    "share-of-bound": ("bound_share", "Reward as a share of what no policy can beat"),
}
_DISTRIBUTIONS = {
    "cdf-throughput": ("throughput_mbps", "A device's throughput (Mbit/s)"),
    "cdf-served": ("served_share", "Share of slots in which a device is served"),
}
_QUANTILES = np.linspace(0, 1, 201)

#: Matplotlib's settings for the report, and for one column of a journal. Type 42 embeds TrueType
#: fonts, where the default is the Type 3 that IEEE's checks reject.
PAGE_STYLE: dict[Any, Any] = {"figure.figsize": (6.4, 3.8), "legend.fontsize": "small"}
COLUMN_STYLE: dict[Any, Any] = {
    "figure.figsize": (3.5, 2.4),
    "font.size": 8,
    "legend.fontsize": 7,
    "legend.columnspacing": 1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}
_COLUMN_IN, _LEGEND_LETTERS, _LEGEND_ROW_IN = 3.5, 62, 0.15

_Styles = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class NamedFigure:
    name: str
    caption: str
    figure: Figure


def named_figures(comparison: Comparison) -> Iterator[NamedFigure]:
    """Draw in the style in force. A figure of one point takes the middle one or the last."""
    plan, curves = comparison.plan, comparison.curves
    middle, last = plan.points[len(plan.points) // 2], plan.points[-1]
    styles, results = _styles(plan.methods), played_in_full(comparison.results, plan.axis)
    for name, (metric, caption) in _BY_POINT.items():
        yield NamedFigure(name, caption, _by_point(plan, results, metric, styles))
    if (results.groupby("method")["bytes_sent"].mean() > 0).sum() > 1:
        caption = f"Reward against all bytes sent, at {plan.describe(middle)}"
        here = results[results[plan.axis] == middle]
        yield NamedFigure("reward-against-bytes", caption, _against_bytes(here, styles))
    caption = f"Who is served, by service type, at {plan.describe(last)}"
    yield NamedFigure("served-by-service", caption, _served(results[results[plan.axis] == last]))
    if comparison.devices is not None and len(devices := comparison.devices):
        devices = devices[(devices[plan.axis] == last) & devices["method"].isin(results["method"])]
        for name, (metric, label) in _DISTRIBUTIONS.items():
            caption = f"{label.partition(' (')[0]}, over all devices at {plan.describe(last)}"
            yield NamedFigure(name, caption, _distribution(devices, metric, label, styles))
    if not curves.empty:
        yield from _learning_figures(plan, curves[curves[plan.axis] == middle], styles)


def _learning_figures(plan: Plan, curves: pd.DataFrame, styles: _Styles) -> Iterator[NamedFigure]:
    caption = (
        f"Learning at {plan.describe(curves[plan.axis].iloc[0])}: mean and range over the seeds"
    )
    yield NamedFigure("learning-curve", caption, _learning_curves(curves, styles))
    if "weight_0" not in curves:
        return
    method = curves.dropna(subset="weight_0")["method"].iloc[0]
    first = curves[(curves["method"] == method) & (curves["seed"] == plan.seed)]
    caption = f"The output bias of devices of one type under {method}, before averaging"
    yield NamedFigure("figure3-weights", caption, _weights(first))
    if len(close_up := first[first["round"].between(*_CLOSE_UP_ROUNDS)]):
        yield NamedFigure("figure4-weights-close-up", "The same, closer", _weights(close_up))


def _styles(methods: tuple[str, ...]) -> _Styles:
    colours = method_colours(methods)
    looks = zip(methods, itertools.cycle("osD^vPX*h<>"), itertools.cycle(("-", "--", "-.", ":")))
    return {
        method: {
            "color": colours[method],
            "marker": marker,
            "ls": line,
            "zorder": 3 if method == methods[0] else 2,
            **_HOLLOW,
            "label": _text(method),
        }
        for method, marker, line in looks
    }


def _unjoined(style: dict[str, Any]) -> dict[str, Any]:
    return {**style, "ls": ""}


def _text(name: str, width: int = 40) -> str:
    """Matplotlib reads dollars as mathematics, and hides a label that starts with an underscore."""
    return textwrap.fill(name, width).replace("$", r"\$").lstrip("_")


def _axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(layout="constrained")
    y_label = textwrap.fill(y_label, 30 if figure.get_figwidth() <= _COLUMN_IN else 48)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.9")
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    """Put the legend beside a wide figure, and above a narrow one, which grows to hold it."""
    labels = figure.axes[0].get_legend_handles_labels()[1]
    if figure.get_figwidth() > _COLUMN_IN or not labels:
        figure.legend(loc="outside right upper", frameon=False)
        return figure
    columns = max(_LEGEND_LETTERS // (max(map(len, labels)) + 6), 1)
    lines = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_IN * (lines - 1))
    figure.legend(loc="outside upper center", ncols=columns, frameon=False)
    return figure


def _by_point(plan: Plan, results: pd.DataFrame, metric: str, styles: _Styles) -> Figure:
    figure, axes = _axes(_text(plan.over.key) if plan.over else "Devices", METRICS[metric])
    points, summary = plan.points, summarise(results, metric, plan.axis)
    are_names = isinstance(points[0], str)
    place = {point: index if are_names else float(point) for index, point in enumerate(points)}
    summary = summary.assign(place=summary[plan.axis].map(place)).sort_values("place")
    for method, style in styles.items():
        rows = summary[summary["method"] == method]
        if rows.empty:
            continue
        axes.plot(rows["place"], rows["iqm"], **(_unjoined(style) if are_names else style))
        axes.vlines(rows["place"], rows["low"], rows["high"], style["color"], lw=1, alpha=0.6)
    ticks = [_text(each, 16) if isinstance(each, str) else f"{each:g}" for each in points]
    axes.set_xticks(list(place.values()), ticks)
    axes.margins(x=0.3 if are_names else 0.05)
    return _with_legend(figure)


def _against_bytes(results: pd.DataFrame, styles: _Styles) -> Figure:
    figure, axes = _axes(METRICS["bytes_sent"], METRICS["reward"])
    for method, rows in results.groupby("method", sort=False):
        style = _unjoined(styles[str(method)])
        axes.plot(rows["bytes_sent"].mean(), rows["reward"].mean(), **style)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return _with_legend(figure)


def _served(results: pd.DataFrame) -> Figure:
    figure, axes = _axes("", "Slots in which a device is served")
    by_service = results.filter(regex="^served_share_").dropna(axis=1, how="all")
    shares = by_service.groupby(results["method"], sort=False).mean()
    width = 0.8 / len(shares.columns)
    for index, (column, colour) in enumerate(zip(shares.columns, itertools.cycle(PALETTE))):
        places = np.arange(len(shares)) - 0.4 + width * (index + 0.5)
        label = _text(column.removeprefix("served_share_"))
        axes.bar(places, shares[column], width, color=colour, label=label)
    names = [_text(method, 30) for method in shares.index]
    axes.set_xticks(range(len(shares)), names, rotation=30, ha="right")
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(figure)


def _distribution(devices: pd.DataFrame, metric: str, label: str, styles: _Styles) -> Figure:
    figure, axes = _axes(label, "Devices at or below")
    for method, rows in devices.groupby("method", sort=False):
        values = np.quantile(rows[metric], _QUANTILES, method="inverted_cdf")
        axes.plot(values, _QUANTILES, markevery=(20, 40), **styles[str(method)])
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(figure)


def _learning_curves(curves: pd.DataFrame, styles: _Styles) -> Figure:
    figure, axes = _axes("Slots trained", "Validation efficiency (bit/s/Hz per slot)")
    for method, rows in curves.dropna(subset="validation_efficiency").groupby("method", sort=False):
        scores, style = rows.groupby("slots")["validation_efficiency"], styles[str(method)]
        axes.plot(scores.mean(), **style)
        axes.fill_between(
            scores.min().index, scores.min(), scores.max(), color=style["color"], alpha=0.15, lw=0
        )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _with_legend(figure)


def _weights(curve: pd.DataFrame) -> Figure:
    figure, axes = _axes("Federated round", "Weight")
    watched = curve.filter(regex=r"^weight_\d$").dropna(axis=1, how="all")
    for number, (column, colour, line) in enumerate(
        zip(watched, PALETTE, ("-", "--", ":"), strict=False)
    ):
        axes.plot(
            curve["round"], watched[column], line, color=colour, label=f"device {'ABC'[number]}"
        )
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    return _with_legend(figure)
