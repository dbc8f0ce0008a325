"""A picture of the simulator's first world."""

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fedslice.envs.simulator import Simulator


def picture(simulator: Simulator) -> NDArray[np.uint8]:
    """Return 600 x 600 RGB pixels: the sites, and each device's link in its slice's colour."""
    now, last, layout = simulator.truth, simulator.observation.attachment, simulator.layout
    present, position_m = now.present[0], now.position_m[0]
    served = present & (last.held_mhz[0] > 0)
    idle, (x_m, y_m) = present & ~served, position_m.T
    colours = colormaps["tab10"](last.slice[0, served] % 10)
    links = np.stack([position_m[served], layout.stations_m[last.station[0, served]]], axis=1)

    figure = Figure(figsize=(6, 6), dpi=100)
    axes = figure.add_axes((0.12, 0.09, 0.84, 0.84), aspect="equal")
    axes.add_collection(LineCollection(list(links), colors=colours, linewidths=0.6, alpha=0.5))
    axes.scatter(x_m[served], y_m[served], s=12, c=colours)
    axes.scatter(x_m[idle], y_m[idle], s=16, c="0.4", marker="x", linewidths=0.8)
    east_m, north_m = layout.sites_m.T
    axes.scatter(east_m, north_m, s=60, c="white", marker="^", edgecolors="black", zorder=3)
    axes.set(
        xlim=(0, layout.area_m[0]),
        ylim=(0, layout.area_m[1]),
        xlabel="east (m)",
        ylabel="north (m)",
        title=f"Slot {now.slot}: {served.sum()} of {present.sum()} devices served",
    )
    pixels, (width, height) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 4)[..., :3].copy()
