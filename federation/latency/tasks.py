"""What a slice holds, and the form of the work that it is handed."""

import hashlib
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Literal, TypeVar, cast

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
    held_out: str = "random rows"  # how the validation and test rows were chosen
    period: tuple[float, float] | None = None  # the rows' first and last Unix time
    repeats: int = 0  # how many rounds had to be run again; each changes every later draw

    def __post_init__(self) -> None:
        for part in ("validation", "test"):
            if getattr(self, part) is NO_ROWS:
                object.__setattr__(self, part, self.training.take(np.arange(0)))

    def random(self, key: str) -> np.random.Generator:
        """Return a generator that is the same in every run on these rows with this seed and key.

        Nobody without the rows can replay it. An orchestrator that knew which rows each batch
        held could rebuild them from the summed gradients.
        """
        return np.random.default_rng([self._secret, self.repeats, zlib.crc32(key.encode())])

    @cached_property
    def _secret(self) -> int:
        return secret_of(self.training, f"{self.seed} {self.name}")


def secret_of(rows: Rows, purpose: str) -> int:
    """Return a seed that only the holder of these rows can know."""
    digest = hashlib.sha256(purpose.encode())
    for values in (rows.features, rows.target):
        digest.update(np.ascontiguousarray(values).data)
    return int.from_bytes(digest.digest()[:16])


@dataclass(frozen=True)
class Division:
    """How slices set rows aside for validation and tests.

    `secret` is the default. Differential privacy needs `row-by-row`, in which no row affects
    another's part. `public` is how the runs in format-1 checkpoints were divided.
    """

    seed: int = 0
    method: Literal["secret", "row-by-row", "public"] = "secret"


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
