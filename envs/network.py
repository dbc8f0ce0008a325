"""The fixed part of a scenario as arrays: which slice has what at which station."""

import math
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

_STRIP_WIDTH = 7  # stations


class Network(NamedTuple):
    """A named tuple, so that compiled loops can take it whole. Symbols are those of Liu et al."""

    bandwidth_mhz: FloatArray  # b_jk, (slices, stations)
    core_mbps: FloatArray  # Omega_j, (slices,)
    core_delay_ms: FloatArray  # T_j
    rate_mbps: FloatArray  # R_j
    station_slices: IntArray  # (stations, most slices on one), padded with -1
    handoff_cost: FloatArray  # by `handoff_kind`
    station_rank: IntArray  # each station's place in an order that keeps neighbours together


def build_network(scenario: Scenario, layout: Layout) -> Network:
    stations = len(layout.stations_m)
    _check_outages(scenario, stations)
    bandwidth_mhz = _bandwidth_mhz(scenario, stations)
    if (is_nowhere := bandwidth_mhz.sum(axis=1) == 0).any():
        raise UserError(
            f"slices.{is_nowhere.argmax()}.bandwidth_mhz: the slice is on no station; give it "
            "bandwidth, or raise spread.slices_per_station"
        )

    present = bandwidth_mhz.T > 0
    first = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]
    by_rule_mbps = scenario.spread.core_mbps_per_mhz * bandwidth_mhz.sum(axis=1)
    slices, cost = scenario.slices, scenario.handoff_cost
    return Network(
        bandwidth_mhz=bandwidth_mhz,
        core_mbps=np.array([s.core_mbps or by_rule_mbps[j] for j, s in enumerate(slices)], float),
        core_delay_ms=np.array([s.core_delay_ms for s in slices], float),
        rate_mbps=np.array([s.rate_mbps for s in slices], float),
        station_slices=np.where(np.take_along_axis(present, first, axis=1), first, -1).copy("C"),
        handoff_cost=np.array([0, cost.slice, cost.station, cost.both], float),
        station_rank=_ranks_by_strip(layout.stations_m),
    )


def _ranks_by_strip(stations_m: FloatArray) -> IntArray:
    """Number the stations northwards, in one strip of the area after another."""
    count = len(stations_m)
    strips = math.ceil(math.sqrt(count) / _STRIP_WIDTH)
    strip = stations_m[:, 0].argsort().argsort() * strips // count
    return np.lexsort((stations_m[:, 1], strip)).argsort()


def _check_outages(scenario: Scenario, stations: int) -> None:
    for index, outage in enumerate(scenario.outages):
        if max(outage.stations) >= stations:
            raise UserError(f"outages.{index}.stations: the stations are 0 to {stations - 1}")


def _bandwidth_mhz(scenario: Scenario, stations: int) -> FloatArray:
    """Return each slice's pool at each station: as listed, or else by the `spread` rule."""
    bandwidth_mhz = np.zeros((len(scenario.slices), stations))
    by_rule = []
    for index, offer in enumerate(scenario.slices):
        if offer.bandwidth_mhz is None:
            by_rule.append(index)
        elif len(offer.bandwidth_mhz) == stations:
            bandwidth_mhz[index] = offer.bandwidth_mhz
        else:
            raise UserError(
                f"slices.{index}.bandwidth_mhz: {len(offer.bandwidth_mhz)} values for {stations} "
                "stations; give one for each, or null to share the stations by the `spread` rule"
            )
    left_mhz = scenario.radio.bandwidth_mhz - bandwidth_mhz.sum(axis=0)
    if left_mhz.min() < -1e-9:
        station = int((left_mhz < -1e-9).argmax())
        raise UserError(
            f"slices: their bandwidth_mhz at station {station} adds up to "
            f"{bandwidth_mhz[:, station].sum():g}, more than radio.bandwidth_mhz"
        )
    sharing = min(scenario.spread.slices_per_station, len(by_rule))
    for turn in range(sharing):
        owners = np.take(by_rule, np.arange(stations) * sharing + turn, mode="wrap")
        bandwidth_mhz[owners, np.arange(stations)] = left_mhz.round(9) / sharing
    return bandwidth_mhz
