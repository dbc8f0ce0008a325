"""Where slice managers run: in a Ray actor, or for tests and baselines in the caller's process."""

from collections.abc import Callable
from typing import Protocol

from fedslice.federation.latency.runtime.manager import SliceManagers
from fedslice.federation.latency.tasks import T

Job = Callable[[SliceManagers], T]


class HostLostError(Exception):
    """A host died or stopped answering."""


class Host(Protocol):
    def start(self, job: Job[T]) -> Callable[[], T]:
        """Begin a job. The returned function waits for its result, or raises `HostLostError`."""

    def restart(self) -> None:
        """Replace the process with an empty one, or raise `HostLostError`."""

    def close(self) -> None: ...


class LocalHost:
    def __init__(self) -> None:
        self._managers = SliceManagers()

    def start(self, job: Job[T]) -> Callable[[], T]:
        return lambda: job(self._managers)

    def restart(self) -> None:
        self._managers = SliceManagers()

    def close(self) -> None:
        self.restart()
