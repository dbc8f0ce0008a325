"""What devices know of the channel and of their place: a slot late, with errors, and filtered."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.conditions import Conditions
from fedslice.envs.mobility.model import length_m
from fedslice.envs.radio.links import every_one
from fedslice.envs.radio.sinr import sinr_of
from fedslice.envs.randomness import Draws, Episode
from fedslice.envs.scenario import Scenario

_FILTER_PERIOD_S = 0.2  # TS 38.331, 5.5.3.2, states its weights for this sampling period
_AVERAGE_WEIGHT = 0.25  # of the newest slot in the average SINR
_FAINTEST = 1e-4  # so that the average soon forgets an outage


class Measurement(NamedTuple):
    """What the devices measured in one slot, errors included."""

    loss_db: FloatArray  # (worlds, devices, links); infinite for a station that is down
    position_m: FloatArray  # (worlds, devices, 2)
    velocity_mps: FloatArray
    station: IntArray  # of each link
    far_gain: FloatArray  # (worlds, devices), which a receiver takes for noise

    @classmethod
    def of_all(cls, loss_db: FloatArray, position_m: FloatArray, velocity_mps: FloatArray) -> Self:
        """Return a measurement in which each device has a link to every station."""
        worlds, devices, stations = loss_db.shape
        station, far_gain = every_one(stations, worlds, devices), np.zeros((worlds, devices))
        return cls(loss_db, position_m, velocity_mps, station, far_gain)


class Receiver:
    """Measures the true conditions, slot after slot."""

    def __init__(self, scenario: Scenario, episodes: Sequence[Episode]) -> None:
        errors, self._draws = scenario.measurement, Draws(episodes, stream=1)
        self._spreads = (
            float(errors.error_db),
            float(errors.position_error_m),
            float(errors.velocity_error_mps),
        )
        self._slot_s = float(scenario.slot_s)
        self._position_m: FloatArray | None = None

    def measure(self, truth: Conditions) -> Measurement:
        """Return this slot's measurement. The first one has the devices at rest."""
        before_m = truth.position_m if self._position_m is None else self._position_m
        self._position_m, (_, devices, links) = truth.position_m, truth.loss_db.shape
        noise = self._draws.coarse_normal(devices, links + 4)
        seen = _with_errors(
            truth.loss_db, truth.position_m, before_m, noise, *self._spreads, self._slot_s
        )
        return Measurement(*seen, truth.station, truth.far_gain)


@compiled
def _with_errors(
    loss_db: FloatArray,
    position_m: FloatArray,
    before_m: FloatArray,
    noise: FloatArray,
    error_db: float,
    error_m: float,
    error_mps: float,
    slot_s: float,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A device's `noise` has a value for each link, two for its place and two for its velocity."""
    worlds, devices, links = loss_db.shape
    seen_db, seen_m, seen_mps = (
        np.empty_like(loss_db),
        np.empty_like(position_m),
        np.empty_like(position_m),
    )
    for w in range(worlds):
        for d in range(devices):
            for link in range(links):
                seen_db[w, d, link] = loss_db[w, d, link] + np.float32(error_db) * noise[w, d, link]
            for axis in range(2):
                true_mps = (position_m[w, d, axis] - before_m[w, d, axis]) / slot_s
                seen_m[w, d, axis] = position_m[w, d, axis] + error_m * noise[w, d, links + axis]
                seen_mps[w, d, axis] = true_mps + error_mps * noise[w, d, links + 2 + axis]
    return seen_db, seen_m, seen_mps


def filter_weight(filter_k: float, slot_s: float) -> float:
    """Return the weight of a slot's measurement in the L3 filter: 2^(-k/4) for each 200 ms."""
    return float(1 - (1 - 2 ** (-filter_k / 4)) ** (slot_s / _FILTER_PERIOD_S))


class L3Filter:
    """Turns measurements into the conditions that devices believe in."""

    def __init__(self, scenario: Scenario, filter_k: float) -> None:
        self._radio = scenario.radio
        self._weight = filter_weight(filter_k, scenario.slot_s)
        self._last: Conditions | None = None

    def believed(self, truth: Conditions, measurement: Measurement) -> Conditions:
        """Return the slot as devices see it. Of `truth` they know their demand and their turn."""
        loss_db, station, last = measurement.loss_db, measurement.station, self._last
        if last and self._weight < 1:
            loss_db = _moving_average(last.loss_db, last.station, loss_db, station, self._weight)
        self._last = truth._replace(
            position_m=measurement.position_m,
            speed_mps=length_m(measurement.velocity_mps),
            station=station,
            loss_db=loss_db,
            sinr=sinr_of(loss_db, measurement.far_gain, self._radio),
            far_gain=measurement.far_gain,
        )
        return self._last


class AverageSinr:
    """Each link's SINR in dB, as a moving average over the slots that devices have seen."""

    def __init__(self) -> None:
        self._last: tuple[FloatArray, IntArray] | None = None

    def after(self, now: Conditions) -> FloatArray:
        sinr_db = now.sinr.astype(np.float32)
        sinr_db += _FAINTEST
        np.multiply(np.log10(sinr_db, out=sinr_db), 10, out=sinr_db)
        if self._last:
            sinr_db = _moving_average(*self._last, sinr_db, now.station, _AVERAGE_WEIGHT)
        self._last = sinr_db, now.station
        return sinr_db


@compiled
def _moving_average(
    held: FloatArray, held_station: IntArray, newest: FloatArray, station: IntArray, weight: float
) -> FloatArray:
    """A link starts afresh when it is to another station, or when its station comes back."""
    old, new, was_to, is_to = held.ravel(), newest.ravel(), held_station.ravel(), station.ravel()
    average = np.empty(len(new), dtype=np.float32)
    for link in range(len(new)):
        moved = old[link] + np.float32(weight) * (new[link] - old[link])
        goes_on = (was_to[link] == is_to[link]) & (old[link] < np.inf)
        average[link] = moved if goes_on else new[link]
    return average.reshape(newest.shape)
