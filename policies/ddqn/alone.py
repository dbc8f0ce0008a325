"""Choosing with no third party."""

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.admission import claim, has_room
from fedslice.envs.candidates import UNSERVED, Candidates
from fedslice.envs.network import Network


@compiled
def choose_alone(
    network: Network, options: Candidates, values: FloatArray, held: BoolArray, turn_order: IntArray
) -> IntArray:
    """Each device takes the pair that it values most among those with room.

    As under `a3`, those that stay go first, and the others then see in turn what is left.
    """
    actions = np.full(turn_order.shape, UNSERVED)
    for w in range(len(actions)):
        free_mhz, free_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for d in turn_order[w]:
            c = values[w, d].argmax()
            if held[w, d] and options.is_last[w, d, c]:
                actions[w, d] = c if claim(options, w, d, c, free_mhz, free_mbps) else UNSERVED
        for d in turn_order[w]:
            if actions[w, d] == UNSERVED:
                for c in range(values.shape[2]):
                    better = values[w, d, c] > values[w, d, actions[w, d]]
                    if better and has_room(options, w, d, c, free_mhz, free_mbps):
                        actions[w, d] = c
                claim(options, w, d, actions[w, d], free_mhz, free_mbps)
    return actions
