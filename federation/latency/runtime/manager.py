"""The slices' side of the federation: they run tasks on their own rows and mask what is summed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from fedslice.federation.latency.tasks import Division, SliceData, T, Task
from fedslice.federation.secure_sum import FixedPoint, Party, Words, add_words

Loader = Callable[[Division], Sequence[SliceData]]


@dataclass(frozen=True)
class Message(Generic[T]):
    """Everything that one host sends the orchestrator in answer to a task."""

    words: Words
    shapes: dict[str, tuple[int, ...]]
    open: dict[str, T]


class SliceManagers:
    """The slice managers that live in one process, each with its own rows and its own keys."""

    def __init__(self) -> None:
        self._slices: dict[str, SliceData] = {}
        self._parties: dict[str, Party] = {}

    def load(self, loader: Loader, division: Division) -> list[str]:
        self._slices = {data.name: data for data in loader(division)}
        return list(self._slices)

    def offer_keys(self, members: Sequence[str], repeats: int) -> dict[str, bytes]:
        """Keep only the federation's present members, and give each a fresh key pair."""
        self._slices = {
            name: replace(data, repeats=repeats)
            for name, data in self._slices.items()
            if name in members
        }
        self._parties = {name: Party(name) for name in self._slices}
        return {name: party.public_key for name, party in self._parties.items()}

    def agree(self, public_keys: Mapping[str, bytes]) -> None:
        for party in self._parties.values():
            party.agree(public_keys)

    def answer(
        self, tasks: Mapping[str, Task[T]], fixed_point: FixedPoint, sum_number: int
    ) -> Message[T]:
        masked, shapes, told = [], {}, {}
        for name, data in self._slices.items():
            reply = tasks[name](data)
            shapes = {key: np.shape(array) for key, array in reply.summed.items()}
            values = np.concatenate([[], *map(np.ravel, reply.summed.values())], dtype=float)
            masked.append(self._parties[name].mask(fixed_point.encode(values), sum_number))
            told[name] = reply.open
        return Message(add_words(masked), shapes, told)
