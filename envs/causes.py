"""Why a device did not get the pair that it asked for."""

from enum import IntEnum

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import each_index, nested
from fedslice.envs.admission import fits
from fedslice.envs.candidates import NO_PAIR, UNSERVED, Candidates
from fedslice.envs.conditions import Conditions, sinr_to
from fedslice.envs.network import Network
from fedslice.envs.radio.links import NO_LINK, link_to
from fedslice.envs.requests import ASKED, Requests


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


@nested
def find_causes(
    network: Network,
    now: Conditions,
    seen: Candidates,
    requests: Requests,
    admitted: tuple[IntArray, FloatArray, FloatArray],
    causes: IntArray,
) -> None:
    """Fill in each device's `Cause`, unless a failure is there already."""
    (granted, free_mhz, _), pairs = admitted, requests.pairs
    for w, d in each_index(causes.shape):
        j, k = pairs.slice[w, d, ASKED], pairs.station[w, d, ASKED]
        if causes[w, d]:
            continue
        if not now.present[w, d]:
            cause = Cause.ABSENT
        elif j == NO_PAIR:
            cause = Cause.NO_USABLE_PAIR
            for c in range(UNSERVED + 1, seen.allowed.shape[2]):
                if seen.allowed[w, d, c]:
                    cause = Cause.DID_NOT_ASK
                    break
        elif granted[w, d] == ASKED:
            cause = Cause.GRANTED
        elif sinr_to(now, w, d, k) == 0 and link_to(now.station, w, d, k) != NO_LINK:
            cause = Cause.STATION_DOWN
        elif (
            network.rate_mbps[j] < now.demand_mbps[w, d]
            or network.core_delay_ms[j] >= now.delay_budget_ms[w, d]
        ):
            cause = Cause.SLICE_UNFIT
        elif not pairs.allowed[w, d, ASKED]:
            cause = Cause.WEAK_SIGNAL
        elif not requests.registered[w, d, ASKED]:
            cause = Cause.REGISTERING
        elif not fits(pairs.need_mhz[w, d, ASKED], free_mhz[w, j, k]):
            cause = Cause.NO_BANDWIDTH
        else:
            cause = Cause.NO_CORE
        causes[w, d] = cause.value
