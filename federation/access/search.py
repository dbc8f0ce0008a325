"""Building good joint schemes: a multiple-choice multidimensional knapsack, without a solver.

A scheme gives each device one of its offers or `NOTHING`. Every scheme built here is feasible.
"""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import each_index, inlined, nested
from fedslice.federation.access.offers import NOTHING, Offers, offer_cost

_LONGEST_CHAIN = 4  # devices that one move may touch
_HOPELESS = 0.4  # of a typical value: offers this far below a device's best surplus are not tried
_TEMPERATURE = (0.05, 0.02)  # of a typical value, at the start and the end
_PRICE_WEIGHT = (0.8, 0.3)  # likewise: the share of its price at which freed capacity counts


class _Ledger(NamedTuple):
    """A scheme under construction, with who holds what."""

    choice: IntArray  # (devices,)
    free: FloatArray  # (resources,)
    holders: IntArray  # the devices on each resource, in the stretch from `first` to `end`
    first: IntArray
    end: IntArray
    place: IntArray  # where each device stands in `holders`, (devices, 2)


@nested
def _empty_ledger(offers: Offers) -> _Ledger:
    devices, count = offers.value.shape
    first = np.zeros(len(offers.capacity) + 1, dtype=np.int64)
    for d, o, side in each_index(devices, count, 2):
        first[offers.resource[d, o, side] + 1] += 1
    first = np.cumsum(first)
    holders, place = np.empty(first[-1], dtype=np.int64), np.empty((devices, 2), dtype=np.int64)
    return _Ledger(
        np.full(devices, NOTHING), offers.capacity.copy(), holders, first, first.copy(), place
    )


@inlined
def _assign(offers: Offers, ledger: _Ledger, d: int, o: int) -> None:
    """Give device d its offer o in place of what it had, whether or not that fits."""
    held = ledger.choice[d]
    ledger.choice[d] = o
    for side in range(2):
        if held != NOTHING:
            r = offers.resource[d, held, side]
            ledger.free[r] += offers.need[d, held, side]
            ledger.end[r] -= 1
            moved = ledger.holders[ledger.end[r]]
            ledger.holders[ledger.place[d, side]] = moved
            ledger.place[moved, side] = ledger.place[d, side]
        if o != NOTHING:
            r = offers.resource[d, o, side]
            ledger.free[r] -= offers.need[d, o, side]
            ledger.holders[ledger.end[r]] = d
            ledger.place[d, side] = ledger.end[r]
            ledger.end[r] += 1


@inlined
def _take_best(offers: Offers, ledger: _Ledger, cost: FloatArray, weight: float, d: int) -> None:
    """Give an unserved device the offer with room that is worth most after its weighted cost."""
    choice, best = NOTHING, 0.0
    for o in range(offers.value.shape[1]):
        surplus = offers.value[d, o] - weight * cost[d, o]
        if (
            surplus > best
            and offers.need[d, o, 0] <= ledger.free[offers.resource[d, o, 0]]
            and offers.need[d, o, 1] <= ledger.free[offers.resource[d, o, 1]]
        ):
            choice, best = o, surplus
    _assign(offers, ledger, d, choice)


@inlined
def _entry(table: FloatArray, d: int, o: int) -> float:
    return 0.0 if o == NOTHING else float(table[d, o])


@nested
def scheme_value(offers: Offers, scheme: IntArray) -> float:
    total = 0.0
    for d, o in enumerate(scheme):
        total += _entry(offers.value, d, o)
    return total


@nested
def offer_costs(offers: Offers, prices: FloatArray) -> FloatArray:
    cost = np.empty_like(offers.value)
    for d, o in each_index(cost.shape):
        cost[d, o] = offer_cost(offers, prices, d, o)
    return cost


@nested
def greedy_scheme(offers: Offers, cost: FloatArray) -> IntArray:
    """Devices take their best offer after costs, largest surplus first; then any room left."""
    surplus = np.zeros(len(cost))
    for d, o in each_index(cost.shape):
        surplus[d] = max(surplus[d], offers.value[d, o] - cost[d, o])
    order, ledger = np.argsort(-surplus), _empty_ledger(offers)
    for weight in (1.0, 0.0):
        for d in order:
            _assign(offers, ledger, d, NOTHING)
            _take_best(offers, ledger, cost, weight, d)
    return ledger.choice


