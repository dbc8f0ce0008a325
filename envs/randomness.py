"""Which episodes are played, and the random numbers behind them."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray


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

    Each world has a generator of its own, so an episode is the same in any batch.
    """

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._generators: Sequence[np.random.Generator] = [
            np.random.Generator(np.random.SFC64(list(episode))) for episode in episodes
        ]

    def uniform(self, *shape: int) -> FloatArray:
        values = np.empty((len(self._generators), *shape))
        for generator, world in zip(self._generators, values, strict=True):
            generator.random(out=world)
        return values

    def normal(self, *shape: int) -> FloatArray:
        values = np.empty((len(self._generators), *shape))
        for generator, world in zip(self._generators, values, strict=True):
            generator.standard_normal(out=world)
        return values


def between(bounds: Sequence[float] | FloatArray, share: FloatArray) -> FloatArray:
    """Stretch uniform draws in [0, 1) over `bounds`, a lowest and a highest value."""
    values: FloatArray = bounds[0] + share * (bounds[1] - bounds[0])
    return values
