"""All that happens in an episode whatever the devices choose."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.mobility.model import Movement, length_m
from fedslice.envs.parts import checked
from fedslice.envs.radio.channel import Channel
from fedslice.envs.radio.sinr import sinr_of, spectral_efficiency
from fedslice.envs.randomness import Draws, Episode
from fedslice.envs.scenario import Scenario
from fedslice.envs.traffic import TrafficModel, stays

_AVERAGE_WEIGHT = 0.25  # of the newest slot in the moving average
_FAINTEST = 1e-4  # so that the average soon forgets an outage


class Conditions(NamedTuple):
    """One slot. Arrays have shape (worlds, devices) unless noted."""

    slot: int
    present: BoolArray
    position_m: FloatArray  # (worlds, devices, 2)
    speed_mps: FloatArray
    loss_db: FloatArray  # (worlds, devices, stations); infinite for a station that is down
    sinr: FloatArray  # a ratio, shaped like `loss_db`; 0 for a station that is down
    spectral_efficiency: FloatArray  # in bit/s/Hz, shaped like `sinr`
    average_sinr_db: FloatArray  # a moving average, likewise
    demand_mbps: FloatArray
    delay_budget_ms: FloatArray
    burst_kbit: FloatArray
    turn_order: IntArray  # the devices in the random order in which they are admitted
    grant_share: FloatArray  # how much spare bandwidth a device takes under `grant: uniform`


def unfold(
    scenario: Scenario,
    channel: Channel,
    movement: Movement,
    traffic: TrafficModel,
    episodes: Sequence[Episode],
) -> Iterator[Conditions]:
    """Yield the true slots of these episodes, side by side and without end.

    Where devices act on measurements there is a slot -1, in which they take their first.
    """
    draws = Draws(episodes)
    positions = movement.positions(draws)
    link_loss = channel.start(draws)
    requirements = traffic.requirements(draws)
    arrival, departure = stays(scenario, draws)
    shape, stations = (len(episodes), scenario.devices), len(channel.layout.stations_m)

    last: Conditions | None = None
    for slot in itertools.count(-1 if scenario.is_measured else 0):
        position_m = checked(movement, "positions", next(positions, None), (*shape, 2))
        moved_m = length_m(position_m - (last.position_m if last else position_m))
        transmitting = stations_up(scenario, stations, slot)
        loss_db = link_loss(position_m, moved_m)
        loss_db = checked(channel, "losses", loss_db, (*shape, stations), np.float32)
        if scenario.radio.channel and loss_db.min() < 0:
            raise UserError(f"{type(channel).__name__} gave a loss under 0 dB; is it a gain?")
        if not transmitting.all():
            loss_db = np.where(transmitting, loss_db, np.inf)
        sinr = sinr_of(loss_db, transmitting, scenario.radio)
        demand_mbps, delay_budget_ms = checked(
            traffic, "demands and budgets", next(requirements, None), (2, *shape)
        )
        if demand_mbps.min() <= 0:
            raise UserError(f"{type(traffic).__name__} gave a demand that is not positive")
        lots = draws.uniform(2, scenario.devices)
        last = Conditions(
            slot=slot,
            present=(arrival <= slot) & (slot < departure),
            position_m=position_m,
            speed_mps=moved_m / scenario.slot_s,
            loss_db=loss_db,
            sinr=sinr,
            spectral_efficiency=spectral_efficiency(sinr, scenario.radio),
            average_sinr_db=moving_average_db(sinr, last),
            demand_mbps=demand_mbps,
            delay_budget_ms=delay_budget_ms,
            burst_kbit=demand_mbps * scenario.traffic.burst_ms,
            turn_order=lots[:, 0].argsort(),
            grant_share=lots[:, 1].copy(),
        )
        yield last


def moving_average_db(sinr: FloatArray, last: Conditions | None) -> FloatArray:
    """Return the moving average of each link's SINR, once this slot's is in it."""
    sinr_db = 10 * np.log10(sinr.astype(np.float32) + _FAINTEST)
    average_db = last.average_sinr_db if last else sinr_db
    moved_db: FloatArray = average_db + _AVERAGE_WEIGHT * (sinr_db - average_db)
    return moved_db


def stations_up(scenario: Scenario, stations: int, slot: int) -> BoolArray:
    up = np.ones(stations, dtype=bool)
    for outage in scenario.outages:
        if outage.start_slot <= slot < outage.end_slot:
            up[list(outage.stations)] = False
    return up
