"""The Ray shell around the slice managers."""

import functools
import os
from collections.abc import Callable
from typing import Any

import ray
import scipy.linalg  # noqa: F401  # brings a BLAS of its own, which the limit on threads must find
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayError, RayTaskError
from threadpoolctl import threadpool_limits

from fedslice.common.cluster import on_this_node
from fedslice.common.errors import UserError
from fedslice.federation.latency.runtime.hosts import HostLostError, Job
from fedslice.federation.latency.runtime.manager import SliceManagers
from fedslice.federation.latency.tasks import T

# Ray takes a minute to notice a cut link, so a host that is slow to answer is asked if it lives.
_PING_AFTER_S = 3
_PING_TIMEOUT_S = 20
_START_TIMEOUT_S = 90
_MAX_SHARED_HOSTS = 8


@ray.remote
class SliceHost:
    """Its second thread answers pings while the first works."""

    def __init__(self) -> None:
        threadpool_limits(1)  # the matrices are small, and idle threads would spin on other hosts
        self._managers = SliceManagers()

    def apply(self, job: Job[T]) -> T:
        return job(self._managers)

    def ping(self) -> None:
        pass


class ActorHost:
    """An actor on the node that has `resource`, or else on this node, where the user's paths hold.

    Ray's own restarts stay off: they would bring back an actor without its rows and keys.
    """

    def __init__(self, resource: str | None = None) -> None:
        self._resource = resource
        self._launch()

    def start(self, job: Job[T]) -> Callable[[], T]:
        result: Callable[[], T] = functools.partial(self._wait, self._actor.apply.remote(job))
        return result

    def restart(self) -> None:
        self.close()
        if self._resource and self._resource not in ray.cluster_resources():
            raise HostLostError(f"no node has the resource '{self._resource}' any more")
        self._launch()

    def close(self) -> None:
        ray.kill(self._actor)

    def _launch(self) -> None:
        placement: dict[str, Any] = {"resources": {self._resource: 0.001}}
        if self._resource is None:
            placement = {"scheduling_strategy": on_this_node()}
        self._actor = SliceHost.options(num_cpus=0, max_concurrency=2, **placement).remote()  # type: ignore[attr-defined]
        self._patience_s = _START_TIMEOUT_S

    def _wait(self, pending: Any) -> Any:
        try:
            while True:
                try:
                    result = ray.get(pending, timeout=_PING_AFTER_S)
                    self._patience_s = _PING_TIMEOUT_S
                    return result
                except GetTimeoutError:
                    ray.get(self._actor.ping.remote(), timeout=self._patience_s)
        except RayTaskError as error:
            if isinstance(error.cause, UserError):
                raise error.cause from None
            raise
        except GetTimeoutError as error:
            raise HostLostError(f"no answer for {self._patience_s} s") from error
        except RayError as error:
            # Ray gives a call that was running the first error, and any later call the second.
            if isinstance(error, OutOfMemoryError) or "low on memory" in str(error):
                raise HostLostError("Ray killed it, as its node ran out of memory") from error
            raise HostLostError("its process or node died") from error


def shared_host_count() -> int:
    """Return the number of actors for the slices that are not pinned to a node."""
    cpus = min(int(ray.cluster_resources().get("CPU", 1)), os.cpu_count() or 1)
    return max(1, min(cpus, _MAX_SHARED_HOSTS))
