"""What devices offer the third party, and the prices of the capacities for which they compete.

Capacities are numbered in one list: the bandwidth pools of (3.2), then the slices' core rates of
(3.1). Every offer draws on one of each.
"""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import each_index, inlined, nested

NOTHING = -1  # as a device's choice among its offers
_PRICE_STEPS = 40


class Offers(NamedTuple):
    """What the devices of one world would take. An offer whose value is not positive is void."""

    value: FloatArray  # above staying unserved, (devices, offers), best first
    resource: IntArray  # (devices, offers, 2): a pool and a core
    need: FloatArray  # of each of the two
    capacity: FloatArray  # (resources,)


@inlined
def offer_cost(offers: Offers, prices: FloatArray, d: int, o: int) -> float:
    pool, core = offers.resource[d, o, 0], offers.resource[d, o, 1]
    return float(prices[pool] * offers.need[d, o, 0] + prices[core] * offers.need[d, o, 1])


@nested
def capacity_prices(offers: Offers) -> FloatArray:
    """Prices at which devices that each bought their best offer would about fill the capacities.

    They come from subgradient steps on the Lagrangian dual, scaled by what each unit is worth.
    """
    devices, count = offers.value.shape
    resources = len(offers.capacity)
    worth, asked = np.zeros(resources), np.full(resources, 1e-9)
    for d, o, side in each_index(devices, count, 2):
        if offers.value[d, o] > 0:
            worth[offers.resource[d, o, side]] += offers.value[d, o]
            asked[offers.resource[d, o, side]] += offers.need[d, o, side]
    prices, used = np.zeros(resources), np.zeros(resources)
    for step in range(_PRICE_STEPS):
        used[:] = 0
        for d in range(devices):
            choice, best = NOTHING, 0.0
            for o in range(count):
                if offers.value[d, o] <= best:
                    break
                surplus = offers.value[d, o] - offer_cost(offers, prices, d, o)
                if surplus > best:
                    choice, best = o, surplus
            if choice != NOTHING:
                for side in range(2):
                    used[offers.resource[d, choice, side]] += offers.need[d, choice, side]
        stride = 0.2 * 0.93**step
        for r in range(resources):
            excess = min(used[r] / (offers.capacity[r] + 1e-9) - 1, 1.0)
            prices[r] = max(0.0, prices[r] + stride * excess * worth[r] / asked[r])
    return prices
