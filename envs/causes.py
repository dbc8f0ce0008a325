"""Why a device did not get the pair that it asked for."""

from enum import IntEnum

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index
from fedslice.envs.admission import fits
from fedslice.envs.candidates import NO_PAIR, UNSERVED, Candidates
from fedslice.envs.conditions import Conditions
from fedslice.envs.network import Network


class Cause(IntEnum):
    """The first of these that applies. A refused device may still be served on its former pair."""

    GRANTED = 0
    ABSENT = 1
    REESTABLISHING = 2
    HANDOVER_FAILED = 3
    NO_USABLE_PAIR = 4
    DID_NOT_ASK = 5
    STATION_DOWN = 6
    SLICE_UNFIT = 7
    WEAK_SIGNAL = 8
    REGISTERING = 9
    NO_BANDWIDTH = 10
    NO_CORE = 11


CAUSE_WORDS = {
    Cause.ABSENT: "it was not in the network",
    Cause.REESTABLISHING: "it was re-establishing its link after a failure",
    Cause.HANDOVER_FAILED: "the handover failed, as the target's signal was under Qout",
    Cause.NO_USABLE_PAIR: "it saw no pair that could carry its demand",
    Cause.DID_NOT_ASK: "it asked for no pair",
    Cause.STATION_DOWN: "the station was down",
    Cause.SLICE_UNFIT: "the slice cannot meet its rate or its delay budget",
    Cause.WEAK_SIGNAL: "the signal was too weak",
    Cause.REGISTERING: "it was still registering on the slice",
    Cause.NO_BANDWIDTH: "the slice had too little bandwidth left at the station",
    Cause.NO_CORE: "the slice had too little core rate left",
}


@compiled
def find_causes(
    network: Network,
    now: Conditions,
    seen: Candidates,
    options: Candidates,
    actions: IntArray,
    admitted: tuple[IntArray, FloatArray, FloatArray],
    unregistered: BoolArray,
) -> IntArray:
    """Return each device's `Cause`, failures apart. `now` and `options` are on the true channel."""
    granted, free_mhz, _ = admitted
    causes = np.empty(actions.shape, dtype=np.int8)
    for w, d in each_index(actions.shape):
        c = actions[w, d]
        j, k = options.slice[w, d, c], options.station[w, d, c]
        if not now.present[w, d]:
            cause = Cause.ABSENT
        elif j == NO_PAIR:
            saw_a_pair = seen.allowed[w, d, UNSERVED + 1 :].any()
            cause = Cause.DID_NOT_ASK if saw_a_pair else Cause.NO_USABLE_PAIR
        elif granted[w, d] == c:
            cause = Cause.GRANTED
        elif now.sinr[w, d, k] == 0:
            cause = Cause.STATION_DOWN
        elif (
            network.rate_mbps[j] < now.demand_mbps[w, d]
            or network.core_delay_ms[j] >= now.delay_budget_ms[w, d]
        ):
            cause = Cause.SLICE_UNFIT
        elif not options.allowed[w, d, c]:
            cause = Cause.WEAK_SIGNAL
        elif unregistered[w, d]:
            cause = Cause.REGISTERING
        elif not fits(options.need_mhz[w, d, c], free_mhz[w, j, k]):
            cause = Cause.NO_BANDWIDTH
        else:
            cause = Cause.NO_CORE
        causes[w, d] = cause.value
    return causes
