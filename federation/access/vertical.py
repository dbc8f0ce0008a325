"""Vertical aggregation (Liu et al., equations 10 and 11, algorithm 2): the third party's work.

It sees only the devices' reports: no position, channel, replay or weight.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, nested
from fedslice.common.shapley import coalitions, shapley_values
from fedslice.envs.candidates import UNSERVED, Candidates
from fedslice.envs.network import Network
from fedslice.federation.access.offers import NOTHING, Offers, capacity_prices
from fedslice.federation.access.search import (
    annealed_scheme,
    greedy_scheme,
    offer_costs,
    scheme_value,
)

REPORTED_PAIRS = 4
PAIR_BYTES = 2 + 3 * 4  # its number, its value and its two needs
REPORT_BYTES = REPORTED_PAIRS * PAIR_BYTES + 1  # with the answer
REGION_DEVICES = 2500  # the most that are annealed together
_SWEEPS = 100  # of annealing; twice as many gain under 0.1%


class Reports(NamedTuple):
    """Each device's best few pairs, best first, shape (worlds, devices, pairs)."""

    slice: IntArray
    station: IntArray
    value: FloatArray  # above staying unserved; 0 where there is nothing to report
    need_mhz: FloatArray
    need_mbps: FloatArray

    def at(self, index: Any) -> "Reports":
        """Return each array at this index."""
        parts: list[Any] = [each[index] for each in self]
        return Reports(*parts)


@dataclass(frozen=True)
class Valuation:
    """What each service type is worth, as a mean over worlds. Arrays have shape (services,)."""

    shapley: FloatArray
    alone: FloatArray  # the value of its best scheme if no other type were there
    alone_mhz: FloatArray  # the bandwidth that this scheme takes

    @property
    def price_per_mhz(self) -> FloatArray:
        """The value that competition costs a type, over the bandwidth that it would like."""
        return np.maximum(self.alone - self.shapley, 0) / np.maximum(self.alone_mhz, 1e-9)


@compiled
def write_reports(options: Candidates, values: FloatArray) -> tuple[Reports, IntArray]:
    """The devices' side: their reports, and the candidate behind each reported pair."""
    worlds, devices, count = values.shape
    shape = (worlds, devices, REPORTED_PAIRS)
    pair = np.zeros(shape, dtype=np.int64)
    out = Reports(pair, pair.copy(), np.zeros(shape), np.zeros(shape), np.zeros(shape))
    candidate = np.full(shape, UNSERVED)
    for w, d in each_index(worlds, devices):
        for c in range(count):
            value, place = values[w, d, c] - values[w, d, UNSERVED], REPORTED_PAIRS - 1
            if options.allowed[w, d, c] and value > out.value[w, d, place]:
                while place > 0 and value > out.value[w, d, place - 1]:
                    out.value[w, d, place] = out.value[w, d, place - 1]
                    candidate[w, d, place] = candidate[w, d, place - 1]
                    place -= 1
                out.value[w, d, place], candidate[w, d, place] = value, c
        for place in range(REPORTED_PAIRS):
            c = candidate[w, d, place]
            if c != UNSERVED:
                out.slice[w, d, place] = options.slice[w, d, c]
                out.station[w, d, place] = options.station[w, d, c]
                out.need_mhz[w, d, place] = options.need_mhz[w, d, c]
                out.need_mbps[w, d, place] = options.need_mbps[w, d, c]
    return out, candidate


def follow_scheme(schemes: IntArray, candidates: IntArray) -> IntArray:
    """The devices' side again: the third party's answers as actions."""
    chosen = np.take_along_axis(candidates, schemes[..., None], axis=-1)[..., 0]
    return np.where(schemes == NOTHING, UNSERVED, chosen)


@nested
def scheme_scores(totals: FloatArray) -> FloatArray:
    """Equations (10) and (11) for feasible schemes with these summed values.

    The mean in (11) runs over all the other schemes, of which the paper draws a sample.
    """
    centred = totals - totals.mean()
    scores: FloatArray = centred - (centred.sum() - centred) / (len(totals) - 1)
    return scores


def select_schemes(
    reports: Reports, network: Network, price_per_mhz: FloatArray, seed: int
) -> IntArray:
    """Each world's best scheme: for every device one of its reported pairs, or `NOTHING`.

    `price_per_mhz` is the Shapley price of each device's service type.
    """
    worlds, devices, _ = reports.value.shape
    if devices <= REGION_DEVICES:
        return _best_schemes(reports, network, price_per_mhz, seed, _SWEEPS)
    schemes = _best_schemes(reports, network, price_per_mhz, seed, 0)
    for w in range(worlds):
        _improve_by_region(schemes[w], reports.at(w), network, price_per_mhz, seed)
    return schemes


