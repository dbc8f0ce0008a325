"""Pooling the devices' readings into the radio map, in the clear or masked."""

import numpy as np

from fedslice.common.arrays import IntArray
from fedslice.federation.access.horizontal import MaskedSum
from fedslice.federation.access.radio_map import UNHEARD, Grid, RadioMap, Readings, joined
from fedslice.federation.secure_sum import Words

_ONE_COUNT = 2**36  # a word holds an entry's count above its sum, so one mask covers both
_MAX_LOGGED = 2**26  # entries of all logs together: 128 MB, and too few to overflow a word
_TILE_BYTES, _ENTRY_BYTES, _WORD_BYTES = 4, 2, 8


class Logbook:
    """The readings that devices hold until the next pooling. When it is full they log no more."""

    def __init__(self) -> None:
        self.pages: list[Readings] = []

    def add(self, readings: Readings) -> None:
        if sum(page.loss.size for page in (*self.pages, readings)) <= _MAX_LOGGED:
            self.pages.append(readings)

    def take(self) -> list[Readings]:
        """Return all the readings, and forget them."""
        pages, self.pages = self.pages, []
        return pages


def pool(
    known: RadioMap, grid: Grid, pages: list[Readings], masked_sum: MaskedSum | None = None
) -> RadioMap:
    """Return the map after these readings, added up in the clear or through `masked_sum`.

    To mask them, each device sends a word for every entry of the grid, since sending only its own
    tiles would show where it has been.
    """
    if not pages:
        return known
    if not (masked_sum and known.shared):
        return known.with_readings(grid, pages)
    tile, loss = joined(pages)
    devices = np.arange(tile.shape[1])
    messages = (_as_words(grid, tile[:, device], loss[:, device]) for device in devices)
    counts, sums = np.divmod(masked_sum.of_words(devices, messages).view(np.int64), _ONE_COUNT)
    return known.with_totals(sums, counts)


def _as_words(grid: Grid, tile: IntArray, loss: IntArray) -> Words:
    words = np.zeros((grid.tiles, grid.width), dtype=np.int64)
    np.add.at(words, tile, np.where(loss == UNHEARD, 0, loss.astype(np.int64) + _ONE_COUNT))
    return words.view(np.uint64)


def map_bytes_per_slot(known: RadioMap, grid: Grid, slots_apart: int, *, sealed: bool) -> float:
    """Return what pooling this often has one device send and receive, as a mean per slot.

    It sends its readings, or if sealed a word for every entry. It receives the whole map, with a
    byte for each entry's mean and one for its count: asking for part would show where it is.
    """
    row_bytes = _TILE_BYTES + _ENTRY_BYTES * grid.width
    sent = _WORD_BYTES * grid.tiles * grid.width / slots_apart if sealed else row_bytes
    return sent + len(known.keys) * row_bytes / slots_apart
