"""The orchestrator's side of the federation: it hands out tasks and learns only their outcome."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import methodcaller

from fedslice.common.errors import UserError
from fedslice.federation.latency.runtime.hosts import Host, HostLostError, Job, LocalHost
from fedslice.federation.latency.runtime.manager import Loader, Message
from fedslice.federation.latency.tasks import SliceData, T, Task, TaskResult
from fedslice.federation.secure_sum import FixedPoint, add_words

Notify = Callable[[str], None]

_MAX_RESTARTS = 3


class QuorumError(UserError):
    """Too few slices are left to go on."""


class _RoundLostError(Exception):
    """A host was lost, so the masks that it shared will not cancel."""


@dataclass
class HostedSlices:
    """A host, and the way in which it reads its slices' rows, at first and after a restart."""

    host: Host
    loader: Loader
    names: list[str] = field(default_factory=list)
    restarts: int = 0


class Federation:
    """Slices that answer tasks. A round that loses one is run again, with fresh masks and batches.

    `quorum` is the fewest slices with which to go on after a loss; by default, a majority.
    """

    def __init__(
        self,
        placements: Sequence[HostedSlices],
        *,
        secure: bool = True,
        quorum: int | None = None,
        notify: Notify | None = None,
    ) -> None:
        self.secure = secure
        self.left_out: dict[str, str] = {}
        self.notify: Notify = notify or (lambda sentence: None)
        self._placements = list(placements)
        self._sum_numbers = itertools.count()
        self._repeats = 0
        self._keys_agreed = False
        loads = [each.host.start(methodcaller("load", each.loader)) for each in placements]
        for placement, load in zip(placements, loads, strict=True):
            placement.names = load()
        self._quorum = quorum or len(self.names) // 2 + 1
        if self._quorum > len(self.names):
            raise UserError(f"--quorum {quorum} is more than the {len(self.names)} slices")

    @classmethod
    def in_process(cls, slices: Sequence[SliceData], *, secure: bool = True) -> "Federation":
        return cls([HostedSlices(LocalHost(), lambda: slices)], secure=secure)

    @property
    def names(self) -> list[str]:
        """The slices that take part now."""
        hosted = (name for placement in self._placements for name in placement.names)
        return sorted(name for name in hosted if name not in self.left_out)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out[name] = reason
        self._keys_agreed = False
        self.notify(f"Slice '{name}' is left out: {reason}.")

    def run(self, task: Task[T], limit: float = 1e9) -> TaskResult[T]:
        """Run a task at every slice. No entry of an array that a slice sums may exceed `limit`."""
        while True:
            fixed_point = FixedPoint(limit, len(self.names))
            try:
                if not self._keys_agreed:
                    self._agree_on_keys()
                job = methodcaller("answer", task, fixed_point, next(self._sum_numbers))
                return _add_up(self._everywhere(job), fixed_point)
            except _RoundLostError:
                self._repeats += 1
                self._keys_agreed = False

    def _agree_on_keys(self) -> None:
        offers = self._everywhere(methodcaller("offer_keys", self.names, self._repeats))
        if self.secure:
            public_keys = {name: key for offer in offers for name, key in offer.items()}
            self._everywhere(methodcaller("agree", public_keys))
        self._keys_agreed = True

    def _members(self, placement: HostedSlices) -> list[str]:
        return [name for name in placement.names if name not in self.left_out]

    def _everywhere(self, job: Job[T]) -> list[T]:
        started = [(each, each.host.start(job)) for each in self._placements if self._members(each)]
        results, lost = [], []
        for placement, result in started:
            try:
                results.append(result())
            except HostLostError as error:
                names = ", ".join(f"'{name}'" for name in self._members(placement))
                self.notify(f"Lost the manager of {names}: {error}.")
                lost.append(placement)
        for placement in lost:
            self._recover(placement)
        if lost:
            raise _RoundLostError
        return results

    def _recover(self, placement: HostedSlices) -> None:
        members = self._members(placement)
        try:
            placement.restarts += 1
            if placement.restarts > _MAX_RESTARTS:
                raise HostLostError(f"it died {placement.restarts} times")
            placement.host.restart()
            placement.host.start(methodcaller("load", placement.loader))()
            self.notify(f"Restarted the manager of {', '.join(map(repr, members))} with its rows.")
        except (HostLostError, UserError) as error:
            for name in members:
                self.leave_out(name, f"its manager was lost and did not come back ({error})")
            if len(self.names) < self._quorum:
                raise QuorumError(
                    f"{len(self.names)} of the slices are left and the quorum is {self._quorum}; "
                    "bring the others back, then add --resume"
                ) from error


def _add_up(messages: Sequence[Message[T]], fixed_point: FixedPoint) -> TaskResult[T]:
    values = fixed_point.decode(add_words(message.words for message in messages))
    totals, start = {}, 0
    for key, shape in messages[0].shapes.items():
        totals[key] = values[start : start + math.prod(shape)].reshape(shape)
        start += math.prod(shape)
    told = {name: answer for message in messages for name, answer in message.open.items()}
    return TaskResult(totals, {name: told[name] for name in sorted(told)})
