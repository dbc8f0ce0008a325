"""From loss to SINR and spectral efficiency. Link arrays have shape (worlds, devices, links)."""

import math
from typing import TypeVar

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled, inlined
from fedslice.envs.radio.path_loss import LOG_PER_DB
from fedslice.envs.radio.settings import Radio

_Ratio = TypeVar("_Ratio", float, FloatArray)


def noise_dbm(radio: Radio) -> float:
    """Return a receiver's noise over the whole band."""
    thermal_dbm = radio.noise_dbm_per_hz + 10 * math.log10(radio.bandwidth_mhz * 1e6)
    return thermal_dbm + radio.noise_figure_db


def sinr_of(loss_db: FloatArray, far_gain: FloatArray, radio: Radio) -> FloatArray:
    """Signal over noise and every other station at full power, as a ratio (Liu et al., II-C).

    A station with an infinite loss is silent. `far_gain` lacks the last axis of `loss_db`.
    """
    over_noise_db = radio.power_dbm - noise_dbm(radio)
    snr = over_noise_db - loss_db
    snr *= LOG_PER_DB
    sinr = np.empty(snr.shape)  # numpy gets a large array far sooner than a compiled loop does
    _over_the_rest(np.exp(snr, snr), far_gain, 10 ** (over_noise_db / 10), sinr)
    return sinr


@compiled
def _over_the_rest(
    snr: FloatArray, far_gain: FloatArray, snr_per_gain: float, out: FloatArray
) -> None:
    worlds, devices, links = snr.shape
    for w in range(worlds):
        for d in range(devices):
            total = far_gain[w, d] * snr_per_gain
            for link in range(links):
                total += snr[w, d, link]
            for link in range(links):
                out[w, d, link] = snr[w, d, link] / (total - snr[w, d, link] + 1)


@inlined
def spectral_efficiency(sinr: _Ratio, highest: float) -> _Ratio:
    """Shannon's log2(1 + SINR) in bit/s/Hz, up to the best modulation's."""
    efficiency: _Ratio = np.minimum(np.log2(1 + sinr), highest)
    return efficiency
