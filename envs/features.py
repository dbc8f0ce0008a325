"""What a device observes: twelve numbers for each candidate, the inputs of the paper's network."""

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled, each_index, inlined
from fedslice.envs.candidates import NO_PAIR, UNSERVED, Attachment, Candidates
from fedslice.envs.conditions import Conditions
from fedslice.envs.network import Network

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
IMMEDIATE_GAIN = FEATURES.index("immediate gain")
BANDWIDTH_NEEDED = FEATURES.index("bandwidth needed")

# Units that bring each feature to about 1.
GAIN_UNIT = 4.0
BANDWIDTH_UNIT_MHZ = 5.0
_EFFICIENCY_UNIT = 4.0
_UNIT_DB = 20.0
_SPEED_UNIT_MPS = 10.0
_WAIT_UNIT_SLOTS = 3.0


@compiled
def full_features(
    network: Network, now: Conditions, last: Attachment, options: Candidates
) -> FloatArray:
    """Shape (worlds, devices, candidates, features); zeros for a pair that is not allowed.

    A device that goes unserved keeps its last station, so `UNSERVED` shows that station's channel.
    """
    worlds, devices, count = options.allowed.shape
    features = np.zeros((worlds, devices, count, len(FEATURES)), dtype=np.float32)
    for w, d in each_index(worlds, devices):
        best, second = _two_highest(now.sinr[w, d])
        station, lead = NO_PAIR, 0.0
        for c in range(count):
            if not (options.allowed[w, d, c] and now.present[w, d]):
                continue
            j = options.slice[w, d, c]
            k = last.station[w, d] if c == UNSERVED else options.station[w, d, c]
            if k != station:
                station, sinr = k, now.sinr[w, d, k]
                lead_db = 10 * np.log10((sinr + 1e-9) / ((second if sinr == best else best) + 1e-9))
                lead = max(-2.0, min(lead_db / _UNIT_DB, 3.0))
            if k != NO_PAIR:
                features[w, d, c, 1] = now.spectral_efficiency[w, d, k] / _EFFICIENCY_UNIT
                features[w, d, c, 2] = min(now.average_sinr_db[w, d, k] / _UNIT_DB, 3.0)
                features[w, d, c, 3] = lead
            features[w, d, c, 9] = min(now.speed_mps[w, d] / _SPEED_UNIT_MPS, 4.0)
            if c == UNSERVED:
                features[w, d, c, 11] = 1
                continue
            need_mhz, cost = options.need_mhz[w, d, c], options.handoff_cost[w, d, c]
            free_mhz = last.free_mhz[w, j, k] + options.is_last[w, d, c] * last.held_mhz[w, d]
            free_mbps = last.free_mbps[w, j] + (j == last.slice[w, d]) * last.held_mbps[w, d]
            wait_slots = options.wait_slots[w, d, c]
            features[w, d, c, 0] = (options.gain[w, d, c] - cost) / (1 + wait_slots) / GAIN_UNIT
            features[w, d, c, 4] = need_mhz / network.bandwidth_mhz[j, k]
            features[w, d, c, 5] = _room(free_mhz, need_mhz)
            features[w, d, c, 6] = _room(free_mbps, options.need_mbps[w, d, c])
            features[w, d, c, 7] = wait_slots / (_WAIT_UNIT_SLOTS + wait_slots)
            features[w, d, c, 8] = cost / GAIN_UNIT
            features[w, d, c, 10] = need_mhz / BANDWIDTH_UNIT_MHZ
    return features


@inlined
def _room(free: float, need: float) -> float:
    """From -1 when nothing is free, through 0 when the need just fits, towards 1."""
    return (free - need) / (free + need)


@inlined
def _two_highest(values: FloatArray) -> tuple[float, float]:
    best = second = 0.0
    for value in values:
        best, second = max(best, value), max(second, min(best, value))
    return best, second


def paper_features(network: Network, last: Attachment, options: Candidates) -> FloatArray:
    """The paper's state, the current pair and the free bandwidth, with no channel and no demand."""
    world = np.arange(len(last.free_mhz))[:, None, None]
    is_pair = options.allowed & (options.slice != NO_PAIR)
    free_mhz = last.free_mhz[world, options.slice, options.station]
    pool_mhz = network.bandwidth_mhz[options.slice, options.station]
    features = np.zeros((*is_pair.shape, len(FEATURES)), dtype=np.float32)
    features[..., 4] = is_pair * pool_mhz / BANDWIDTH_UNIT_MHZ
    features[..., 5] = is_pair * free_mhz / BANDWIDTH_UNIT_MHZ
    features[..., 8] = options.handoff_cost / GAIN_UNIT  # which shows the current pair
    features[..., UNSERVED, 11] = 1
    return features
