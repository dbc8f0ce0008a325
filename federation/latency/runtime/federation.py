"""The orchestrator's side of the federation: it hands out tasks and learns only their result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import methodcaller

from fedslice.common.errors import UserError
from fedslice.common.progress import Notify, note
from fedslice.federation.latency.runtime.hosts import Host, HostLostError, Job, LocalHost
from fedslice.federation.latency.runtime.manager import Loader, Message
from fedslice.federation.latency.tasks import Division, SliceData, T, Task, TaskResult
from fedslice.federation.secure_sum import FixedPoint, add_words

#: With fewer, a slice that subtracts its own part from a total learns the other's.
MIN_HIDDEN_SLICES = 3

_MAX_RESTARTS = 3


class QuorumError(UserError):
    """Too few slices are left to go on."""


class _RoundLostError(Exception):
    """A host was lost, so the masks that it shared will not cancel."""


@dataclass(frozen=True)
class Terms:
    """What the slices take part under. Training takes these from its `Settings`."""

    division: Division = field(default_factory=Division)
    secure: bool = True
    quorum: int | None = None
    allow_few_slices: bool = False


@dataclass
class HostedSlices:
    """A host, and the way in which it reads its slices' rows, at first and after a restart."""

    host: Host
    loader: Loader
    names: list[str] = field(default_factory=list)
    restarts: int = 0


