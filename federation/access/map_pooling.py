"""Pooling the devices' readings into the radio map, in the clear or masked."""

from collections.abc import Iterator

import numpy as np

from fedslice.common.arrays import IntArray
from fedslice.federation.access.horizontal import MaskedSum
from fedslice.federation.access.radio_map import UNHEARD, Grid, RadioMap, Readings
from fedslice.federation.secure_sum import Words

_COUNT_SHIFT = 37  # a word holds an entry's count above its sum, so one mask covers both
_MAX_LOGGED = 2**26  # entries of all logs together: 128 MB, and too few to overflow a word
_TILE_BYTES, _ENTRY_BYTES, _WORD_BYTES = 4, 2, 8


class Logbook:
    """The readings that devices hold until the next pooling. When it is full they log no more."""

    def __init__(self) -> None:
        self.pages: list[Readings] = []

    def add(self, readings: Readings) -> None:
        if sum(page.loss.size for page in (*self.pages, readings)) <= _MAX_LOGGED:
            self.pages.append(readings)

    def take(self) -> Readings | None:
        """Return all the readings and forget them."""
        pages, self.pages = self.pages, []
        return joined(pages) if pages else None


def joined(pages: list[Readings]) -> Readings:
    return Readings(*(np.concatenate(column) for column in zip(*pages, strict=True)))


def pool_masked(
    known: RadioMap, grid: Grid, readings: Readings, devices: int, masked_sum: MaskedSum
) -> RadioMap:
    """Return the shared map after a secure sum of every device's readings.

    Each device sends a word for every entry of the grid, since sending only its own tiles would
    show where it has been.
    """
    total = masked_sum.of_words(np.arange(devices), _messages(grid, readings, devices))
    counts, sums = np.divmod(total.view(np.int64), 1 << _COUNT_SHIFT)
    return known.with_totals(sums, counts)


def _messages(grid: Grid, readings: Readings, devices: int) -> Iterator[Words]:
    order = readings.device.argsort()
    for own in np.split(order, readings.device[order].searchsorted(np.arange(1, devices))):
        loss: IntArray = readings.loss[own].astype(np.int64)
        words = np.zeros((grid.tiles, grid.width), dtype=np.int64)
        np.add.at(
            words, readings.tile[own], np.where(loss == UNHEARD, 0, loss + (1 << _COUNT_SHIFT))
        )
        yield words.view(np.uint64)


def map_bytes_per_slot(known: RadioMap, grid: Grid, slots_apart: int, *, sealed: bool) -> float:
    """Return what pooling this often has one device send and receive, as a mean per slot.

    It sends its readings, or if sealed a word for every entry. It receives the whole map, with a
    byte for each entry's mean and one for its count: asking for part would show where it is.
    """
    if not known.shared:
        return 0.0
    row_bytes = _TILE_BYTES + _ENTRY_BYTES * grid.width
    sent = _WORD_BYTES * grid.tiles * grid.width / slots_apart if sealed else row_bytes
    return sent + len(known.keys) * row_bytes / slots_apart