def _improve_by_region(
    scheme: IntArray, reports: Reports, network: Network, price_per_mhz: FloatArray, seed: int
) -> None:
    """Select again, in place, for one region after another, in the room that the others leave.

    Annealing a whole large city would spend most of its time waiting for memory.
    """
    order = network.station_rank[reports.station[:, 0]].argsort(kind="stable")
    left = _adjusted(network, _taken(reports, scheme), -1)
    for region in np.array_split(order, -(-len(order) // REGION_DEVICES)):
        own = reports.at(region)
        before = _taken(own, scheme[region])
        room = _adjusted(left, before, +1)
        as_one_world = own.at(np.newaxis)
        (found,) = _best_schemes(as_one_world, room, price_per_mhz[region], seed, _SWEEPS)
        after = _taken(own, found)
        if after.value.sum() > before.value.sum():
            scheme[region], left = found, _adjusted(room, after, -1)


def _taken(reports: Reports, scheme: IntArray) -> Reports:
    """Return the pairs that one world's scheme gives out, as flat arrays."""
    (served,) = np.nonzero(scheme != NOTHING)
    return reports.at((served, scheme[served]))


def _adjusted(network: Network, taken: Reports, sign: int) -> Network:
    """Return the capacities with these pairs' needs added (+1) or taken away (-1)."""
    pools_mhz, cores_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
    np.add.at(pools_mhz, (taken.slice, taken.station), sign * taken.need_mhz)
    np.add.at(cores_mbps, taken.slice, sign * taken.need_mbps)
    return network._replace(bandwidth_mhz=pools_mhz.clip(0), core_mbps=cores_mbps.clip(0))


@compiled
def _best_schemes(
    reports: Reports, network: Network, price_per_mhz: FloatArray, seed: int, sweeps: int
) -> IntArray:
    worlds, devices, _ = reports.value.shape
    selected, totals = np.empty((worlds, devices), dtype=np.int64), np.empty(3)
    by_service = np.empty((devices, REPORTED_PAIRS))
    for w in range(worlds):
        offers = world_offers(reports, network, w)
        by_capacity = offer_costs(offers, capacity_prices(offers))
        for d, o in each_index(by_service.shape):
            by_service[d, o] = reports.need_mhz[w, d, o] * price_per_mhz[d]
        first, second = greedy_scheme(offers, by_capacity), greedy_scheme(offers, by_service)
        totals[0], totals[1] = scheme_value(offers, first), scheme_value(offers, second)
        start = first if totals[0] >= totals[1] else second
        annealed = annealed_scheme(offers, by_capacity, start, sweeps, seed)
        totals[2] = scheme_value(offers, annealed)
        best = (first, second, annealed)[scheme_scores(totals).argmax()]
        for d in range(devices):
            selected[w, d] = best[d]
    return selected


@nested
def world_offers(reports: Reports, network: Network, w: int) -> Offers:
    stations = network.bandwidth_mhz.shape[1]
    shape = (*reports.value[w].shape, 2)
    resource, need = np.empty(shape, dtype=np.int64), np.empty(shape)
    for d, o in each_index(shape[:2]):
        resource[d, o, 0] = reports.slice[w, d, o] * stations + reports.station[w, d, o]
        resource[d, o, 1] = network.bandwidth_mhz.size + reports.slice[w, d, o]
        need[d, o, 0], need[d, o, 1] = reports.need_mhz[w, d, o], reports.need_mbps[w, d, o]
    capacity = np.concatenate((network.bandwidth_mhz.ravel(), network.core_mbps))
    return Offers(reports.value[w], resource, need, capacity)


def value_services(reports: Reports, network: Network, services: IntArray, count: int) -> Valuation:
    """Shapley values of the service types. A coalition's worth is the value of its best scheme."""
    worth, taken_mhz = np.zeros(2**count), np.zeros(2**count)
    for index, members in enumerate(coalitions(count)):
        theirs = reports._replace(value=reports.value * members[services, None])
        schemes = select_schemes(theirs, network, np.zeros(len(services)), 0)
        taken = schemes[..., None] == np.arange(REPORTED_PAIRS)
        worth[index] = reports.value[taken].sum() / len(schemes)
        taken_mhz[index] = reports.need_mhz[taken].sum() / len(schemes)
    alone = 2 ** np.arange(count)
    return Valuation(shapley_values(worth), worth[alone], taken_mhz[alone])
