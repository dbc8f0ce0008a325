"""Figures of an access-control run: its learning curves, its map, and one device's choice."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fedslice.envs.conditions import stations_up
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.labels import METRICS
from fedslice.explain.console.playback import Frame
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, Part, plain

if TYPE_CHECKING:
    from fedslice.explain.access.decision import Contrast  # imports torch

MAX_NAMED_STATIONS = 20
# Five shapes and six colours make thirty different marks.
_SYMBOLS = ("circle", "square", "diamond", "cross", "star")
_SLICE_COLOURS = plots.PALETTE[:6]


def learning_curves(curve: pd.DataFrame, services: list[str]) -> dict[str, Figure]:
    """By title. A method has only the curves that it records."""

    def of_services(prefix: str) -> dict[str, str]:
        return {f"{prefix}_{index}": name for index, name in enumerate(services)}

    efficiency = {"efficiency": "training", "validation_efficiency": "validation"}
    panels = [
        ("Efficiency", METRICS["efficiency"], efficiency),
        ("Devices served", "devices per slot", {"served_devices": "served"}),
        ("Loss", "temporal-difference loss", {"td_loss": "loss"}),
        ("How far devices' weights lie apart", "spread", {"weight_spread": "spread"}),
        ("Shapley value of each service type", "Shapley value", of_services("shapley")),
        ("Price of each service type", "price", of_services("price")),
    ]
    figures = {}
    for title, y_title, names in panels:
        traces = []
        for index, column in enumerate(name for name in names if name in curve):
            rows, colour, dash = curve.dropna(subset=column), *plots.line_style(index)
            trace = plots.line(rows["round"], rows[column], colour, dash=dash, hoverinfo="x+y")
            traces.append(trace | {"name": plain(names[column])})
        if traces:
            x, y = plots.axis("federated round", zeroline=False), plots.axis(y_title)
            figures[title] = plots.figure(traces, x, y, 300, showlegend=len(traces) > 1)
    return figures


def network_map(simulator: Simulator, frame: Frame, picked: int | None) -> Figure:
    """Each device in its slice's colour and shape, with a line to its station."""
    stations_m, area_m = simulator.layout.stations_m, simulator.layout.area_m
    position_m, outcome = frame.position_m.round(1), frame.outcome
    size = float(np.clip(70 / np.sqrt(len(position_m)), 3, 10))

    def devices(chosen: object, name: str, marker: Part) -> Part:
        (which,) = np.nonzero(np.asarray(chosen))
        x, y = position_m[which].T
        hover = "device %{customdata}<extra></extra>"
        return plots.dots(x, y, marker, name=name, customdata=which, hovertemplate=hover)

    links, marks = [], []
    for index in range(len(simulator.scenario.slices)):
        on_slice, colour = outcome.slice == index, _SLICE_COLOURS[index % len(_SLICE_COLOURS)]
        ends = position_m[on_slice], stations_m[outcome.station[on_slice]].round(1)
        x, y = np.stack([*ends, np.full_like(ends[0], np.nan)], axis=1).reshape(-1, 2).T
        faint = plots.translucent(colour, 0.35)
        links.append(plots.line(x, y, faint, width=1, hoverinfo="skip", showlegend=False))
        marker = {"size": size, "color": colour, "symbol": _SYMBOLS[index % len(_SYMBOLS)]}
        marks.append(devices(on_slice, f"slice {index}", marker))
    unserved = {"size": size, "color": "#66727e", "symbol": "circle-open"}
    marks.append(devices(frame.present & ~outcome.served, "unserved", unserved))
    marks += _stations(simulator, frame.slot)
    if picked is not None and frame.present[picked]:
        ring = {"size": 22, "color": plots.INK, "symbol": "circle-open", "line": {"width": 2.5}}
        marks.append(devices(np.arange(len(position_m)) == picked, f"device {picked}", ring))

    x_axis, y_axis = (
        plots.axis(title, range=[-0.03 * side, 1.03 * side], constrain="domain", zeroline=False)
        for title, side in zip(("east (m)", "north (m)"), area_m, strict=True)
    )
    legend = plots.LEGEND | {"itemsizing": "constant"}
    layout = {"showlegend": True, "legend": legend, "uirevision": "keeps the zoom"}
    y_axis |= {"scaleanchor": "x", "constraintoward": "top"}
    return plots.figure([*links, *marks], x_axis, y_axis, 600, **layout)


def _stations(simulator: Simulator, slot: int) -> list[Part]:
    stations_m = simulator.layout.stations_m
    up = stations_up(simulator.scenario, len(stations_m), slot)
    mode, size = ("markers+text", 20) if len(up) <= MAX_NAMED_STATIONS else ("markers", 9)
    return [
        plots.dots(
            stations_m[chosen, 0],
            stations_m[chosen, 1],
            {"size": size, "color": colour, "symbol": symbol},
            mode=mode,
            name=name,
            text=[str(station) for station in np.flatnonzero(chosen)],
            textfont={"color": "white"},
            hovertemplate="station %{text}<extra></extra>",
        )
        for chosen, name, colour, symbol in (
            (up, "station", plots.INK, "hexagon"),
            (~up, "station down", plots.VERMILLION, "x"),
        )
    ]


def contrast(found: "Contrast") -> Figure:
    """Each feature's part of the gap in value. Features that two pairs share have none."""
    parts = sorted(found.shapley.items(), key=lambda item: -abs(item[1]))
    names, values = zip(
        *([part for part in parts if abs(part[1]) > 1e-6] or parts[:1]), strict=True
    )
    colours = [plots.BLUE if value > 0 else plots.VERMILLION for value in values]
    x = plots.axis("part of the gap in Q")
    y = plots.named_rows([plain(name.replace("_", " ")) for name in names])
    return plots.figure([plots.bars(values, colours, hoverinfo="x")], x, y, 70 + 24 * len(names))
