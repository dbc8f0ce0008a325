"""The radio map: for each tile of ground and each station, the sum and count of measured losses.

Pooling two maps adds them entry by entry, which is the data-weighted average of Liu et al.,
equation 8. Losses are whole quarter decibels, so every order of adding gives the same map.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from fedslice.common.arrays import BoolArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.common.ownership import checksum
from fedslice.envs.measurement import Measurement
from fedslice.envs.radio.links import at_stations
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

STEP_DB = 0.25
UNHEARD = -1  # as a reading
_MAX_READING = 1023
_MAX_ENTRIES = 40_000_000  # tiles times stations, over all devices' own maps: 320 MB
_MAX_GRID_ENTRIES = 4_000_000  # larger areas get larger tiles
_MAX_COUNT = 2_000_000  # an entry takes no more readings, so that its sum fits 32 bits
_STATIONS_PER_TILE = 64  # the nearest
_TILE_M = 8.0  # within the distance over which shadowing changes
_RESIDUAL_M = {"umi": 7.0, "uma": 20.0}  # over which what the map misses falls by the factor e
_NOT_OF_THE_PLACE = {
    "file",  # its content is
    "power_dbm",
    "bandwidth_mhz",
    "noise_dbm_per_hz",
    "noise_figure_db",
    "max_spectral_efficiency",
    "own_variation_db",
    "linked_sites",
}


class Readings(NamedTuple):
    """A few slots' measurements as devices log them."""

    tile: IntArray  # (slots, devices)
    loss: IntArray  # in steps of `STEP_DB`, for each of the tile's stations, on one more axis


def joined(pages: Iterable[Readings]) -> Readings:
    return Readings(*map(np.concatenate, zip(*pages, strict=True)))


class Grid:
    """The tiles of one layout, numbered row by row, and the stations that each has entries for."""

    def __init__(self, scenario: Scenario, layout: Layout) -> None:
        self._stations_m, self.all_stations = layout.stations_m, len(layout.stations_m)
        self.width = min(len(layout.stations_m), _STATIONS_PER_TILE)
        least_m = math.sqrt(layout.area_m.prod() * self.width / _MAX_GRID_ENTRIES)
        self.tile_m = max(_TILE_M, least_m)
        self.residual_m = _RESIDUAL_M.get(scenario.radio.model, _TILE_M)
        # Tracks may leave the area, and what is measured far outside belongs to no tile.
        self._low_m, self._high_m = -self.tile_m, layout.area_m + self.tile_m
        self.columns, self.rows = (math.ceil(side_m / self.tile_m) for side_m in layout.area_m)
        self.tiles = self.columns * self.rows
        self.place = place_of(scenario, layout)

    @cached_property
    def stations(self) -> IntArray:
        """Each tile's stations, shape (tiles, width). They follow from the layout alone."""
        if self.width == self.all_stations:
            return np.tile(np.arange(self.width, dtype=np.int16), (self.tiles, 1))
        row, column = np.divmod(np.arange(self.tiles), self.columns)
        centres_m = (np.stack([column, row], axis=1) + 0.5) * self.tile_m
        _, nearest = scipy.spatial.KDTree(self._stations_m).query(centres_m, self.width)
        return np.sort(nearest, axis=1).astype(np.int16)

    def readings(self, measurement: Measurement, present: BoolArray) -> Readings:
        """Return what the present devices log of a measurement, with a row for each world."""
        corner = (self.columns - 1, self.rows - 1)
        on_grid = (measurement.position_m / self.tile_m).clip(0, corner).astype(np.int32)
        tile, loss_db = on_grid[..., 1] * self.columns + on_grid[..., 0], measurement.loss_db
        if min(self.width, loss_db.shape[-1]) < self.all_stations:
            loss_db = at_stations(loss_db, measurement.station, self.stations[tile], np.inf)
        inside = (measurement.position_m >= self._low_m) & (measurement.position_m <= self._high_m)
        heard = (present & inside.all(axis=-1))[..., None] & np.isfinite(loss_db)
        loss = np.where(heard, np.rint(loss_db / STEP_DB).clip(0, _MAX_READING), UNHEARD)
        return Readings(tile, loss.astype(np.int16))


def can_be_mapped(scenario: Scenario) -> bool:
    """Return whether what devices measure at a place still holds there in later episodes."""
    return scenario.is_measured and not scenario.radio.redraw_place


