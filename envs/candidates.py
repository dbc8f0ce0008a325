"""The (slice, station) pairs among which a device chooses, and what each would take and give."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled, inlined, nested, unsigned
from fedslice.envs.conditions import Conditions
from fedslice.envs.network import Network
from fedslice.envs.radio.links import NO_LINK, link_to
from fedslice.envs.radio.sinr import spectral_efficiency
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.settings import MAX_STATIONS

UNSERVED = 0  # the candidate that every device always has
NO_PAIR = -1  # as a slice or station index
HANDOFF_KINDS = ("none", "slice", "station", "both")
STATION_HANDOFF = HANDOFF_KINDS.index("station")  # this kind and the next change the station

_SERVED_GAIN = 100.0
_AT_ONCE = 64  # devices whose links fit in the processor's nearest cache
_LINK_BITS = 2 ** MAX_STATIONS.bit_length() - 1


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
    strongest stations, strongest first. The station that last served it is among them, unless it
    has moved so far as to have no link to it.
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


class Device(NamedTuple):
    """What one device's pairs depend on, apart from its channel."""

    demand_mbps: float
    delay_budget_ms: float
    burst_kbit: float
    last_slice: int
    last_station: int


def chosen(values: NDArray[Any], index: IntArray) -> NDArray[Any]:
    """Return each device's entry of `values`, whose last axis runs over candidates."""
    return np.take_along_axis(values, index[..., None], axis=-1)[..., 0]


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

    Under `served`, handoff costs should do little more than break ties.
    """
    bonus = float(scenario.served_bonus)
    return {
        "efficiency": (1.0, 0.0, bonus),
        "throughput": (0.0, 1.0, bonus),
        "served": (0.0, 0.0, bonus + _SERVED_GAIN),
    }[scenario.objective]


@inlined
def gain(weights: tuple[float, float, float], demand_mbps: float, bandwidth_mhz: float) -> float:
    """With the default weights, the flow term of (2): demanded rate over bandwidth used."""
    return weights[0] * demand_mbps / bandwidth_mhz + weights[1] * demand_mbps + weights[2]


@inlined
def handoff_kind(last_slice: int, last_station: int, slice_: int, station: int) -> int:
    """An index into `HANDOFF_KINDS` (Liu et al., table I). The first attach is no handoff."""
    return 0 if last_slice == NO_PAIR else (slice_ != last_slice) + 2 * (station != last_station)


def list_candidates(
    network: Network,
    now: Conditions,
    last: Attachment,
    strongest: int,
    weights: tuple[float, float, float],
) -> Candidates:
    """Return each device's candidates, at its `strongest` stations under these conditions."""
    nearby = _strongest_stations(now.sinr, now.station, last.station, strongest)
    return _candidates_at(network, now, last, *nearby, weights)


def relist(
    network: Network,
    now: Conditions,
    last: Attachment,
    options: Candidates,
    weights: tuple[float, float, float],
) -> Candidates:
    """Return the same pairs in the same order, with their needs and gains on another channel."""
    stations = options.station[..., UNSERVED + 1 :: network.station_slices.shape[1]]
    stations = np.ascontiguousarray(stations)
    relisted = _candidates_at(network, now, last, stations, now.sinr_to(stations), weights)
    return relisted._replace(wait_slots=options.wait_slots)


def without(options: Candidates, devices: BoolArray) -> Candidates:
    """Return the candidates with no pair allowed to these devices."""
    if not devices.any():
        return options
    allowed = options.allowed.copy()
    allowed[devices, UNSERVED + 1 :] = False
    return options._replace(allowed=allowed)


@compiled
def _candidates_at(
    network: Network,
    now: Conditions,
    last: Attachment,
    nearby: IntArray,
    sinr: FloatArray,
    weights: tuple[float, float, float],
) -> Candidates:
    """List the pairs of the stations in `nearby`, (worlds, devices, stations), at these SINRs."""
    (worlds, devices, strongest), places = nearby.shape, network.station_slices.shape[1]
    out = no_pairs((worlds, devices, 1 + strongest * places))
    for w in range(worlds):
        for d in range(devices):
            if not now.present[w, d]:
                continue
            device = device_at(now, last, w, d)
            for rank in range(strongest):
                k = nearby[w, d, rank]
                if k == NO_PAIR:
                    continue
                efficiency = spectral_efficiency(sinr[w, d, rank], now.max_efficiency)
                for place in range(places):
                    j, at = network.station_slices[unsigned(k), place], 1 + rank * places + place
                    if j != NO_PAIR:
                        list_pair(network, device, weights, (w, d, at), j, k, efficiency, out)
    return out


