"""Where the sites stand, and the stations on them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy  # which imports each of its parts only when that is used

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError, naming_key
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.geography import LocalMap
from fedslice.envs.sites.settings import MAX_STATIONS, RINGS
from fedslice.envs.sites.table import MARGIN_M, read_sites

_FIRST_AZIMUTH_DEG = 30.0  # TR 38.901, table 7.8-1

# From a site to two of its neighbours, at which the sectors point, in units of their spacing.
_GRID_STEPS = np.array([[math.sqrt(3) / 2, 0.5], [0, 1]])


@dataclass(frozen=True)
class Layout:
    """A site is a mast, and a station one of its cells. Stations are numbered site by site."""

    sites_m: FloatArray  # (sites, 2)
    area_m: FloatArray  # devices move between (0, 0) and this corner
    sectors: int = 1
    map: LocalMap = field(default_factory=LocalMap)  # from the coordinates of files
    #: Where copies of the whole network lie, (copies, 2). A device hears a site's nearest copy.
    copies_m: FloatArray = field(default_factory=lambda: np.zeros((1, 2)))

    @cached_property
    def station_site(self) -> IntArray:
        return np.arange(len(self.sites_m) * self.sectors) // self.sectors

    @cached_property
    def stations_m(self) -> FloatArray:
        return self.sites_m[self.station_site]

    @cached_property
    def site_tree(self) -> "scipy.spatial.KDTree":
        return scipy.spatial.KDTree(self.sites_m)

    @property
    def azimuths_deg(self) -> FloatArray:
        """Where each site's sectors point, anticlockwise from the east."""
        return _FIRST_AZIMUTH_DEG + np.arange(self.sectors) * 360 / self.sectors


def lay_out(scenario: Scenario) -> Layout:
    layout = _place_sites(scenario)
    if len(layout.stations_m) > MAX_STATIONS:
        raise UserError(
            f"sites.sectors: {len(layout.sites_m):,} sites of {layout.sectors} sectors make more "
            f"than the limit of {MAX_STATIONS:,} stations"
        )
    return layout


def _place_sites(scenario: Scenario) -> Layout:
    sites, area_m = scenario.sites, np.array(scenario.area_m, dtype=float)
    if sites.file:
        with naming_key("sites.file"):
            sites_m, local_map = read_sites(sites.file, sites)
        return Layout(sites_m, sites_m.max(axis=0) + MARGIN_M, sites.sectors, local_map)
    count = sites.count or 0
    if sites.spacing_m and sites.wrap_around:
        return _wrapped_rings(count, sites.spacing_m, sites.sectors)
    if sites.spacing_m:
        sites_m = area_m / 2 + sites.spacing_m * hexagonal_rings(count)
    elif sites.layout == "hexagonal":
        sites_m = hexagonal_grid(count, area_m)
    elif sites.layout == "random":
        sites_m = np.random.default_rng(sites.seed).random((count, 2)) * area_m
    else:
        sites_m = np.array(sites.positions_m, dtype=float)
    return Layout(sites_m, area_m, sites.sectors)


def _wrapped_rings(count: int, spacing_m: float, sectors: int) -> Layout:
    """Lay out hexagonal rings with six copies around them, so that no device is at an edge.

    The area holds a whole number of the grid's periods, and so weighs all parts of a cell alike.
    """
    rings = RINGS[count]
    area_m = (2 * rings + 1) * spacing_m * _GRID_STEPS.diagonal()
    to_two_copies = np.array([[rings + 1, rings], [-rings, 2 * rings + 1]]) @ _GRID_STEPS
    around = np.array([[0, 0], [1, 0], [0, 1], [-1, 1], [-1, 0], [0, -1], [1, -1]])
    sites_m = area_m / 2 + spacing_m * hexagonal_rings(count)
    return Layout(sites_m, area_m, sectors, copies_m=spacing_m * around @ to_two_copies)


def hexagonal_rings(count: int) -> FloatArray:
    """Return the points of a hexagonal grid of spacing 1 that lie nearest to (0, 0)."""
    reach = math.isqrt(count)
    points = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T @ _GRID_STEPS
    nearest: FloatArray = points[np.hypot(*points.T).round(6).argsort(kind="stable")[:count]]
    return nearest


def hexagonal_grid(count: int, area_m: FloatArray) -> FloatArray:
    """Return rows of sites, every second one shifted by half a step, spread over the area."""
    row_height = math.sqrt(3) / 2

    def spacing_m(columns: int) -> float:
        rows = math.ceil(count / columns)
        return float(min(area_m[0] / columns, area_m[1] / (rows * row_height)))

    columns = max(range(1, count + 1), key=spacing_m)
    row, column = np.divmod(np.arange(count), columns)
    grid = np.column_stack([column + row % 2 / 2, row * row_height]) * spacing_m(columns)
    centred: FloatArray = grid + (area_m - grid.max(axis=0)) / 2
    return centred
