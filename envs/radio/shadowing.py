"""Correlated standard normal values: along a device's path, or fixed to the ground."""

from functools import lru_cache

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, unsigned
from fedslice.envs.randomness import Draws

_SIDE = 512  # grid points along each side of the periodic pattern; a power of two
_POINTS_PER_DECORRELATION = 6


class PathShadowing:
    """A value for each link that changes only as its device moves (Gudmundson).

    Its correlation with the last value is exp(-distance moved / decorrelation distance).
    """

    def __init__(self, links: tuple[int, int], decorrelation_m: float, draws: Draws) -> None:
        self._decorrelation_m = decorrelation_m
        self._draws = draws
        self._values: FloatArray = draws.normal(*links)

    def advance(self, moved_m: FloatArray) -> FloatArray:
        """Return the values after the devices have moved so far, shape (worlds, devices)."""
        kept: FloatArray = np.exp(-moved_m[..., None].astype(np.float32) / self._decorrelation_m)
        fresh = self._draws.normal(*self._values.shape[1:])
        self._values = kept * self._values + np.sqrt(1 - kept**2) * fresh
        return self._values


class GroundField:
    """A value for each site at each place, the same on every visit (TR 38.901, 7.6.3.1).

    Two places r decorrelation distances apart have the correlation exp(-r), or exp(-r^2) in a
    `smooth` field. All sites read one periodic pattern, each at an offset of its own, so a larger
    area takes no more memory.
    """

    def __init__(
        self, sites: int, decorrelation_m: float, rng: np.random.Generator, smooth: bool = False
    ) -> None:
        self._points_per_m = _POINTS_PER_DECORRELATION / decorrelation_m
        self._pattern = _pattern(int(rng.integers(2**63)), smooth)
        self._offsets = rng.integers(_SIDE, size=(2, sites))

    def at(self, position_m: FloatArray) -> FloatArray:
        """Return the values at (places, 2) positions, shape (places, sites)."""
        return _interpolate(self._pattern, position_m * self._points_per_m, self._offsets)


@lru_cache(maxsize=16)
def _pattern(seed: int, smooth: bool) -> FloatArray:
    """Filter white noise by the root of the wanted spectrum."""
    steps = np.fft.fftfreq(_SIDE, 1 / _SIDE)
    apart = np.hypot(steps[:, None], steps) / _POINTS_PER_DECORRELATION
    correlation = np.exp(-(apart**2 if smooth else apart))
    spectrum = np.fft.rfft2(correlation).real.clip(0)
    noise = np.random.default_rng(seed).standard_normal((_SIDE, _SIDE))
    pattern = np.fft.irfft2(np.fft.rfft2(noise) * np.sqrt(spectrum))
    # Interpolation averages four neighbours, which leaves this variance on the whole.
    variance = (4 + 4 * correlation[0, 1] + correlation[1, 1]) / 9
    pattern = (pattern - pattern.mean()) / (pattern.std() * np.sqrt(variance))
    return np.pad(pattern, (0, 1), mode="wrap").astype(np.float32)


@compiled
def _interpolate(pattern: FloatArray, points: FloatArray, offsets: IntArray) -> FloatArray:
    values = np.empty((len(points), offsets.shape[1]), dtype=np.float32)
    flat, row = pattern.ravel(), pattern.shape[1]
    for p in range(len(points)):
        x, y = int(np.floor(points[p, 0])), int(np.floor(points[p, 1]))
        east, north = np.float32(points[p, 0] - x), np.float32(points[p, 1] - y)
        for s in range(offsets.shape[1]):
            at = ((x + offsets[0, s]) & (_SIDE - 1)) * row + ((y + offsets[1, s]) & (_SIDE - 1))
            low, high = flat[unsigned(at)], flat[unsigned(at + 1)]
            low += east * (flat[unsigned(at + row)] - low)
            high += east * (flat[unsigned(at + row + 1)] - high)
            values[p, s] = low + north * (high - low)
    return values
