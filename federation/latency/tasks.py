"""What a slice holds, and the form of the work that it is handed."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.latency.model.rows import Rows

T = TypeVar("T")


NO_ROWS = Rows(np.empty((0, 0)), np.empty(0))


@dataclass(frozen=True)
class SliceData:
    """A slice's own rows. It never leaves the process that read them."""

    name: str
    training: Rows
    validation: Rows = NO_ROWS
    test: Rows = NO_ROWS
    incomplete_rows: int = 0
    seed: int = 0
    repeats: int = 0  # how many rounds had to be run again; each changes every later draw

    def __post_init__(self) -> None:
        for part in ("validation", "test"):
            if getattr(self, part) is NO_ROWS:
                object.__setattr__(self, part, self.training.take(np.arange(0)))

    def random(self, key: str) -> np.random.Generator:
        """A generator that depends only on the run's seed, the slice and the key."""
        return np.random.default_rng(
            [self.seed, self.repeats, zlib.crc32(self.name.encode()), zlib.crc32(key.encode())]
        )


@dataclass(frozen=True)
class Reply(Generic[T]):
    """A slice's answer: arrays for the secure sum, and whatever it tells in the open."""

    summed: Mapping[str, FloatArray | IntArray] = field(default_factory=dict)
    open: T = cast(T, None)  # noqa: RUF009


@dataclass(frozen=True)
class TaskResult(Generic[T]):
    """All that the orchestrator learns from a task: the totals, and each slice's open answer."""

    totals: dict[str, FloatArray]
    open: dict[str, T]


Task = Callable[[SliceData], Reply[T]]
