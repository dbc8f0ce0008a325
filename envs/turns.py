"""Choosing in turn, with no third party.

First each device that holds a pair says whether it stays. The others then choose one after another
among the pairs that still have room. The order is the slot's random `turn_order`.
"""

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.common.errors import UserError
from fedslice.envs.admission import claim, has_room
from fedslice.envs.candidates import UNSERVED, Candidates
from fedslice.envs.network import Network
from fedslice.envs.observation import Observation


def choose_in_turn(observation: Observation, values: FloatArray) -> IntArray:
    """Have each device take the pair that it values most among those with room, in turn.

    Parameters
    ----------
    observation
        What a policy's `act` was given.
    values
        Of each candidate, shape (worlds, devices, candidates). Only their order matters.

    Returns
    -------
    IntArray
        Actions that fit together, as far as the devices know their needs.

    Raises
    ------
    UserError
        If the values have another shape.
    """
    allowed = observation.candidates.allowed
    if np.shape(values) != allowed.shape:
        raise UserError(f"`values` must have shape {allowed.shape}, not {np.shape(values)}")
    values = np.where(allowed, values, -np.inf).astype(float, order="C", copy=False)
    return take_turns(observation, values, values)[0]


def take_turns(
    seen: Observation, first: FloatArray, second: FloatArray
) -> tuple[IntArray, BoolArray]:
    """Return the actions, given the values by which devices stay and those by which they choose.

    Also return the candidates among which each device chose, which are none for one that stayed.
    """
    held, order = seen.attachment.held_mhz > 0, seen.conditions.turn_order
    return _take_turns(seen.network, seen.candidates, first, second, held, order)


@compiled
def _take_turns(
    network: Network,
    options: Candidates,
    first: FloatArray,
    second: FloatArray,
    held: BoolArray,
    turn_order: IntArray,
) -> tuple[IntArray, BoolArray]:
    actions = np.full(turn_order.shape, UNSERVED)
    offered = np.zeros(first.shape, dtype=np.bool_)
    for w in range(len(actions)):
        free_mhz, free_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for d in turn_order[w]:
            c = first[w, d].argmax()
            if held[w, d] and options.is_last[w, d, c]:
                actions[w, d] = c if claim(options, w, d, c, free_mhz, free_mbps) else UNSERVED
        for d in turn_order[w]:
            if actions[w, d] == UNSERVED:
                offered[w, d, UNSERVED] = True
                for c in range(second.shape[2]):
                    if has_room(options, w, d, c, free_mhz, free_mbps):
                        offered[w, d, c] = True
                        if second[w, d, c] > second[w, d, actions[w, d]]:
                            actions[w, d] = c
                claim(options, w, d, actions[w, d], free_mhz, free_mbps)
    return actions, offered
