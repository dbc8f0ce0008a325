"""Who is served: constraints (3.1) and (3.2), enforced on every policy alike."""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import each_index, inlined, nested
from fedslice.envs.candidates import (
    NO_PAIR,
    STATION_HANDOFF,
    UNSERVED,
    Attachment,
    Candidates,
    gain,
    handoff_kind,
)
from fedslice.envs.conditions import Conditions, efficiency_to
from fedslice.envs.network import Network
from fedslice.envs.requests import ASKED, FORMER, Requests

_ROUNDING = 1e-9  # a scheme that fits when summed in one order must fit in any other
_OF_STAYERS, _OF_MOVERS, _OF_REFUSED = range(3)  # the turns of admission


class Outcome(NamedTuple):
    """What a slot gave each device, shape (worlds, devices)."""

    served: BoolArray
    slice: IntArray  # NO_PAIR when unserved
    station: IntArray
    bandwidth_mhz: FloatArray
    handoff_kind: IntArray
    handoff_cost: FloatArray
    efficiency: FloatArray  # the device's term of (2)
    reward: FloatArray  # its gain under the scenario's objective, less the handoff cost
    delivered_mbps: FloatArray  # its demand, less what a handover's interruption took
    asked: IntArray  # the candidate that it asked for
    cause: IntArray  # a `Cause`: why it did not get that one
    link_failed: BoolArray  # T310 ran out at the end of the slot


@inlined
def fits(need: float, free: float) -> bool:
    return need <= free + _ROUNDING


@inlined
def claim(
    options: Candidates, w: int, d: int, c: int, free_mhz: FloatArray, free_mbps: FloatArray
) -> bool:
    """Take what candidate c of device d needs from world w's free capacity, if it is there."""
    if not has_room(options, w, d, c, free_mhz, free_mbps):
        return False
    free_mhz[options.slice[w, d, c], options.station[w, d, c]] -= options.need_mhz[w, d, c]
    free_mbps[options.slice[w, d, c]] -= options.need_mbps[w, d, c]
    return True


@inlined
def has_room(
    options: Candidates, w: int, d: int, c: int, free_mhz: FloatArray, free_mbps: FloatArray
) -> bool:
    j, k = options.slice[w, d, c], options.station[w, d, c]
    return bool(
        c != UNSERVED
        and options.allowed[w, d, c]
        and fits(options.need_mhz[w, d, c], free_mhz[j, k])
        and fits(options.need_mbps[w, d, c], free_mbps[j])
    )


@nested
def admit(
    network: Network, now: Conditions, last: Attachment, requests: Requests
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the request that each device gets, and the bandwidth and core rate left free.

    In the slot's random order: first the devices that stay, then those that move, then refused
    movers on the pair that they held. So a joint scheme that fits is admitted whole.
    """
    pairs, (worlds, devices) = requests.pairs, now.present.shape
    granted = np.full((worlds, devices), UNSERVED)
    free_mhz, free_mbps = np.empty_like(last.free_mhz), np.empty_like(last.free_mbps)
    for w in range(worlds):
        pools, cores = free_mhz[w], free_mbps[w]
        _copy(network.bandwidth_mhz.ravel(), pools.ravel())
        _copy(network.core_mbps, cores)
        for turn in range(3):
            c = FORMER if turn == _OF_REFUSED else ASKED
            for d in now.turn_order[w]:
                held = last.held_mhz[w, d] > 0
                if turn == _OF_REFUSED:
                    tries = held and requests.asks[w, d] and granted[w, d] == UNSERVED
                else:
                    tries = (held and pairs.is_last[w, d, ASKED]) == (turn == _OF_STAYERS)
                if tries and requests.registered[w, d, c] and claim(pairs, w, d, c, pools, cores):
                    granted[w, d] = c
    return granted, free_mhz, free_mbps


@inlined
def _copy(values: FloatArray, out: FloatArray) -> None:
    """Assigning to a slice would take numba two seconds to compile."""
    for index in range(len(values)):
        out[index] = values[index]


@nested
def nothing_yet(actions: IntArray) -> Outcome:
    """Return the outcome in which these choices have got no device anything."""
    shape = actions.shape
    return Outcome(
        np.zeros(shape, dtype=np.bool_),
        np.full(shape, NO_PAIR, dtype=np.int16),
        np.full(shape, NO_PAIR, dtype=np.int16),
        np.zeros(shape),
        np.zeros(shape, dtype=np.int8),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        actions.copy(),
        np.zeros(shape, dtype=np.int8),
        np.zeros(shape, dtype=np.bool_),
    )


@nested
def settle(
    now: Conditions,
    last: Attachment,
    options: Candidates,
    admitted: tuple[IntArray, FloatArray, FloatArray],
    out: Outcome,
    weights: tuple[float, float, float],
    uniform_grant: bool,
    interrupted_share: float,
) -> Attachment:
    """Give the admitted devices their bandwidth, and fill in what each earns.

    With `uniform_grant` each in turn adds a random share of what is still free, as in the paper.
    A change of station carries nothing for `interrupted_share` of the slot.
    """
    granted, free_mhz, free_mbps = admitted
    shape = granted.shape
    after = Attachment(
        last.slice.copy(),
        last.station.copy(),
        out.bandwidth_mhz,
        np.zeros(shape),
        free_mhz,
        free_mbps,
    )
    for w, turn in each_index(shape):
        d = now.turn_order[w, turn] if uniform_grant else turn  # memory is read faster in order
        c = granted[w, d]
        if c == UNSERVED:
            continue
        j, k = options.slice[w, d, c], options.station[w, d, c]
        efficiency, bandwidth_mhz = efficiency_to(now, w, d, k), options.need_mhz[w, d, c]
        if uniform_grant:
            spare_mhz = max(0.0, min(free_mhz[w, j, k], free_mbps[w, j] / efficiency))
            extra_mhz = now.grant_share[w, d] * spare_mhz
            free_mhz[w, j, k] -= extra_mhz
            free_mbps[w, j] -= extra_mhz * efficiency
            bandwidth_mhz += extra_mhz
        out.served[w, d] = True
        after.slice[w, d] = out.slice[w, d] = j
        after.station[w, d] = out.station[w, d] = k
        after.held_mhz[w, d], after.held_mbps[w, d] = bandwidth_mhz, bandwidth_mhz * efficiency
        cost = options.handoff_cost[w, d, c]
        out.handoff_kind[w, d] = handoff_kind(last.slice[w, d], last.station[w, d], j, k)
        out.handoff_cost[w, d] = cost
        delivered_mbps = now.demand_mbps[w, d]
        if out.handoff_kind[w, d] >= STATION_HANDOFF:
            delivered_mbps *= 1 - interrupted_share
        out.delivered_mbps[w, d] = delivered_mbps
        out.efficiency[w, d] = delivered_mbps / bandwidth_mhz - cost
        out.reward[w, d] = gain(weights, delivered_mbps, bandwidth_mhz) - cost
    return after
