"""From loss to SINR and spectral efficiency. Link arrays have shape (worlds, devices, stations)."""

import math

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.compiled import compiled
from fedslice.envs.radio.settings import Radio


def noise_dbm(radio: Radio) -> float:
    """Return a receiver's noise over the whole band."""
    thermal_dbm = radio.noise_dbm_per_hz + 10 * math.log10(radio.bandwidth_mhz * 1e6)
    return thermal_dbm + radio.noise_figure_db


def sinr_of(loss_db: FloatArray, transmitting: BoolArray, radio: Radio) -> FloatArray:
    """Signal over noise and every other station at full power, as a ratio (Liu et al., II-C)."""
    snr = np.exp((radio.power_dbm - noise_dbm(radio) - loss_db) * (math.log(10) / 10))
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
