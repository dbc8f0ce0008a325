"""Where the stations stand."""

import math
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import naming_key
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.geography import LocalMap
from fedslice.envs.sites.table import MARGIN_M, read_sites


@dataclass(frozen=True)
class Layout:
    stations_m: FloatArray  # (stations, 2)
    area_m: FloatArray  # devices move between (0, 0) and this corner
    map: LocalMap | None = None  # if the stations came in degrees


def lay_out(scenario: Scenario) -> Layout:
    sites, area_m = scenario.sites, np.array(scenario.area_m, dtype=float)
    if sites.file:
        with naming_key("sites.file"):
            stations_m, local_map = read_sites(sites.file, sites.bbox)
        return Layout(stations_m, stations_m.max(axis=0) + MARGIN_M, local_map)
    count = sites.count or 0
    if sites.layout == "random":
        stations_m = np.random.default_rng(sites.seed).random((count, 2)) * area_m
    elif sites.layout == "hexagonal":
        stations_m = hexagonal_grid(count, area_m)
    else:
        stations_m = np.array(sites.positions_m, dtype=float)
    return Layout(stations_m, area_m)


def hexagonal_grid(count: int, area_m: FloatArray) -> FloatArray:
    """Rows of stations, every second one shifted by half a step, as far apart as fits the area."""
    row_height = math.sqrt(3) / 2

    def spacing_m(columns: int) -> float:
        rows = math.ceil(count / columns)
        return float(min(area_m[0] / columns, area_m[1] / (rows * row_height)))

    columns = max(range(1, count + 1), key=spacing_m)
    row, column = np.divmod(np.arange(count), columns)
    grid = np.column_stack([column + row % 2 / 2, row * row_height]) * spacing_m(columns)
    centred: FloatArray = grid + (area_m - grid.max(axis=0)) / 2
    return centred
