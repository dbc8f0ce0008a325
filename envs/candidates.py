"""The (slice, station) pairs among which a device chooses, and what each would take and give."""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, inlined
from fedslice.envs.conditions import Conditions
from fedslice.envs.network import Network
from fedslice.envs.scenario import Scenario

UNSERVED = 0  # the candidate that every device always has
NO_PAIR = -1  # as a slice or station index
HANDOFF_KINDS = ("none", "slice", "station", "both")


class Attachment(NamedTuple):
    """What the earlier slots left behind. Arrays have shape (worlds, devices) unless noted."""

    slice: IntArray  # of the last pair that served the device, however long ago
    station: IntArray
    held_mhz: FloatArray  # in the last slot; 0 if it went unserved
    held_mbps: FloatArray
    free_mhz: FloatArray  # (worlds, slices, stations)
    free_mbps: FloatArray  # (worlds, slices)


class Candidates(NamedTuple):
    """Arrays of shape (worlds, devices, candidates): `UNSERVED`, then the pairs of the device's
    strongest stations, strongest first. The station that last served it is always among them.
    """

    slice: IntArray
    station: IntArray
    allowed: BoolArray  # the pair meets (3.3) to (3.5) and the need fits its whole pool
    is_last: BoolArray  # it is the last pair that served the device
    need_mhz: FloatArray
    need_mbps: FloatArray
    gain: FloatArray  # under the scenario's objective, if granted just its need
    handoff_cost: FloatArray
    wait_slots: FloatArray  # expected, until the device is registered on the slice

    def immediate_value(self, cost_share: float = 1.0) -> FloatArray:
        """Gain less handoff cost, spread over the slots that it takes to get them."""
        return (self.gain - cost_share * self.handoff_cost) / (1 + self.wait_slots)


def unattached(network: Network, worlds: int, devices: int) -> Attachment:
    return Attachment(
        slice=np.full((worlds, devices), NO_PAIR, dtype=np.int16),
        station=np.full((worlds, devices), NO_PAIR, dtype=np.int16),
        held_mhz=np.zeros((worlds, devices)),
        held_mbps=np.zeros((worlds, devices)),
        free_mhz=np.tile(network.bandwidth_mhz, (worlds, 1, 1)),
        free_mbps=np.tile(network.core_mbps, (worlds, 1)),
    )


def candidate_count(network: Network, strongest: int) -> int:
    stations, slices_on_one = network.station_slices.shape
    return int(1 + min(strongest, stations) * slices_on_one)


def gain_weights(scenario: Scenario) -> tuple[float, float, float]:
    """What a served device earns per bit/s/Hz of flow, per Mbit/s of demand, and outright.

    Being served is worth the best spectral efficiency, so that handoff costs keep their scale.
    """
    bonus = float(scenario.served_bonus)
    return {
        "efficiency": (1.0, 0.0, bonus),
        "throughput": (0.0, 1.0, bonus),
        "served": (0.0, 0.0, bonus + scenario.radio.max_spectral_efficiency),
    }[scenario.objective]


@inlined
def gain(weights: tuple[float, float, float], demand_mbps: float, bandwidth_mhz: float) -> float:
    """With the default weights, the flow term of (2): demanded rate over bandwidth used."""
    return weights[0] * demand_mbps / bandwidth_mhz + weights[1] * demand_mbps + weights[2]


@inlined
def handoff_kind(last_slice: int, last_station: int, slice_: int, station: int) -> int:
    """An index into `HANDOFF_KINDS` (Liu et al., table I). The first attach is no handoff."""
    return 0 if last_slice == NO_PAIR else (slice_ != last_slice) + 2 * (station != last_station)


@compiled
def list_candidates(
    network: Network,
    now: Conditions,
    last: Attachment,
    strongest: int,
    weights: tuple[float, float, float],
) -> Candidates:
    worlds, devices, stations = now.sinr.shape
    nearby = np.empty(min(strongest, stations), dtype=np.int64)
    shape = (worlds, devices, 1 + len(nearby) * network.station_slices.shape[1])
    out = Candidates(
        np.full(shape, NO_PAIR, dtype=np.int16),
        np.full(shape, NO_PAIR, dtype=np.int16),
        np.zeros(shape, dtype=np.bool_),
        np.zeros(shape, dtype=np.bool_),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
    )
    out.allowed[:, :, UNSERVED] = True
    for w, d in each_index(worlds, devices):
        if not now.present[w, d]:
            continue
        _strongest_stations(now.sinr[w, d], last.station[w, d], nearby)
        demand_mbps = now.demand_mbps[w, d]
        for rank, place in each_index(len(nearby), network.station_slices.shape[1]):
            k = nearby[rank]
            j = network.station_slices[k, place]
            if j == NO_PAIR:
                continue
            c = 1 + rank * network.station_slices.shape[1] + place
            out.slice[w, d, c], out.station[w, d, c] = j, k
            out.is_last[w, d, c] = j == last.slice[w, d] and k == last.station[w, d]
            radio_budget_ms = now.delay_budget_ms[w, d] - network.core_delay_ms[j]
            if radio_budget_ms <= 0 or network.rate_mbps[j] < demand_mbps:
                continue
            need_mbps = max(demand_mbps, now.burst_kbit[w, d] / radio_budget_ms)
            if need_mbps > network.bandwidth_mhz[j, k] * now.spectral_efficiency[w, d, k]:
                continue
            need_mhz = need_mbps / now.spectral_efficiency[w, d, k]
            kind = handoff_kind(last.slice[w, d], last.station[w, d], j, k)
            out.allowed[w, d, c] = True
            out.need_mhz[w, d, c], out.need_mbps[w, d, c] = need_mhz, need_mbps
            out.gain[w, d, c] = gain(weights, demand_mbps, need_mhz)
            out.handoff_cost[w, d, c] = network.handoff_cost[kind]
    return out


@inlined
def _strongest_stations(sinr: FloatArray, last_station: int, out: IntArray) -> None:
    """Fill `out` by falling SINR, giving the last place to `last_station` if it would miss out."""
    for station in range(len(sinr)):
        place = min(station, len(out))
        while place > 0 and sinr[out[place - 1]] < sinr[station]:
            if place < len(out):
                out[place] = out[place - 1]
            place -= 1
        if place < len(out):
            out[place] = station
    if last_station != NO_PAIR and last_station not in out:
        out[-1] = last_station
