"""The map of one slot, as a few SVG paths. Plotly takes ten times as long over 2,000 devices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.envs.candidates import STATION_HANDOFF
from fedslice.envs.conditions import stations_up
from fedslice.envs.sites.layout import Layout
from fedslice.explain.access.events import Frame
from fedslice.explain.web import plots

WIDTH = 1000  # of the picture, in its own units
MAX_NAMED_SITES = 40
_MARGIN = 0.03  # around the area
_HEIGHTS = (0.5 * WIDTH, 1.2 * WIDTH)
_MARK_SIZES = (3.0, 9.0)

Outline = Sequence[tuple[float, float]]  # the corners of a mark of radius 1


def _polygon(corners: int, turn: float = 0, inner: float = 1) -> Outline:
    angles = (np.arange(corners) + turn) * 2 * np.pi / corners
    radii = np.resize([1, inner], corners)
    return list(zip(radii * np.sin(angles), -radii * np.cos(angles), strict=True))


_ROUND = _polygon(10)
_CROSS = _polygon(8, turn=1, inner=0.2)
# Five shapes and six colours make thirty different marks.
_SHAPES = (_ROUND, _polygon(4, 0.5), _polygon(3), _polygon(4), _polygon(10, inner=0.5))
_COLOURS = (plots.BLUE, plots.ORANGE, plots.GREEN, plots.PURPLE, plots.SKY, "#8C6D00")
_UNSERVED = "#55626f"


@dataclass(frozen=True)
class Layer:
    """One SVG path. With a `name` it is in the key, where `sample` stands for it."""

    path: str
    stroke: str
    width: float = 1
    fill: str = "none"
    dash: str = "none"
    name: str = ""
    sample: str = ""


@dataclass(frozen=True)
class Site:
    x: float
    y: float
    stations: str
    is_down: bool  # one of its stations is


@dataclass(frozen=True)
class Viewport:
    """The part of the ground that is shown. In the picture, y runs from north to south."""

    centre_m: FloatArray
    units_per_m: float
    height: float

    @classmethod
    def of(cls, area_m: FloatArray, zoom: int, around_m: FloatArray | None) -> "Viewport":
        height = float(np.clip(WIDTH * area_m[1] / area_m[0], *_HEIGHTS))
        size = np.array([WIDTH, height])
        scale = zoom * float((size / area_m).min()) / (1 + 2 * _MARGIN)
        reach_m = ((0.5 + _MARGIN) * area_m - size / scale / 2).clip(0)
        shift_m = 0 if around_m is None else (around_m - area_m / 2).clip(-reach_m, reach_m)
        return cls(area_m / 2 + shift_m, scale, round(height))

    def place(self, points_m: FloatArray) -> FloatArray:
        offsets = (points_m - self.centre_m) * self.units_per_m * (1, -1)
        return np.asarray((offsets + np.array([WIDTH, self.height]) / 2).round(1))

    def shows(self, points: FloatArray) -> BoolArray:
        return np.asarray(((points >= 0) & (points <= (WIDTH, self.height))).all(axis=-1))

    def box(self, extent_m: FloatArray) -> tuple[float, ...]:
        """Return x, y, width and height of the ground from (0, 0) to this corner."""
        x, y = self.place(np.array([0, extent_m[1]]))
        return (x, y, *(extent_m * self.units_per_m).round(1))

    @property
    def scale_bar(self) -> tuple[float, str]:
        """A round distance of up to a fifth of the width: its length, and its label."""
        most_m = WIDTH / 5 / self.units_per_m
        decade = 10.0 ** math.floor(math.log10(most_m))
        length_m = max(step * decade for step in (1, 2, 5) if step * decade <= most_m)
        return round(length_m * self.units_per_m, 1), f"{length_m:,g} m"


@dataclass(frozen=True)
class Drawing:
    view: Viewport
    links: list[Layer]
    marks: list[Layer]
    sites: list[Site]
    devices: list[tuple[int, int, int]]  # the number and place of each one shown, for clicks

    @property
    def names_sites(self) -> bool:
        return len(self.sites) <= MAX_NAMED_SITES


def draw_map(layout: Layout, frame: Frame, picked: int | None, zoom: int, kind: str) -> Drawing:
    """Draw each device in its slice's colour and shape, with a line to its station.

    Events are marked, or with a `kind` only those of that kind.
    """
    marked = {each: devices & (kind in ("", each)) for each, devices in frame.marked.items()}
    view = Viewport.of(layout.area_m, zoom, None if picked is None else frame.position_m[picked])
    at, stations, outcome = (
        view.place(frame.position_m),
        view.place(layout.stations_m),
        frame.outcome,
    )
    shown = frame.present & view.shows(at)
    size = float(np.clip(120 / np.sqrt(max(shown.sum(), 1)), *_MARK_SIZES))

    def marks(
        chosen: BoolArray, name: str, outline: Outline, colour: str, grown: float = 0
    ) -> Layer:
        """Return a layer of marks. One that is `grown` is drawn around the device's own."""
        path = _marks(at[chosen & shown], outline, size + grown)
        fill = "none" if grown and outline is not _CROSS else colour
        return Layer(
            path, colour, 1.5, fill, name=name, sample=_marks(np.zeros((1, 2)), outline, 6)
        )

    links, devices = [], []
    for index in range(len(frame.scenario.slices)):
        own, colour = shown & (outcome.slice == index), _COLOURS[index % len(_COLOURS)]
        faint = plots.translucent(colour, 0.3)
        links.append(Layer(_lines(at[own], stations[outcome.station[own]]), faint))
        devices.append(marks(own, f"slice {index}", _SHAPES[index % len(_SHAPES)], colour))
    moved = shown & marked["handoff"] & (outcome.handoff_kind >= STATION_HANDOFF)
    left = _lines(at[moved], stations[frame.former_station[moved]])
    links.append(Layer(left, plots.INK, dash="4 3", name="former station", sample="M-8 0h16"))
    is_picked = np.arange(len(at)) == picked
    devices += [
        marks(~outcome.served, "unserved", _ROUND, _UNSERVED, 0.01),
        marks(marked["handoff"], "handover", _polygon(4), plots.INK, 1.3 * size),
        marks(marked["drop"], "lost service", _polygon(3, 0.5), plots.VERMILLION, 1.5 * size),
        marks(marked["failure"], "failure", _CROSS, plots.VERMILLION, 1.5 * size),
    ]
    if picked is not None:
        devices.append(marks(is_picked, f"device {picked}", _polygon(4, 0.5), plots.INK, 20))
    places = np.column_stack([np.flatnonzero(shown), at[shown].round()]).astype(int)
    return Drawing(view, links, devices, _sites(layout, frame, view), places.tolist())


def _sites(layout: Layout, frame: Frame, view: Viewport) -> list[Site]:
    up = stations_up(frame.scenario, len(layout.stations_m), frame.slot).reshape(-1, layout.sectors)
    at, sites = view.place(layout.sites_m), []
    for site in np.flatnonzero(view.shows(at)):
        first, last = site * layout.sectors, (site + 1) * layout.sectors - 1
        name = f"{first}\N{EN DASH}{last}" if last > first else str(first)
        sites.append(Site(at[site, 0], at[site, 1], name, not up[site].all()))
    return sites


def _marks(points: FloatArray, outline: Outline, radius: float) -> str:
    corners = (radius * np.array(outline)).round(1)
    steps = " ".join(f"{x:.1f} {y:.1f}" for x, y in np.diff(corners, axis=0))
    return "".join(f"M{x:.1f} {y:.1f}l{steps}z" for x, y in (points + corners[0]).tolist())


def _lines(starts: FloatArray, ends: FloatArray) -> str:
    return "".join("M{} {}L{} {}".format(*line) for line in np.hstack([starts, ends]).tolist())
