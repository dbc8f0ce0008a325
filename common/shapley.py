"""Exact Shapley values, from the worth of every coalition."""

import math

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray


def coalitions(players: int) -> BoolArray:
    """Return each coalition's members, shape (2**players, players). Row i spells i in binary."""
    return (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(bool)


def shapley_values(worth: FloatArray) -> FloatArray:
    """Return each player's mean marginal contribution over all orders of joining.

    `worth` has shape (..., 2**players), ordered as `coalitions` is. The result has shape
    (..., players) and sums to the worth of everyone less the worth of no one.
    """
    players = worth.shape[-1].bit_length() - 1
    members = coalitions(players)
    others = members.sum(axis=1, keepdims=True) - members
    chance = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    values: FloatArray = worth @ np.where(members, chance[others], -chance[others])
    return values
