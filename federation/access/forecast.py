"""Forecasting each station's loss along a device's path, from the radio map.

The forecast is the map along the dead-reckoned path, plus what the device now measures above the
map. The part of that residual which all stations have in common, such as a wall's loss, lasts, and
the rest fades with distance. The filtered measurement stands in where the map has few readings,
and for as long as the device has hardly moved.
"""

import math

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, inlined, unsigned
from fedslice.envs.measurement import Measurement
from fedslice.federation.access.radio_map import STEP_DB, Grid, RadioMap, first_keys

HORIZON = 6  # slots; the first is the one in which a choice takes effect
_MEASUREMENT_WEIGHT = 0.3  # the filtered measurement counts as this many readings of any tile
_RESIDUAL_SHARE = 0.7  # the rest of a residual is measurement error
_HARDLY_MOVED_M = 2.5  # the map cannot tell places apart that are this close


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
        The L3 filter's output, shape (worlds, devices, links).

    Returns
    -------
    The losses, shape (worlds, devices, `HORIZON`, links), and for each device the share of its
    forecast that rests on the map, from 0 to 1.
    """
    worlds, devices, links = filtered_db.shape
    loss_db = np.empty((worlds, devices, HORIZON, links), dtype=np.float32)
    mapped = _forecast(
        (known.keys, known.sums, known.counts, grid.stations),
        (grid.columns, grid.rows),
        grid.all_stations,
        measurement.station,
        first_keys(owners * (not known.shared)),
        measurement.position_m / grid.tile_m,
        measurement.velocity_mps * (slot_s / grid.tile_m),
        measurement.loss_db,
        filtered_db,
        (_MEASUREMENT_WEIGHT, _RESIDUAL_SHARE),
        (grid.residual_m / grid.tile_m, _HARDLY_MOVED_M / grid.tile_m),
        loss_db,
    )
    return loss_db, mapped


@compiled
def _forecast(
    entries: tuple[IntArray, IntArray, IntArray, IntArray],
    size: tuple[int, int],
    all_stations: int,
    station: IntArray,
    first_key: IntArray,
    position: FloatArray,
    stride: FloatArray,
    measured_db: FloatArray,
    filtered_db: FloatArray,
    weights: tuple[float, float],
    distances: tuple[float, float],
    loss_db: FloatArray,
) -> FloatArray:
    """Fill in `loss_db`. `position`, `stride` and `distances` are in tiles."""
    (prior, residual_share), (residual_tiles, hardly_moved) = weights, distances
    worlds, devices, links = measured_db.shape
    mapped = np.zeros((worlds, devices))
    # One more place takes the entries of the stations to which a device has no link.
    total, weight = np.zeros((2, links + 1), dtype=np.float32)
    residual_db, link_of = np.empty(links, dtype=np.float32), np.full(all_stations, links)
    for w, d in each_index(worlds, devices):
        for k in range(links):
            link_of[station[w, d, k]] = k
        tiles_per_slot = math.hypot(stride[w, d, 0], stride[w, d, 1])
        common_db = np.float32(0)
        for ahead in range(HORIZON + 1):
            for k in range(links):
                total[k], weight[k] = prior * filtered_db[w, d, k], prior
            x = position[w, d, 0] + ahead * stride[w, d, 0]
            y = position[w, d, 1] + ahead * stride[w, d, 1]
            _read_around(entries, size, first_key[d], x, y, link_of, total, weight)
            if ahead == 0:
                common_db = _split_residual(measured_db[w, d], total, weight, residual_db)
                continue
            moved = ahead * tiles_per_slot
            kept = np.float32(residual_share * math.exp(-moved / residual_tiles))
            # Never quite 0 or 1, since 0 times an unheard station's infinite loss is no number.
            near = min(max(math.exp(-((moved / hardly_moved) ** 2)), 1e-6), 1 - 1e-6)
            as_filtered, as_mapped = np.float32(near), np.float32(1 - near)
            for k in range(links):
                by_map_db = total[k] / weight[k] + common_db + kept * residual_db[k]
                loss_db[w, d, ahead - 1, k] = (
                    as_filtered * filtered_db[w, d, k] + as_mapped * by_map_db
                )
            mapped[w, d] += (1 - np.float32(prior) / weight[:-1].max()) / HORIZON
        for k in range(links):
            link_of[station[w, d, k]] = links
    return mapped


@inlined
def _split_residual(
    measured_db: FloatArray, total: FloatArray, weight: FloatArray, rest_db: FloatArray
) -> np.float32:
    """Return the mean of the heard stations' losses above the map, and fill in each one's rest."""
    summed_db, heard = 0.0, 0
    for k in range(len(rest_db)):
        if measured_db[k] < np.inf:
            rest_db[k] = measured_db[k] - total[k] / weight[k]
            summed_db, heard = summed_db + float(rest_db[k]), heard + 1
    common_db = np.float32(summed_db / max(heard, 1))
    for k in range(len(rest_db)):
        rest_db[k] = rest_db[k] - common_db if measured_db[k] < np.inf else 0
    return common_db


@inlined
def _read_around(
    entries: tuple[IntArray, IntArray, IntArray, IntArray],
    size: tuple[int, int],
    first_key: int,
    x: float,
    y: float,
    link_of: IntArray,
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
                k = unsigned(link_of[unsigned(tile_stations[tile, entry])])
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