class Federation:
    """Slices that answer tasks. A round that loses one is run again, with fresh masks and batches.

    The slices read their rows when they are first needed. `across_nodes` says that some of them
    are other parties', so that it takes three to hide each one's part of a sum.
    """

    def __init__(
        self,
        hosted: Sequence[HostedSlices],
        *,
        across_nodes: bool = False,
        notify: Notify | None = None,
    ) -> None:
        self.left_out: dict[str, str] = {}
        self.notify: Notify = notify or note
        self.rounds = 0  # tasks handed out, lost ones included
        self._hosted, self._across_nodes = list(hosted), across_nodes
        self._terms = Terms()
        self._loaded: Division | None = None
        self._repeats = 0
        self._keys_agreed = False

    @classmethod
    def in_process(cls, slices: Sequence[SliceData]) -> "Federation":
        """Return a federation of slices whose rows are at hand, and already divided."""
        return cls([HostedSlices(LocalHost(), lambda _: slices)])

    @property
    def names(self) -> list[str]:
        """The slices that take part now."""
        self.load()
        return sorted(name for each in self._hosted for name in self._members(each))

    @property
    def hides_each_slice(self) -> bool:
        """Whether every sum so far was masked, and had enough slices in it to hide each."""
        return self._terms.secure and len(self.names) >= MIN_HIDDEN_SLICES

    @property
    def quorum(self) -> int:
        """The fewest slices with which to go on after a loss."""
        terms, everyone = self._terms, len(self.names) + len(self.left_out)
        must_hide = self._across_nodes and terms.secure and not terms.allow_few_slices
        if must_hide and min(everyone, terms.quorum or everyone) < MIN_HIDDEN_SLICES:
            raise UserError(
                f"a federation across nodes needs {MIN_HIDDEN_SLICES} slices, and a `quorum` of "
                "as many, or its sums give each slice away; to accept that, add "
                "`allow_few_slices=True`"
            )
        if terms.quorum and terms.quorum > everyone:
            raise UserError(f"`quorum` {terms.quorum} is more than the {everyone} slices")
        return terms.quorum or max(everyone // 2 + 1, MIN_HIDDEN_SLICES if must_hide else 1)

    def agree_to(self, terms: Terms) -> None:
        """Go on under these terms. The slices divide their rows anew if that has changed."""
        self._terms, self._keys_agreed = terms, False

    def run(self, task: Task[T], limit: float = 1e9) -> TaskResult[T]:
        """Run a task at every slice. No entry of an array that a slice sums may exceed `limit`."""
        return self.run_each(lambda _: task, limit)

    def run_each(self, task_for: Callable[[str], Task[T]], limit: float = 1e9) -> TaskResult[T]:
        """Run a task of its own at each slice, so that none is sent what is meant for another."""
        while True:
            if result := self.attempt(task_for, limit):
                return result

    def attempt(self, task_for: Callable[[str], Task[T]], limit: float) -> TaskResult[T] | None:
        """Run the tasks once, and return None if a host was lost meanwhile."""
        fixed_point = FixedPoint(limit, len(self.names))

        def job_for(members: list[str]) -> Job[Message[T]]:
            tasks = {name: task_for(name) for name in members}
            return methodcaller("answer", tasks, fixed_point, self.rounds)

        try:
            if not self._keys_agreed:
                self._check_quorum()
                self._agree_on_keys()
            self.rounds += 1
            return _add_up(self._everywhere(job_for), fixed_point)
        except _RoundLostError:
            self._repeats += 1
            self._keys_agreed = False
            return None

    def load(self) -> None:
        """Have the slices read and divide their rows, unless they have under these terms."""
        division = self._terms.division
        if self._loaded == division:
            return
        living = [each for each in self._hosted if self._members(each) or not each.names]
        loads = [each.host.start(methodcaller("load", each.loader, division)) for each in living]
        try:
            for each, load in zip(living, loads, strict=True):
                each.names = load()
        except HostLostError as error:
            raise UserError(f"a slice manager was lost while it read its file: {error}") from error
        self._loaded = division

    def _check_quorum(self) -> None:
        if len(self.names) < self.quorum:
            raise QuorumError(
                f"{len(self.names)} of the slices are left and the quorum is {self.quorum}; "
                "bring the others back, then add `resume=True`"
            )

    def _agree_on_keys(self) -> None:
        offers = self._everywhere(lambda own: methodcaller("offer_keys", own, self._repeats))
        if self._terms.secure:
            public_keys = {name: key for offer in offers for name, key in offer.items()}
            self._everywhere(lambda _: methodcaller("agree", public_keys))
        self._keys_agreed = True

    def _members(self, hosted: HostedSlices) -> list[str]:
        return [name for name in hosted.names if name not in self.left_out]

    def _everywhere(self, job_for: Callable[[list[str]], Job[T]]) -> list[T]:
        living = [each for each in self._hosted if self._members(each)]
        started = [each.host.start(job_for(self._members(each))) for each in living]
        results, lost = [], []
        for hosted, result in zip(living, started, strict=True):
            try:
                results.append(result())
            except HostLostError as error:
                names = ", ".join(f"'{name}'" for name in self._members(hosted))
                self.notify(f"Lost the manager of {names}: {error}.")
                lost.append(hosted)
        for hosted in lost:
            self._recover(hosted)
        if lost:
            self._check_quorum()
            raise _RoundLostError
        return results

    def _recover(self, hosted: HostedSlices) -> None:
        members = self._members(hosted)
        try:
            hosted.restarts += 1
            if hosted.restarts > _MAX_RESTARTS:
                raise HostLostError(f"it died {hosted.restarts} times")
            hosted.host.restart()
            hosted.host.start(methodcaller("load", hosted.loader, self._terms.division))()
            self.notify(f"Restarted the manager of {', '.join(map(repr, members))} with its rows.")
        except (HostLostError, UserError) as error:
            for name in members:
                self.left_out[name] = f"its manager was lost and did not come back ({error})"
                self.notify(f"Slice '{name}' is left out: {self.left_out[name]}.")


def _add_up(messages: Sequence[Message[T]], fixed_point: FixedPoint) -> TaskResult[T]:
    values = fixed_point.decode(add_words(message.words for message in messages))
    totals, start = {}, 0
    for key, shape in messages[0].shapes.items():
        totals[key] = values[start : start + math.prod(shape)].reshape(shape)
        start += math.prod(shape)
    told = {name: answer for message in messages for name, answer in message.open.items()}
    return TaskResult(totals, {name: told[name] for name in sorted(told)})
