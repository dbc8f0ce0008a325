"""From positions to SINR. Link arrays have shape (worlds, devices, stations)."""

import math

import numpy as np
from scipy.special import ndtr

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.compiled import compiled
from fedslice.envs.radio.path_loss import MIN_DISTANCE_M, URBAN_MODELS, paper_path_loss_db
from fedslice.envs.radio.settings import Radio
from fedslice.envs.randomness import Draws

_SIGHT_DECORRELATION_M = 50.0  # TR 38.901, table 7.6.3.1-2


def sinr_of(loss_db: FloatArray, transmitting: BoolArray, radio: Radio) -> FloatArray:
    """Signal over noise and every other station at full power, as a ratio (Liu et al., II-C)."""
    noise_dbm = radio.noise_dbm_per_hz + 10 * math.log10(radio.bandwidth_mhz * 1e6)
    snr = np.exp((radio.power_dbm - noise_dbm - loss_db) * (math.log(10) / 10))
    return _over_the_rest(snr.reshape(-1, len(transmitting)), transmitting).reshape(snr.shape)


@compiled
def _over_the_rest(snr: FloatArray, transmitting: BoolArray) -> FloatArray:
    devices, stations = snr.shape
    ratio = np.empty((devices, stations))
    for d in range(devices):
        total = 0.0
        for k in range(stations):
            ratio[d, k] = snr[d, k] * transmitting[k]
            total += ratio[d, k]
        for k in range(stations):
            ratio[d, k] /= total - ratio[d, k] + 1
    return ratio


def spectral_efficiency(sinr: FloatArray, radio: Radio) -> FloatArray:
    """Shannon's log2(1 + SINR) in bit/s/Hz, up to the best modulation's."""
    efficiency: FloatArray = np.log2(1 + sinr)
    return efficiency.clip(0, radio.max_spectral_efficiency, out=efficiency)


class CorrelatedField:
    """A standard normal value per link that changes only as its device moves (Gudmundson)."""

    def __init__(self, devices: int, stations: int, draws: Draws) -> None:
        self._draws = draws
        self._values: FloatArray = draws.normal(devices, stations)

    def advance(self, moved_m: FloatArray, decorrelation_m: FloatArray | float) -> FloatArray:
        """The correlation with the last values is exp(-moved / decorrelation)."""
        kept: FloatArray = np.exp(-moved_m / decorrelation_m)
        fresh = self._draws.normal(*self._values.shape[1:])
        self._values = kept * self._values + np.sqrt(1 - kept**2) * fresh
        return self._values


class Channel:
    """Path loss, line of sight and shadowing along the devices' paths."""

    def __init__(self, radio: Radio, stations_m: FloatArray, devices: int, draws: Draws) -> None:
        self._radio = radio
        self._stations_m = stations_m.T.astype(np.float32, order="C")
        self._shadowing = CorrelatedField(devices, len(stations_m), draws)
        self._urban = URBAN_MODELS.get(radio.model)
        if self._urban:
            self._sight = CorrelatedField(devices, len(stations_m), draws)

    def loss_db(self, position_m: FloatArray, moved_m: FloatArray) -> FloatArray:
        """Each link's loss, after the devices moved by (worlds, devices) to these positions."""
        # Single precision is good to a thousandth of a decibel, and twice as fast.
        position_m, moved_m = position_m.astype(np.float32), moved_m[..., None].astype(np.float32)
        radio, urban = self._radio, self._urban
        distance_m = _distances_m(position_m, self._stations_m)
        if urban is None:
            shadowing = self._shadowing.advance(moved_m, radio.decorrelation_m)
            return paper_path_loss_db(distance_m) + radio.shadowing_db * shadowing

        sight_draw = ndtr(self._sight.advance(moved_m, _SIGHT_DECORRELATION_M))
        in_sight = sight_draw < urban.sight_probability(distance_m)
        shadowing = self._shadowing.advance(moved_m, _by_sight(in_sight, urban.decorrelation_m))
        shadowing_db: FloatArray = _by_sight(in_sight, urban.shadowing_db) * shadowing
        return urban.path_loss_db(distance_m, in_sight, radio.carrier_ghz) + shadowing_db


@compiled
def _distances_m(position_m: FloatArray, stations_m: FloatArray) -> FloatArray:
    """`stations_m` has shape (2, stations)."""
    worlds, devices, _ = position_m.shape
    squares = np.empty((worlds, devices, stations_m.shape[1]), dtype=np.float32)
    for w in range(worlds):
        for d in range(devices):
            x_m, y_m = position_m[w, d, 0], position_m[w, d, 1]
            for k in range(stations_m.shape[1]):
                squares[w, d, k] = (x_m - stations_m[0, k]) ** 2 + (y_m - stations_m[1, k]) ** 2
    return np.maximum(np.sqrt(squares), np.float32(MIN_DISTANCE_M))


def _by_sight(in_sight: BoolArray, values: tuple[float, float]) -> FloatArray:
    return np.where(in_sight, np.float32(values[0]), np.float32(values[1]))
