"""From positions to SINR. Link arrays have shape (worlds, devices, stations)."""

import math

import numpy as np
from scipy.special import ndtr

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.envs.path_loss import MIN_DISTANCE_M, URBAN_MODELS, paper_path_loss_db
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Radio

_SIGHT_DECORRELATION_M = 50.0  # TR 38.901, table 7.6.3.1-2


def sinr(loss_db: FloatArray, transmitting: BoolArray, radio: Radio) -> FloatArray:
    """Signal over noise and every other station at full power, as a ratio (Liu et al., II-C)."""
    noise_dbm = radio.noise_dbm_per_hz + 10 * math.log10(radio.bandwidth_mhz * 1e6)
    snr = np.exp((radio.power_dbm - noise_dbm - loss_db) * (math.log(10) / 10)).astype(float)
    snr *= transmitting
    ratio: FloatArray = snr / (np.einsum("...k->...", snr)[..., None] - snr + 1)
    return ratio


def spectral_efficiency(sinr: FloatArray, radio: Radio) -> FloatArray:
    """Shannon's log2(1 + SINR) in bit/s/Hz, up to the best modulation's."""
    return np.minimum(np.log2(1 + sinr), radio.max_spectral_efficiency)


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
        self._stations_m = stations_m.astype(np.float32, order="F")
        self._shadowing = CorrelatedField(devices, len(stations_m), draws)
        self._urban = URBAN_MODELS.get(radio.model)
        if self._urban:
            self._sight = CorrelatedField(devices, len(stations_m), draws)

    def loss_db(self, position_m: FloatArray, moved_m: FloatArray) -> FloatArray:
        """Each link's loss, after the devices moved by (worlds, devices) to these positions."""
        # Single precision is good to a thousandth of a decibel, and twice as fast.
        position_m, moved_m = position_m.astype(np.float32), moved_m[..., None].astype(np.float32)
        radio, urban = self._radio, self._urban
        east_m = position_m[..., :1] - self._stations_m[:, 0]
        north_m = position_m[..., 1:] - self._stations_m[:, 1]
        distance_m = np.maximum(np.sqrt(east_m**2 + north_m**2), MIN_DISTANCE_M)
        if urban is None:
            shadowing = self._shadowing.advance(moved_m, radio.decorrelation_m)
            return paper_path_loss_db(distance_m) + radio.shadowing_db * shadowing

        luck = ndtr(self._sight.advance(moved_m, _SIGHT_DECORRELATION_M))
        in_sight = luck < urban.sight_probability(distance_m)
        shadowing = self._shadowing.advance(moved_m, _by_sight(in_sight, urban.decorrelation_m))
        shadowing_db: FloatArray = _by_sight(in_sight, urban.shadowing_db) * shadowing
        return urban.path_loss_db(distance_m, in_sight, radio.carrier_ghz) + shadowing_db


def _by_sight(in_sight: BoolArray, values: tuple[float, float]) -> FloatArray:
    return np.where(in_sight, np.float32(values[0]), np.float32(values[1]))
