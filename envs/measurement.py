"""What devices know of the channel and of their place: a slot late, with errors, and filtered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.envs.conditions import Conditions, moving_average_db
from fedslice.envs.mobility.model import length_m
from fedslice.envs.radio.settings import Radio
from fedslice.envs.radio.sinr import sinr_of, spectral_efficiency
from fedslice.envs.randomness import Draws, Episode
from fedslice.envs.scenario import Scenario

_FILTER_PERIOD_S = 0.2  # TS 38.331, 5.5.3.2, states its weights for this sampling period


class Measurement(NamedTuple):
    """What the devices measured in one slot, errors included."""

    loss_db: FloatArray  # (worlds, devices, stations); infinite for a station that is down
    position_m: FloatArray  # (worlds, devices, 2)
    velocity_mps: FloatArray


class Receiver:
    """Measures the true conditions, slot after slot."""

    def __init__(self, scenario: Scenario, episodes: Sequence[Episode]) -> None:
        self._scenario, self._draws = scenario, Draws(episodes, stream=1)
        self._position_m: FloatArray | None = None

    def measure(self, truth: Conditions) -> Measurement:
        """Return this slot's measurement. The first one has the devices at rest."""
        errors, (_, devices, stations) = self._scenario.measurement, truth.loss_db.shape
        before_m = truth.position_m if self._position_m is None else self._position_m
        self._position_m = truth.position_m
        velocity_mps = (truth.position_m - before_m) / self._scenario.slot_s
        return Measurement(
            truth.loss_db + errors.error_db * self._draws.normal(devices, stations),
            truth.position_m + errors.position_error_m * self._draws.normal(devices, 2),
            velocity_mps + errors.velocity_error_mps * self._draws.normal(devices, 2),
        )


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
        loss_db, last = measurement.loss_db, self._last
        if last and self._weight < 1:
            # A station that comes back starts the filter afresh.
            held_db = np.where(np.isinf(last.loss_db), loss_db, last.loss_db)
            loss_db = self._weight * loss_db + (1 - self._weight) * held_db
        sinr = sinr_of_heard(loss_db, self._radio)
        self._last = Conditions(
            slot=truth.slot,
            present=truth.present,
            position_m=measurement.position_m,
            speed_mps=length_m(measurement.velocity_mps),
            loss_db=loss_db,
            sinr=sinr,
            spectral_efficiency=spectral_efficiency(sinr, self._radio),
            average_sinr_db=moving_average_db(sinr, last),
            demand_mbps=truth.demand_mbps,
            delay_budget_ms=truth.delay_budget_ms,
            burst_kbit=truth.burst_kbit,
            turn_order=truth.turn_order,
            grant_share=truth.grant_share,
        )
        return self._last


def sinr_of_heard(loss_db: FloatArray, radio: Radio) -> FloatArray:
    """Return the SINR that these losses imply. An infinite loss is a station that is not heard."""
    return sinr_of(loss_db, np.ones(loss_db.shape[-1], dtype=bool), radio)
