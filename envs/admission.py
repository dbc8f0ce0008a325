"""Who is served: constraints (3.1) and (3.2), enforced on every policy alike."""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, inlined
from fedslice.envs.candidates import (
    NO_PAIR,
    STATION_HANDOFF,
    UNSERVED,
    Attachment,
    Candidates,
    gain,
    handoff_kind,
)
from fedslice.envs.conditions import Conditions
from fedslice.envs.network import Network

_ROUNDING = 1e-9  # a scheme that fits when summed in one order must fit in any other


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


@compiled
def admit(
    network: Network, now: Conditions, last: Attachment, options: Candidates, actions: IntArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the candidate that each device gets, and the bandwidth and core rate left free.

    In the slot's random order: first the devices that stay, then those that move, then refused
    movers on the pair that they held. So a joint scheme that fits is admitted whole.
    """
    worlds, devices, count = options.allowed.shape
    granted = np.full((worlds, devices), UNSERVED)
    free_mhz = np.empty_like(last.free_mhz)
    free_mbps = np.empty_like(last.free_mbps)
    for w in range(worlds):
        pools, cores = free_mhz[w], free_mbps[w]
        pools[:], cores[:] = network.bandwidth_mhz, network.core_mbps
        for turn_of_stayers in (True, False):
            for d in now.turn_order[w]:
                c = actions[w, d]
                stays = last.held_mhz[w, d] > 0 and options.is_last[w, d, c]
                if stays == turn_of_stayers and claim(options, w, d, c, pools, cores):
                    granted[w, d] = c
        for d in now.turn_order[w]:
            refused = granted[w, d] == UNSERVED and actions[w, d] != UNSERVED
            if refused and last.held_mhz[w, d] > 0:
                for c in range(count):
                    if options.is_last[w, d, c] and claim(options, w, d, c, pools, cores):
                        granted[w, d] = c
    return granted, free_mhz, free_mbps


@compiled
def settle(
    network: Network,
    now: Conditions,
    last: Attachment,
    options: Candidates,
    admitted: tuple[IntArray, FloatArray, FloatArray],
    weights: tuple[float, float, float],
    uniform_grant: bool,
    interrupted_share: float,
) -> tuple[Outcome, Attachment]:
    """Give the admitted devices their bandwidth, and work out what each earns.

    With `uniform_grant` each in turn adds a random share of what is still free, as in the paper.
    A change of station carries nothing for `interrupted_share` of the slot. The caller fills in
    the outcome's last three fields.
    """
    granted, free_mhz, free_mbps = admitted
    shape = granted.shape
    after = Attachment(
        last.slice.copy(),
        last.station.copy(),
        np.zeros(shape),
        np.zeros(shape),
        free_mhz,
        free_mbps,
    )
    out = Outcome(
        granted != UNSERVED,
        np.full(shape, NO_PAIR, dtype=np.int16),
        np.full(shape, NO_PAIR, dtype=np.int16),
        after.held_mhz,
        np.zeros(shape, dtype=np.int8),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        granted,
        np.zeros(shape, dtype=np.int8),
        np.zeros(shape, dtype=np.bool_),
    )
    for w, turn in each_index(shape):
        d = now.turn_order[w, turn]
        c = granted[w, d]
        if c == UNSERVED:
            continue
        j, k = options.slice[w, d, c], options.station[w, d, c]
        efficiency, bandwidth_mhz = now.spectral_efficiency[w, d, k], options.need_mhz[w, d, c]
        if uniform_grant:
            spare_mhz = max(0.0, min(free_mhz[w, j, k], free_mbps[w, j] / efficiency))
            extra_mhz = now.grant_share[w, d] * spare_mhz
            free_mhz[w, j, k] -= extra_mhz
            free_mbps[w, j] -= extra_mhz * efficiency
            bandwidth_mhz += extra_mhz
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
    return out, after
