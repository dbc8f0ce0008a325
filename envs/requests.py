"""What each device may be given in a slot: the pair that it asked for, or else its former one."""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import BoolArray, IntArray
from fedslice.common.compiled import nested
from fedslice.envs.candidates import (
    NO_PAIR,
    UNSERVED,
    Attachment,
    Candidates,
    device_at,
    list_pair,
    no_pairs,
)
from fedslice.envs.conditions import Conditions, efficiency_to
from fedslice.envs.network import Network

ASKED, FORMER = UNSERVED + 1, UNSERVED + 2  # places in `Requests`; the last is for one that moves


class Requests(NamedTuple):
    pairs: Candidates  # with their needs and gains on the true channel
    registered: BoolArray  # on each pair's slice
    asks: BoolArray  # (worlds, devices): it chose any candidate but `UNSERVED`


@nested
def make_requests(
    network: Network,
    now: Conditions,
    last: Attachment,
    seen: Candidates,
    registered: BoolArray,
    actions: IntArray,
    weights: tuple[float, float, float],
) -> Requests:
    worlds, devices, count = seen.allowed.shape
    shape = (worlds, devices, FORMER + 1)
    out = Requests(no_pairs(shape), np.zeros(shape, np.bool_), np.zeros(actions.shape, np.bool_))
    for w in range(worlds):
        for d in range(devices):
            asked, former = actions[w, d], UNSERVED
            device = device_at(now, last, w, d)
            out.asks[w, d] = asked != UNSERVED
            if asked != UNSERVED and last.held_mhz[w, d] > 0 and not seen.is_last[w, d, asked]:
                for c in range(count):
                    former = c if seen.is_last[w, d, c] else former
            for place in range(ASKED, FORMER + 1):
                c = asked if place == ASKED else former
                j, k = seen.slice[w, d, c], seen.station[w, d, c]
                if j != NO_PAIR:
                    efficiency = efficiency_to(now, w, d, k)
                    list_pair(network, device, weights, (w, d, place), j, k, efficiency, out.pairs)
                    out.registered[w, d, place] = registered[w, d, c]
    return out
