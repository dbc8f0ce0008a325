"""Forecasting each station's loss along a device's path, from the radio map.

The forecast is the map along the dead-reckoned path, plus what the device now measures above the
map, which fades with distance. Where the map has few readings, the filtered measurement stands in.
"""

import math

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, inlined, unsigned
from fedslice.envs.measurement import Measurement
from fedslice.federation.access.radio_map import STEP_DB, Grid, RadioMap, first_keys

HORIZON = 6  # slots; the first is the one in which a choice takes effect
_MEASUREMENT_WEIGHT = 0.3  # the filtered measurement counts as this many readings of any tile
_RESIDUAL_SHARE = 0.8  # the rest of a residual is measurement error
_RESIDUAL_TILES = 1.0  # the distance over which a residual falls by the factor e


def forecast_loss_db(
    known: RadioMap,
    grid: Grid,
    owners: IntArray,
    measurement: Measurement,
    filtered_db: FloatArray,
    slot_s: float,
) -> tuple[FloatArray, FloatArray]:
    """Forecast every link's loss in the `HORIZON` slots after the measurement.

    Parameters
    ----------
    owners
        Whose own map each device reads. A shared map ignores it.
    filtered_db
        The L3 filter's output, shape (worlds, devices, stations).

    Returns
    -------
    The losses, shape (worlds, devices, `HORIZON`, stations), and for each device the share of its
    forecast that rests on the map, from 0 to 1.
    """
    return _forecast(
        (known.keys, known.sums, known.counts, grid.stations),
        (grid.columns, grid.rows),
        first_keys(owners * (not known.shared)),
        measurement.position_m / grid.tile_m,
        measurement.velocity_mps * (slot_s / grid.tile_m),
        measurement.loss_db,
        filtered_db,
        (_MEASUREMENT_WEIGHT, _RESIDUAL_SHARE, _RESIDUAL_TILES),
    )


@compiled
def _forecast(
    entries: tuple[IntArray, IntArray, IntArray, IntArray],
    size: tuple[int, int],
    first_key: IntArray,
    position: FloatArray,
    stride: FloatArray,
    measured_db: FloatArray,
    filtered_db: FloatArray,
    constants: tuple[float, float, float],
) -> tuple[FloatArray, FloatArray]:
    """`position` and `stride` are in tiles."""
    prior, residual_share, residual_tiles = constants
    worlds, devices, stations = measured_db.shape
    loss_db = np.empty((worlds, devices, HORIZON, stations), dtype=np.float32)
    mapped = np.zeros((worlds, devices))
    total, weight, residual_db = np.empty((3, stations), dtype=np.float32)
    for w, d in each_index(worlds, devices):
        tiles_per_slot = math.hypot(stride[w, d, 0], stride[w, d, 1])
        for ahead in range(HORIZON + 1):
            for k in range(stations):
                total[k], weight[k] = prior * filtered_db[w, d, k], prior
            x = position[w, d, 0] + ahead * stride[w, d, 0]
            y = position[w, d, 1] + ahead * stride[w, d, 1]
            _read_around(entries, size, first_key[d], x, y, total, weight)
            if ahead == 0:
                for k in range(stations):
                    heard = measured_db[w, d, k] < np.inf
                    residual_db[k] = measured_db[w, d, k] - total[k] / weight[k] if heard else 0
                continue
            kept = np.float32(residual_share * math.exp(-ahead * tiles_per_slot / residual_tiles))
            for k in range(stations):
                loss_db[w, d, ahead - 1, k] = total[k] / weight[k] + kept * residual_db[k]
            mapped[w, d] += (1 - np.float32(prior) / weight.max()) / HORIZON
    return loss_db, mapped


@inlined
def _read_around(
    entries: tuple[IntArray, IntArray, IntArray, IntArray],
    size: tuple[int, int],
    first_key: int,
    x: float,
    y: float,
    total: FloatArray,
    weight: FloatArray,
) -> None:
    """Add the four tiles nearest to a point, each weighted by its nearness and its counts."""
    keys, sums, counts, tile_stations = entries
    (columns, rows), (x, y) = size, (x - 0.5, y - 0.5)
    left, below = math.floor(x), math.floor(y)
    for row in range(max(below, 0), min(below + 2, rows)):
        at = _first_at_least(keys, first_key + row * columns + max(left, 0))
        for column in range(max(left, 0), min(left + 2, columns)):
            tile = row * columns + column
            if at == len(keys) or keys[at] != first_key + tile:
                continue
            nearness = np.float32((1 - abs(x - column)) * (1 - abs(y - row)))
            for entry in range(sums.shape[1]):
                k = unsigned(tile_stations[tile, entry])
                total[k] += nearness * np.float32(STEP_DB) * np.float32(sums[at, entry])
                weight[k] += nearness * np.float32(counts[at, entry])
            at += 1


@inlined
def _first_at_least(keys: IntArray, key: int) -> int:
    """Search by halves, as `np.searchsorted` does, without the array that it would allocate."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low
