"""What a device observes: twelve numbers for each candidate, the inputs of the paper's network."""

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled, inlined, unsigned
from fedslice.envs.candidates import NO_PAIR, UNSERVED, Attachment, Candidates
from fedslice.envs.conditions import Conditions
from fedslice.envs.network import Network
from fedslice.envs.radio.links import NO_LINK, link_to
from fedslice.envs.radio.sinr import spectral_efficiency

FEATURES = (
    "immediate gain",
    "spectral efficiency",
    "average SINR",
    "lead over the best other station",
    "share of the pool needed",
    "room in the pool",
    "room in the core",
    "registration wait",
    "handoff cost",
    "speed",
    "bandwidth needed",
    "is unserved",
)
(
    IMMEDIATE_GAIN,
    _EFFICIENCY,
    _AVERAGE_SINR,
    _LEAD,
    _POOL_SHARE,
    _POOL_ROOM,
    _CORE_ROOM,
    _WAIT,
    _HANDOFF_COST,
    _SPEED,
    BANDWIDTH_NEEDED,
    _IS_UNSERVED,
) = range(len(FEATURES))

# Units that bring each feature to about 1.
GAIN_UNIT = 4.0
BANDWIDTH_UNIT_MHZ = 5.0
EFFICIENCY_UNIT = 4.0
_UNIT_DB = 20.0
_UNITS_PER_LOG = 10 / np.log(10) / _UNIT_DB
_SPEED_UNIT_MPS = 10.0
_WAIT_UNIT_SLOTS = 3.0
_UNLINKED_AVERAGE = -2.0  # as for a station that is down


@compiled
def full_features(
    network: Network, now: Conditions, average_db: FloatArray, last: Attachment, options: Candidates
) -> FloatArray:
    """Return the features, shape (worlds, devices, candidates, 12); zeros if not allowed.

    A device that goes unserved keeps its last station, so `UNSERVED` shows that station's channel.
    """
    worlds, devices, count = options.allowed.shape
    features = np.zeros((worlds, devices, count, len(FEATURES)), dtype=np.float32)
    for w in range(worlds):
        for d in range(devices):
            if now.present[w, d]:
                _describe_channels(now, average_db, last, options, w, d, features)
                _describe_pairs(network, last, options, w, d, features)
    return features


@inlined
def _describe_channels(
    now: Conditions,
    average_db: FloatArray,
    last: Attachment,
    options: Candidates,
    w: int,
    d: int,
    out: FloatArray,
) -> None:
    best = second = 0.0
    for k in range(now.sinr.shape[2]):
        best, second = max(best, now.sinr[w, d, k]), max(second, min(best, now.sinr[w, d, k]))
    speed = min(now.speed_mps[w, d] / _SPEED_UNIT_MPS, 4.0)
    out[w, d, UNSERVED, _IS_UNSERVED] = 1
    described, efficiency, average, lead = NO_PAIR, 0.0, 0.0, 0.0
    for c in range(out.shape[2]):
        if not options.allowed[w, d, c]:
            continue
        station = last.station[w, d] if c == UNSERVED else options.station[w, d, c]
        if station != described:
            described, link = station, link_to(now.station, w, d, station)
            own, average = 0.0, _UNLINKED_AVERAGE
            if link != NO_LINK:
                own = now.sinr[w, d, unsigned(link)]
                average = min(average_db[w, d, unsigned(link)] / _UNIT_DB, 3.0)
            efficiency = spectral_efficiency(own, now.max_efficiency) / EFFICIENCY_UNIT
            rival = second if own == best else best
            lead = max(-2.0, min(np.log((own + 1e-9) / (rival + 1e-9)) * _UNITS_PER_LOG, 3.0))
        out[w, d, c, _EFFICIENCY], out[w, d, c, _AVERAGE_SINR] = efficiency, average
        out[w, d, c, _LEAD], out[w, d, c, _SPEED] = lead, speed


@inlined
def _describe_pairs(
    network: Network, last: Attachment, options: Candidates, w: int, d: int, out: FloatArray
) -> None:
    for c in range(UNSERVED + 1, out.shape[2]):
        if not options.allowed[w, d, c]:
            continue
        j, k = unsigned(options.slice[w, d, c]), unsigned(options.station[w, d, c])
        need_mhz, cost = options.need_mhz[w, d, c], options.handoff_cost[w, d, c]
        free_mhz = last.free_mhz[w, j, k] + options.is_last[w, d, c] * last.held_mhz[w, d]
        free_mbps = last.free_mbps[w, j] + (j == last.slice[w, d]) * last.held_mbps[w, d]
        wait_slots = options.wait_slots[w, d, c]
        out[w, d, c, IMMEDIATE_GAIN] = (options.gain[w, d, c] - cost) / (1 + wait_slots) / GAIN_UNIT
        out[w, d, c, _POOL_SHARE] = need_mhz / network.bandwidth_mhz[j, k]
        out[w, d, c, _POOL_ROOM] = _room(free_mhz, need_mhz)
        out[w, d, c, _CORE_ROOM] = _room(free_mbps, options.need_mbps[w, d, c])
        out[w, d, c, _WAIT] = wait_slots / (_WAIT_UNIT_SLOTS + wait_slots)
        out[w, d, c, _HANDOFF_COST] = cost / GAIN_UNIT
        out[w, d, c, BANDWIDTH_NEEDED] = need_mhz / BANDWIDTH_UNIT_MHZ


@inlined
def _room(free: float, need: float) -> float:
    """Return -1 when nothing is free, 0 when the need just fits, and towards 1 with more room."""
    return (free - need) / (free + need)


def paper_features(network: Network, last: Attachment, options: Candidates) -> FloatArray:
    """Return the paper's state: the current pair and free bandwidth, with no channel or demand."""
    world = np.arange(len(last.free_mhz))[:, None, None]
    is_pair = options.allowed & (options.slice != NO_PAIR)
    free_mhz = last.free_mhz[world, options.slice, options.station]
    pool_mhz = network.bandwidth_mhz[options.slice, options.station]
    features = np.zeros((*is_pair.shape, len(FEATURES)), dtype=np.float32)
    features[..., _POOL_SHARE] = is_pair * pool_mhz / BANDWIDTH_UNIT_MHZ
    features[..., _POOL_ROOM] = is_pair * free_mhz / BANDWIDTH_UNIT_MHZ
    features[..., _HANDOFF_COST] = options.handoff_cost / GAIN_UNIT  # which shows the current pair
    features[..., UNSERVED, _IS_UNSERVED] = 1
    return features
