"""Figures 3 to 8 of Liu et al. from our own runs, a learning curve, and who goes unserved."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fedslice.explain.access.labels import METRICS, method_colour
from fedslice.explain.access.statistics import played_in_full, summarise
from fedslice.explain.web.plots import PALETTE
from fedslice.policies.experiments.comparison import Comparison

_HOLLOW = {"lw": 1.1, "ms": 6, "fillstyle": "none"}  # so that methods that tie both show
_CLOSE_UP_ROUNDS = (5, 20)  # as in the paper's figure 4
_BY_DEVICES = {
    "figure5-reward": ("net_reward", "Long-term reward, net of the cost of federated rounds"),
    "figure6-throughput": ("throughput_mbps", "Throughput: the demand that is served"),
    "figure7-handoff-cost": ("handoff_cost", "Handoff cost"),
    "figure8-efficiency": ("efficiency", "Communication efficiency"),
    "share-of-bound": ("bound_share", "Reward as a share of what no policy can beat"),
}
FIGURE_NAMES = (
    *_BY_DEVICES,
    "served-by-service",
    "learning-curve",
    "figure3-weights",
    "figure4-weights-close-up",
)


@dataclass(frozen=True)
class NamedFigure:
    name: str
    caption: str
    figure: Figure


def named_figures(comparison: Comparison) -> Iterator[NamedFigure]:
    """Figures that show one device count take the middle one."""
    plan, curves = comparison.plan, comparison.curves
    devices = sorted(plan.devices)[len(plan.devices) // 2]
    styles = _styles(plan.methods)
    for name, (metric, caption) in _BY_DEVICES.items():
        yield NamedFigure(name, caption, _by_devices(comparison.results, metric, styles))
    caption = f"Who is served, by service type, at {max(plan.devices)} devices"
    yield NamedFigure("served-by-service", caption, _served_by_service(comparison))
    if curves.empty:
        return
    curves = curves[curves["devices"] == devices]
    caption = f"Learning at {devices} devices: mean and range over the seeds"
    yield NamedFigure("learning-curve", caption, _learning_curves(curves, styles))
    first = curves[(curves["method"] == curves["method"].iloc[0]) & (curves["seed"] == plan.seed)]
    caption = (
        f"The output bias of devices of one type under {first['method'].iloc[0]}, before averaging"
    )
    yield NamedFigure("figure3-weights", caption, _weights(first))
    if len(close_up := first[first["round"].between(*_CLOSE_UP_ROUNDS)]):
        yield NamedFigure("figure4-weights-close-up", "The same, closer", _weights(close_up))


def _styles(methods: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    looks = zip(methods, itertools.cycle("osD^vPX*h<>"), itertools.cycle(("-", "--", "-.", ":")))
    return {
        method: {
            "color": method_colour(method),
            "marker": marker,
            "ls": line,
            "zorder": 3 if method == methods[0] else 2,
            **_HOLLOW,
            "label": _text(method),
        }
        for method, marker, line in looks
    }


def _text(name: str) -> str:
    """Matplotlib reads dollars as mathematics, and hides a label that starts with an underscore."""
    return name.replace("$", r"\$").lstrip("_")


def _axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.9")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    return figure


def _by_devices(results: pd.DataFrame, metric: str, styles: dict[str, dict[str, Any]]) -> Figure:
    figure, axes = _axes("Devices", METRICS[metric])
    summary, counts = summarise(results, metric).sort_values("devices"), results["devices"].unique()
    for method, style in styles.items():
        rows = summary[summary["method"] == method]
        if rows.empty:
            continue
        axes.plot(rows["devices"], rows["iqm"], **style)
        axes.vlines(rows["devices"], rows["low"], rows["high"], style["color"], lw=1, alpha=0.6)
    axes.set_xticks(counts)
    return _with_legend(figure)


def _served_by_service(comparison: Comparison) -> Figure:
    figure, axes = _axes("", "Slots in which a device is served")
    results = played_in_full(comparison.results)
    methods = list(results["method"].unique())
    loaded = results[results["devices"] == results["devices"].max()].groupby("method")
    services = comparison.plan.scenario.services
    width = 0.8 / len(services)
    for index, (service, colour) in enumerate(zip(services, PALETTE, strict=False)):
        shares = loaded[f"served_share_{service.name}"].mean()[methods]
        places = np.arange(len(methods)) - 0.4 + width * (index + 0.5)
        axes.bar(places, shares, width, color=colour, label=_text(service.name))
    axes.set_xticks(range(len(methods)), map(_text, methods), rotation=30, ha="right")
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(figure)


def _learning_curves(curves: pd.DataFrame, styles: dict[str, dict[str, Any]]) -> Figure:
    figure, axes = _axes("Slots trained", "Validation efficiency (bit/s/Hz per slot)")
    for method, rows in curves.dropna(subset="validation_efficiency").groupby("method", sort=False):
        scores, style = rows.groupby("slots")["validation_efficiency"], styles[str(method)]
        axes.plot(scores.mean(), **style)
        axes.fill_between(
            scores.min().index, scores.min(), scores.max(), color=style["color"], alpha=0.15, lw=0
        )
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
    return _with_legend(figure)