@nested
def no_pairs(shape: tuple[int, int, int]) -> Candidates:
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
    for w in range(shape[0]):
        for d in range(shape[1]):
            out.allowed[w, d, UNSERVED] = True
    return out


@inlined
def device_at(now: Conditions, last: Attachment, w: int, d: int) -> Device:
    wants = now.demand_mbps[w, d], now.delay_budget_ms[w, d], now.burst_kbit[w, d]
    return Device(wants[0], wants[1], wants[2], last.slice[w, d], last.station[w, d])


@inlined
def list_pair(
    network: Network,
    device: Device,
    weights: tuple[float, float, float],
    at: tuple[int, int, int],
    slice_: int,
    station: int,
    efficiency: float,
    out: Candidates,
) -> None:
    """Write one pair `at` a world, device and candidate.

    Its rate is the least that meets (3.3) and (3.5), on a slice that meets (3.4).
    """
    w, d, c = unsigned(at[0]), unsigned(at[1]), unsigned(at[2])
    j, k = unsigned(slice_), unsigned(station)
    demand_mbps, delay_budget_ms, burst_kbit, last_slice, last_station = device
    out.slice[w, d, c], out.station[w, d, c] = j, k
    out.is_last[w, d, c] = (slice_ == last_slice) & (station == last_station)
    radio_budget_ms = delay_budget_ms - network.core_delay_ms[j]
    need_mbps = max(demand_mbps, burst_kbit / radio_budget_ms)
    carries = (radio_budget_ms > 0) & (network.rate_mbps[j] >= demand_mbps)
    if carries & (need_mbps <= network.bandwidth_mhz[j, k] * efficiency):
        need_mhz = need_mbps / efficiency
        kind = handoff_kind(last_slice, last_station, slice_, station)
        out.allowed[w, d, c] = True
        out.need_mhz[w, d, c], out.need_mbps[w, d, c] = need_mhz, need_mbps
        out.gain[w, d, c] = gain(weights, demand_mbps, need_mhz)
        out.handoff_cost[w, d, c] = network.handoff_cost[unsigned(kind)]


@compiled
def _strongest_stations(
    sinr: FloatArray, linked: IntArray, last: IntArray, count: int
) -> tuple[IntArray, FloatArray]:
    """Return stations and their falling SINRs, with the `last` station if there is a link to it."""
    worlds, devices, links = sinr.shape
    shape, bits = (worlds, devices, min(count, links)), sinr.view(np.int64)
    station, theirs = np.empty(shape, dtype=np.int16), np.empty(shape)
    keys, best = np.empty(_AT_ONCE, dtype=np.int64), np.empty((shape[2], _AT_ONCE), dtype=np.int64)
    for w in range(worlds):
        for d in range(devices):
            if d % _AT_ONCE == 0:
                _sort_links(bits[w, d : d + _AT_ONCE], keys, best)
            own = link_to(linked, w, d, last[w, d])
            needs_own = own != NO_LINK
            for place in range(len(best)):
                link = best[place, d % _AT_ONCE] & _LINK_BITS
                needs_own &= link != own
                if needs_own and place == len(best) - 1:
                    link = own
                station[w, d, place] = linked[w, d, unsigned(link)]
                theirs[w, d, place] = sinr[w, d, unsigned(link)]
    return station, theirs


@inlined
def _sort_links(bits: IntArray, keys: IntArray, best: IntArray) -> None:
    """Fill `best`, (places, devices), with the highest of each device's SINRs, given as `bits`.

    Positive floats sort as their bits do. With the link's number put in the lowest bits, the sort
    needs no branch, and so runs on several devices at once.
    """
    devices, links = bits.shape
    for place in range(len(best)):
        for d in range(devices):
            best[place, d] = -1
    for link in range(links):
        for d in range(devices):
            keys[d] = bits[d, link] & ~_LINK_BITS | link
        for place in range(len(best)):
            for d in range(devices):
                held, key = best[place, d], keys[d]
                best[place, d], keys[d] = max(held, key), min(held, key)