@inlined
def _uniform(state: IntArray) -> float:
    """A linear congruential draw. numpy's generators take longer to pass in than a search lasts."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 11 & 2**53 - 1) / 2**53)


@inlined
def _make_room(offers: Offers, ledger: _Ledger, chain: IntArray, state: IntArray) -> int:
    """Evict random holders until the first device of `chain` fits, noting each with what it had.

    Returns the chain's length, negated if the device still does not fit.
    """
    d, length = chain[0, 0], 1
    for side in range(2 * (ledger.choice[d] != NOTHING)):
        r = offers.resource[d, ledger.choice[d], side]
        while ledger.free[r] < 0:
            others = ledger.end[r] - ledger.first[r] - 1
            if length == _LONGEST_CHAIN or others == 0:
                return -length
            evicted = ledger.holders[ledger.first[r] + int(_uniform(state) * others)]
            if evicted == d:
                evicted = ledger.holders[ledger.end[r] - 1]
            chain[length, 0], chain[length, 1] = evicted, ledger.choice[evicted]
            length += 1
            _assign(offers, ledger, evicted, NOTHING)
    return length


@inlined
def _loss(offers: Offers, cost: FloatArray, weight: float, d: int, had: int, has: int) -> float:
    saved = _entry(cost, d, had) - _entry(cost, d, has)
    return _entry(offers.value, d, had) - _entry(offers.value, d, has) - weight * saved


@inlined
def _sweep(
    offers: Offers,
    ledger: _Ledger,
    cost: FloatArray,
    moves: IntArray,
    chain: IntArray,
    state: IntArray,
    weight: float,
    temperature: float,
) -> float:
    """Try as many random moves as there are devices, and return the value gained."""
    gained = 0.0
    for _ in range(len(ledger.choice)):
        move = int(_uniform(state) * len(moves))
        d, o = moves[move, 0], moves[move, 1]
        bearable = -temperature * np.log(1 - _uniform(state))  # Metropolis's rule
        if o == ledger.choice[d] or _loss(offers, cost, weight, d, ledger.choice[d], o) > bearable:
            continue
        chain[0, 0], chain[0, 1] = d, ledger.choice[d]
        _assign(offers, ledger, d, o)
        length = _make_room(offers, ledger, chain, state)
        more_value = loss = 0.0
        for link in range(length):
            device, had = chain[link, 0], chain[link, 1]
            if link:
                _take_best(offers, ledger, cost, weight, device)
            has = ledger.choice[device]
            more_value += _entry(offers.value, device, has) - _entry(offers.value, device, had)
            loss += _loss(offers, cost, weight, device, had, has)
        if length > 0 and loss <= bearable:
            gained += more_value
        else:
            for link in range(abs(length)):
                _assign(offers, ledger, chain[link, 0], chain[link, 1])
    return gained


@nested
def annealed_scheme(
    offers: Offers, cost: FloatArray, start: IntArray, sweeps: int, seed: int
) -> IntArray:
    """Improve a scheme by simulated annealing over ejection chains.

    A move puts one device on one offer, evicts whoever is in the way, and lets the evicted take
    the best that is left to them. Freed capacity counts at part of its price, so a move that
    only makes room for a later one can be accepted.
    """
    devices, count = offers.value.shape
    typical = np.maximum(offers.value[:, 0], 0).mean()
    ledger = _empty_ledger(offers)
    moves, listed = np.empty((devices * (count + 1), 2), dtype=np.int64), 0
    for d in range(devices):
        _assign(offers, ledger, d, start[d])
        top = 0.0
        for o in range(count):
            top = max(top, offers.value[d, o] - cost[d, o])
        for o in range(NOTHING, count):
            surplus = _entry(offers.value, d, o) - _entry(cost, d, o)
            if offers.value[d, max(o, 0)] > 0 and surplus >= top - _HOPELESS * typical:
                moves[listed, 0], moves[listed, 1] = d, o
                listed += 1

    chain, state = np.empty((_LONGEST_CHAIN, 2), dtype=np.int64), np.full(1, seed)
    best, lead = start.copy(), 0.0
    for sweep in range(sweeps if listed else 0):
        done = (sweep + 1) / sweeps
        weight = _PRICE_WEIGHT[0] + done * (_PRICE_WEIGHT[1] - _PRICE_WEIGHT[0])
        heat = typical * _TEMPERATURE[0] * (_TEMPERATURE[1] / _TEMPERATURE[0]) ** done
        if done > 0.9:  # settle: only true gains count, and no offer with room stays unused
            weight, heat = 0.0, 1e-9
        lead += _sweep(offers, ledger, cost, moves[:listed], chain, state, weight, heat)
        if lead > 0:
            best, lead = ledger.choice.copy(), 0.0
    return best
