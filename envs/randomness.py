"""Which episodes are played, and the random numbers behind them."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray

_OWN_STREAMS = 1000
_RESTOCK = 4096  # numbers drawn at once for a world, since each call costs as much as a thousand


class Purpose(IntEnum):
    """Episodes of different purposes never coincide, whatever their seeds."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class Episode(NamedTuple):
    """Names one course of movement, shadowing and demand. No action changes that course."""

    purpose: int
    seed: int
    number: int
    runner: int = 0


def episodes_for(purpose: Purpose, count: int, seed: int = 0) -> list[Episode]:
    return [Episode(int(purpose), seed, number) for number in range(count)]


class Draws:
    """Random arrays whose first axis runs over worlds.

    Each world has a generator of its own, so an episode is the same in any batch. Draws with
    another `stream` are independent of these.
    """

    def __init__(self, episodes: Iterable[Episode], stream: int = 0) -> None:
        self._episodes, self._stream = tuple(episodes), stream
        seeds = ([*episode, stream] if stream else list(episode) for episode in self._episodes)
        self._generators = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self._stock = np.empty((len(self._generators), 0), dtype=np.float32)

    def apart(self, stream: int = 0) -> "Draws":
        """Return draws of their own for the same episodes, whose use changes none of these."""
        return Draws(self._episodes, _OWN_STREAMS * (self._stream + 1) + stream)

    def uniform(self, *shape: int) -> FloatArray:
        """Draw from [0, 1), shape (worlds, *shape)."""
        return self._take(math.prod(shape)).astype(float).reshape(-1, *shape)

    def normal(self, *shape: int) -> FloatArray:
        """Draw standard normals by Box and Muller's method, three times as fast as numpy's."""
        count = math.prod(shape)
        radius = np.sqrt(-2 * np.log(1 - self._take(-(-count // 2))))
        angle = 2 * np.pi * self._take(radius.shape[1])
        pairs = np.hstack([radius * np.cos(angle), radius * np.sin(angle)])
        return pairs[:, :count].reshape(-1, *shape)

    def _take(self, count: int) -> FloatArray:
        if count > self._stock.shape[1]:
            self._stock = np.empty((len(self._stock), max(count, _RESTOCK)), dtype=np.float32)
            for generator, world in zip(self._generators, self._stock, strict=True):
                generator.random(dtype=np.float32, out=world)
        taken, self._stock = self._stock[:, :count], self._stock[:, count:]
        return taken


def between(bounds: Sequence[float] | FloatArray, share: FloatArray) -> FloatArray:
    """Stretch uniform draws in [0, 1) over `bounds`, a lowest and a highest value."""
    values: FloatArray = bounds[0] + share * (bounds[1] - bounds[0])
    return values
