"""A picture of a scenario's coverage: two maps of the ground, above two curves of the devices."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fedslice.common.arrays import FloatArray
from fedslice.envs.coverage import Reception
from fedslice.envs.sites.layout import Layout
from fedslice.explain.web.plots import BLUE

_SINR_RANGE_DB = (-10, 30)
_COLOURS = 20  # of the colour map tab20


def coverage_figure(layout: Layout, ground: Reception, devices: Reception) -> Figure:
    figure = Figure(figsize=(10, 8), layout="constrained")
    (cells, sinr), (loss_curve, sinr_curve) = figure.subplots(2, 2, height_ratios=(2, 1))
    extent = (0, layout.area_m[0], 0, layout.area_m[1])
    placed = {"origin": "lower", "extent": extent, "interpolation": "nearest"}
    # A step of 7 gives the sectors of a site unlike colours.
    cells.imshow(ground.station * 7 % _COLOURS, cmap="tab20", vmin=0, vmax=_COLOURS, **placed)
    image = sinr.imshow(ground.sinr_db, vmin=_SINR_RANGE_DB[0], vmax=_SINR_RANGE_DB[1], **placed)
    figure.colorbar(image, ax=sinr, label="SINR (dB)", extend="both", shrink=0.8)
    for axes, title in ((cells, "The strongest station outdoors"), (sinr, "Its SINR")):
        axes.scatter(*layout.sites_m.T, marker="^", c="white", edgecolors="black", s=30)
        axes.set(title=title, xlabel="east (m)", ylabel="north (m)")
        axes.set(xlim=extent[:2], ylim=extent[2:])
    _draw_distribution(loss_curve, devices.coupling_loss_db, "coupling loss (dB)")
    _draw_distribution(sinr_curve, devices.sinr_db, "SINR (dB)")
    return figure


def _draw_distribution(axes: Axes, values: FloatArray, label: str) -> None:
    percent = np.linspace(0.5, 99.5, 199)
    axes.plot(np.percentile(values, percent), percent, color=BLUE)
    axes.set(xlabel=label, ylabel="devices at or below", ylim=(0, 100))
    axes.yaxis.set_major_formatter(PercentFormatter())
    axes.grid(alpha=0.3)
