"""Which episodes are played, and the random numbers behind them."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled

_OWN_STREAMS = 1000
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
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
        self.worlds = len(self._episodes)
        seeds = ([*episode, stream] if stream else list(episode) for episode in self._episodes)
        self._generators = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
        self._stock = np.empty((len(self._generators), 0), dtype=np.float32)
        self._counters: NDArray[np.uint64] | None = None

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
        pairs = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
        return pairs[:, :count].reshape(-1, *shape)

    def coarse_normal(self, *shape: int) -> FloatArray:
        """Draw among 65,536 quantiles of the standard normal, which reach to 4.3.

        That is several times as fast again, for noise on every link in every slot.
        """
        if self._counters is None:
            self._counters = np.array(
                [each.bit_generator.random_raw() for each in self._generators], dtype=np.uint64
            )
        return _among(normal_quantiles(2**16), self._counters, math.prod(shape)).reshape(-1, *shape)

    def _take(self, count: int) -> FloatArray:
        if count > self._stock.shape[1]:
            self._stock = np.empty((len(self._stock), max(count, _RESTOCK)), dtype=np.float32)
            for generator, world in zip(self._generators, self._stock, strict=True):
                generator.random(dtype=np.float32, out=world)
        taken, self._stock = self._stock[:, :count], self._stock[:, count:]
        return taken


@compiled
def _among(values: FloatArray, counters: NDArray[np.uint64], count: int) -> FloatArray:
    """Draw for each world among 65,536 values, by SplitMix64 (Steele, Lea and Flood, 2014).

    numpy's generators would take a call for each world, which costs more than the drawing.
    """
    drawn = np.empty((len(counters), count), dtype=np.float32)
    words = np.empty(count // 4 + 1, dtype=np.uint64)
    lots = words.view(np.uint16)
    for w in range(len(counters)):
        counter = counters[w]
        for index in range(len(words)):
            counter += _GOLDEN_GAMMA
            mixed = (counter ^ counter >> np.uint64(30)) * _MIXERS[0]
            mixed = (mixed ^ mixed >> np.uint64(27)) * _MIXERS[1]
            words[index] = mixed ^ mixed >> np.uint64(31)
        counters[w] = counter
        for index in range(count):
            drawn[w, index] = values[lots[index]]
    return drawn


@cache
def normal_quantiles(count: int) -> FloatArray:
    """Return the middles of so many equally likely stretches of the standard normal."""
    quantile = NormalDist().inv_cdf
    return np.array([quantile((each + 0.5) / count) for each in range(count)], dtype=np.float32)


def between(bounds: Sequence[float] | FloatArray, share: FloatArray) -> FloatArray:
    """Stretch uniform draws in [0, 1) over `bounds`, a lowest and a highest value."""
    values: FloatArray = bounds[0] + share * (bounds[1] - bounds[0])
    return values