def place_of(scenario: Scenario, layout: Layout) -> str:
    """Return a digest of all that shapes the losses over the ground. A map holds only there."""
    radio = scenario.radio.model_dump_json(exclude=_NOT_OF_THE_PLACE, exclude_defaults=True)
    if scenario.radio.file:
        radio += checksum(scenario.radio.file)
    ground_m = np.rint(np.vstack([layout.stations_m, layout.area_m])).astype("<i8")
    return hashlib.sha256(
        f"{radio} {scenario.sites.seed}".encode() + ground_m.tobytes()
    ).hexdigest()


def first_keys(owners: IntArray) -> IntArray:
    """Return the key of tile 0 in each of these devices' own maps."""
    return owners.astype(np.int64) << 32


@dataclass(frozen=True, eq=False)
class RadioMap:
    """The visited tiles only. Without `shared`, it holds a map of its own for each device."""

    keys: IntArray  # rising: the tile, plus for own maps its device's `first_keys`
    sums: IntArray  # (keys, the grid's width)
    counts: IntArray
    shared: bool

    @classmethod
    def empty(cls, grid: Grid, *, shared: bool) -> Self:
        nothing = np.zeros((0, grid.width), dtype=np.int32)
        return cls(np.zeros(0, dtype=np.int64), nothing, nothing.copy(), shared)

    def with_readings(self, grid: Grid, pages: Iterable[Readings]) -> Self:
        """Return the map after these readings. Own maps that are full take no new tiles."""
        if self.shared:
            sums, counts = np.zeros((2, grid.tiles, grid.width), dtype=np.int64)
            for page in pages:
                rows = page.tile.ravel().astype(np.int64)
                _add_readings(sums, counts, rows, page.loss.reshape(-1, grid.width))
            return self.with_totals(sums, counts)
        keyed = [(first_keys(np.arange(page.tile.shape[1])) + page.tile, page) for page in pages]
        new = np.setdiff1d(np.concatenate([keys for keys, _ in keyed]), self.keys)
        full = (len(self.keys) + len(new)) * grid.width > _MAX_ENTRIES
        grown = self._with_keys(new[:0] if full else new)
        for keys, page in keyed:
            first, after = (grown.keys.searchsorted(keys, side) for side in ("left", "right"))
            _add_readings(grown.sums, grown.counts, first[after > first], page.loss[after > first])
        return grown

    def of_owner(self, owner: int) -> Self:
        """Return the part that one device reads, as the map of device 0."""
        if self.shared:
            return self
        start, end = first_keys(np.array([owner, owner + 1]))
        own = (start <= self.keys) & (self.keys < end)
        return replace(
            self, keys=self.keys[own] - start, sums=self.sums[own], counts=self.counts[own]
        )

    def with_totals(self, sums: IntArray, counts: IntArray) -> Self:
        """Return the shared map after adding totals of shape (tiles, width)."""
        visited = np.flatnonzero(counts.any(axis=1))
        grown = self._with_keys(np.setdiff1d(visited, self.keys))
        row = grown.keys.searchsorted(visited)
        room = grown.counts[row] + counts[visited] <= _MAX_COUNT
        grown.sums[row] += (sums[visited] * room).astype(np.int32)
        grown.counts[row] += (counts[visited] * room).astype(np.int32)
        return grown

    def _with_keys(self, new: IntArray) -> Self:
        """Return a copy with empty rows for these rising keys."""
        at = self.keys.searchsorted(new)
        return replace(
            self,
            keys=np.insert(self.keys, at, new),
            sums=np.insert(self.sums, at, 0, axis=0),
            counts=np.insert(self.counts, at, 0, axis=0),
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the map as plain arrays, for a checkpoint."""
        shared = np.array([self.shared])
        return {"keys": self.keys, "sums": self.sums, "counts": self.counts, "shared": shared}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        # Copied, since Ray hands out read-only arrays, for which numba would compile again.
        keys, sums, counts = (np.array(arrays[name]) for name in ("keys", "sums", "counts"))
        if sums.shape != counts.shape or sums.shape[:1] != keys.shape:
            raise ValueError("the radio map's arrays do not match")
        return cls(keys, sums, counts, bool(arrays["shared"][0]))


@compiled
def _add_readings(sums: IntArray, counts: IntArray, rows: IntArray, loss: IntArray) -> None:
    for reading, row in enumerate(rows):
        for entry in range(loss.shape[1]):
            if loss[reading, entry] != UNHEARD and counts[row, entry] < _MAX_COUNT:
                sums[row, entry] += loss[reading, entry]
                counts[row, entry] += 1
