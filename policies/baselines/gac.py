"""GAC, the greedy access control of Liu et al., section V."""

import numpy as np

from fedslice.common.arrays import IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.admission import claim, has_room
from fedslice.envs.candidates import UNSERVED, Candidates
from fedslice.envs.network import Network
from fedslice.envs.simulator import Observation
from fedslice.policies.policy import Policy


class MostFreeBandwidth(Policy):
    """Each device takes the allowed pair with the most free bandwidth.

    They choose in turn and see what is left, so that they do not all rush to one pool. The
    order is the same in every slot, which spares them handoffs.
    """

    protocol = "in turn"

    def act(self, observation: Observation) -> IntArray:
        return _choose_in_turn(observation.network, observation.candidates)


@compiled
def _choose_in_turn(network: Network, options: Candidates) -> IntArray:
    worlds, devices, count = options.allowed.shape
    actions = np.full((worlds, devices), UNSERVED)
    for w in range(worlds):
        free_mhz, free_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for d in range(devices):
            most_mhz = 0.0
            for c in range(count):
                pool_mhz = free_mhz[options.slice[w, d, c], options.station[w, d, c]]
                if pool_mhz > most_mhz and has_room(options, w, d, c, free_mhz, free_mbps):
                    actions[w, d], most_mhz = c, pool_mhz
            claim(options, w, d, actions[w, d], free_mhz, free_mbps)
    return actions
