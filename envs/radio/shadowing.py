"""Correlated standard normal values: along a device's path, or fixed to the ground."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, inlined, nested, unsigned
from fedslice.envs.radio.geometry import of_sites

_SIDE_BITS = 9
_SIDE = 2**_SIDE_BITS  # grid points along each side of the periodic pattern
_POINTS_PER_DECORRELATION = 6
_STEP = np.float32(1 / 30)  # of the pattern's values, which take a byte each


class PathShadowing:
    """A value for each link that changes only as its device moves (Gudmundson).

    Its correlation with the last value is exp(-distance moved / decorrelation distance).
    """

    def __init__(self, decorrelation_m: float, draw: Callable[[], FloatArray]) -> None:
        """`draw` returns standard normals of shape (worlds, devices, links)."""
        self._decorrelation_m, self._draw, self._values = decorrelation_m, draw, draw()

    def advance(self, moved_m: FloatArray) -> FloatArray:
        """Return the values after the devices have moved so far, shape (worlds, devices)."""
        kept = np.exp(moved_m.astype(np.float32) / -self._decorrelation_m)
        self._values = _renewed(self._values, kept, self._draw())
        return self._values


@compiled
def _renewed(values: FloatArray, kept: FloatArray, fresh: FloatArray) -> FloatArray:
    worlds, devices, links = values.shape
    renewed = np.empty(values.shape, dtype=np.float32)
    for w in range(worlds):
        for d in range(devices):
            old, new = kept[w, d], np.sqrt(np.float32(1) - kept[w, d] * kept[w, d])
            for link in range(links):
                renewed[w, d, link] = old * values[w, d, link] + new * fresh[w, d, link]
    return renewed


class GroundField(NamedTuple):
    """A value for each site at each place, the same on every visit (TR 38.901, 7.6.3.1).

    All sites read one periodic pattern, each at an offset of its own, so a larger area takes no
    more memory.
    """

    pattern: IntArray
    offsets: IntArray  # of each site, as an index into the pattern
    points_per_m: float


def ground_field(
    sites: int, decorrelation_m: float, rng: np.random.Generator, smooth: bool = False
) -> GroundField:
    """Places r decorrelation distances apart correlate by exp(-r), or if `smooth` by exp(-r^2)."""
    pattern = _pattern(int(rng.integers(2**63)), smooth)
    east, north = rng.integers(_SIDE, size=(2, sites)).astype(np.int32)
    return GroundField(pattern, east * _SIDE + north, _POINTS_PER_DECORRELATION / decorrelation_m)


@lru_cache(maxsize=16)
def _pattern(seed: int, smooth: bool) -> IntArray:
    """Filter white noise by the root of the wanted spectrum.

    Reading memory takes most of the time, so a word holds all four corners of a square.
    """
    steps = np.fft.fftfreq(_SIDE, 1 / _SIDE)
    apart = np.hypot(steps[:, None], steps) / _POINTS_PER_DECORRELATION
    correlation = np.exp(-(apart**2 if smooth else apart))
    spectrum = np.fft.rfft2(correlation).real.clip(0)
    noise = np.random.default_rng(seed).standard_normal((_SIDE, _SIDE))
    pattern = np.fft.irfft2(np.fft.rfft2(noise) * np.sqrt(spectrum))
    # Interpolation averages four neighbours, which leaves this variance on the whole.
    variance = (4 + 4 * correlation[0, 1] + correlation[1, 1]) / 9
    pattern = (pattern - pattern.mean()) / (pattern.std() * np.sqrt(variance))
    steps = np.rint(pattern / _STEP).clip(-127, 127).astype(np.int8)
    corners = [np.roll(steps, (-east, -north), (0, 1)) for east in (0, 1) for north in (0, 1)]
    return np.stack(corners, axis=-1).view(np.int32).ravel()


@nested
def read_field(field: GroundField, position_m: FloatArray, site: IntArray) -> FloatArray:
    """Return a field's values at (devices, 2) positions, for `site`, (sites of a device, devices).

    The loops are short and apart, so that the processor takes many devices at once in each.
    """
    count, devices = site.shape
    values = np.empty(site.shape, dtype=np.float32)
    index, corners = np.empty(devices, dtype=np.int32), np.empty(devices, dtype=np.int32)
    square, within = np.empty((2, devices), dtype=np.int32), np.empty((2, devices), np.float32)
    for axis in range(2):
        for d in range(devices):
            point = position_m[d, axis] * field.points_per_m
            square[axis, d], within[axis, d] = np.floor(point), point - np.floor(point)
    for s in range(count):
        of_sites(field.offsets, site[s], index)
        for d in range(devices):
            x, y = square[0, d] + (index[d] >> _SIDE_BITS), square[1, d] + index[d]
            index[d] = (x & (_SIDE - 1)) * _SIDE + (y & (_SIDE - 1))
        for d in range(devices):
            corners[d] = field.pattern[unsigned(index[d])]
        for d in range(devices):
            low, high = _corner(corners[d], 0), _corner(corners[d], 1)
            low += within[0, d] * (_corner(corners[d], 2) - low)
            high += within[0, d] * (_corner(corners[d], 3) - high)
            values[s, d] = _STEP * (low + within[1, d] * (high - low))
    return values


@inlined
def _corner(word: int, index: int) -> np.float32:
    return np.float32(np.int8(word >> 8 * index))
