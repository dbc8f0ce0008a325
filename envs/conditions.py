"""All that happens in an episode whatever the devices choose."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import inlined, unsigned
from fedslice.common.errors import UserError
from fedslice.envs.mobility.model import Movement, length_m
from fedslice.envs.parts import checked
from fedslice.envs.radio.channel import Channel
from fedslice.envs.radio.links import NO_LINK, at_stations, link_to
from fedslice.envs.radio.sinr import sinr_of, spectral_efficiency
from fedslice.envs.randomness import Draws, Episode
from fedslice.envs.scenario import Scenario
from fedslice.envs.traffic import BUILT_IN, TrafficModel, stays


class Conditions(NamedTuple):
    """One slot. Arrays have shape (worlds, devices) unless noted."""

    slot: int
    present: BoolArray
    position_m: FloatArray  # (worlds, devices, 2)
    speed_mps: FloatArray
    station: IntArray  # of each link, (worlds, devices, links); see `Links`
    loss_db: FloatArray  # likewise; infinite for a station that is down
    sinr: FloatArray  # likewise, as a ratio; 0 for a station that is down
    far_gain: FloatArray  # of the stations that are not linked, which still interfere
    demand_mbps: FloatArray
    delay_budget_ms: FloatArray
    burst_kbit: FloatArray
    turn_order: IntArray  # the devices in the random order in which they are admitted
    grant_share: FloatArray  # how much spare bandwidth a device takes under `grant: uniform`
    max_efficiency: float

    @property
    def spectral_efficiency(self) -> FloatArray:
        """Of each link, in bit/s/Hz."""
        return spectral_efficiency(self.sinr, self.max_efficiency)

    def sinr_to(self, stations: IntArray) -> FloatArray:
        """Return each device's SINR to one station or, on a last axis, several; 0 with no link."""
        several = np.ascontiguousarray(stations, np.int16).reshape(*self.present.shape, -1)
        return at_stations(self.sinr, self.station, several, 0.0).reshape(stations.shape)

    def sinr_of_device(self, device: int, station: int) -> float:
        """Return the same for one device of the first world."""
        return float(self.sinr[0, device, self.station[0, device] == station].sum())


@inlined
def sinr_to(now: Conditions, w: int, d: int, station: int) -> float:
    link = link_to(now.station, w, d, station)
    return 0.0 if link == NO_LINK else float(now.sinr[w, d, unsigned(link)])


@inlined
def efficiency_to(now: Conditions, w: int, d: int, station: int) -> float:
    return spectral_efficiency(sinr_to(now, w, d, station), now.max_efficiency)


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
    links_at = channel.start_links(draws)
    requirements = traffic.requirements(draws)
    arrival, departure = stays(scenario, draws)
    shape, stations = (len(episodes), scenario.devices), len(channel.layout.stations_m)

    last: Conditions | None = None
    for slot in itertools.count(-1 if scenario.is_measured else 0):
        position_m = checked(movement, "positions", next(positions, None), (*shape, 2))
        moved_m = length_m(position_m - (last.position_m if last else position_m))
        station, loss_db, far_gain = links_at(position_m, moved_m)
        if scenario.outages:
            loss_db = np.where(stations_up(scenario, stations, slot)[station], loss_db, np.inf)
        demand_mbps, delay_budget_ms = checked(
            traffic, "demands and budgets", next(requirements, None), (2, *shape)
        )
        if scenario.traffic.model not in BUILT_IN and demand_mbps.min() <= 0:
            raise UserError(f"{type(traffic).__name__} gave a demand that is not positive")
        lots = draws.uniform(2, scenario.devices)
        last = Conditions(
            slot=slot,
            present=(arrival <= slot) & (slot < departure),
            position_m=position_m,
            speed_mps=moved_m / scenario.slot_s,
            station=station,
            loss_db=loss_db,
            sinr=sinr_of(loss_db, far_gain, scenario.radio),
            far_gain=far_gain,
            demand_mbps=demand_mbps,
            delay_budget_ms=delay_budget_ms,
            burst_kbit=demand_mbps * scenario.traffic.burst_ms,
            turn_order=lots[:, 0].argsort(),
            grant_share=lots[:, 1].copy(),
            max_efficiency=float(scenario.radio.max_spectral_efficiency),
        )
        yield last


def stations_up(scenario: Scenario, stations: int, slot: int) -> BoolArray:
    up = np.ones(stations, dtype=bool)
    for outage in scenario.outages:
        if outage.start_slot <= slot < outage.end_slot:
            up[list(outage.stations)] = False
    return up
