"""Starting Ray. Everything in the product starts it through `start_ray`."""

import atexit
import functools
import logging
import os
import secrets
import shutil
import site
import socket
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from fedslice.common.errors import UserError
from fedslice.common.progress import note

T = TypeVar("T")

_LONGEST_SOCKET_FOLDER = 20  # Ray's socket paths must fit 107 bytes, and it adds most of them
_CONNECT_TIMEOUT_S = 5


def start_ray(address: str | None = None) -> None:
    """Join a Ray cluster, or else start a private Ray that stays on loopback.

    It does nothing if Ray is already running. A private Ray ends with the program.

    Parameters
    ----------
    address
        The cluster's HOST:PORT, "auto" for the cluster that `ray start` last started or joined on
        this machine, or "local" for a private Ray. By default, and for "auto", the environment
        variable RAY_ADDRESS is used if it is set.

    Raises
    ------
    UserError
        If the address is of another kind, such as ray://, or no cluster answers there.
    """
    import ray

    if ray.is_initialized():
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    source = "`address`"
    if address in (None, "auto") and os.environ.get("RAY_ADDRESS"):
        source, address = "RAY_ADDRESS", os.environ["RAY_ADDRESS"]
    if address is not None and address != "local":
        _join(_last_cluster() if address == "auto" else address, source)
        return
    with loopback_environment():
        ray.init(
            address="local",  # without it, Ray joins any cluster that happens to be running
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
        )
    # Nothing scales a private Ray, and its autoscaler would hold up every exit for a second.
    node: Any = ray._private.worker._global_node
    node.kill_monitor(check_alive=False)


@contextmanager
def importing_meanwhile(modules: Sequence[str]) -> Iterator[None]:
    """Import modules while the block waits, as Ray does for most of its start."""
    pool = ThreadPoolExecutor(1)
    for module in modules:
        pool.submit(import_module, module)  # one that fails will fail again where it is used
    try:
        yield
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown()


@contextmanager
def loopback_environment() -> Iterator[None]:
    """Keep the Ray processes that the block starts from contacting anything but 127.0.0.1.

    Left to itself, Ray finds its address by a route to a public DNS server, and asks the clouds'
    metadata addresses unless ~/ray_bootstrap_config.yaml exists. So its processes get a home of
    their own that holds this file.
    """
    from ray._private import ray_constants

    home = str(_private_home())
    variables = {
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ADDRESS": "",
        "RAY_TMPDIR": home,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # or any busy program starves the workers, and they time out
        # Ray's first try at its own object store always fails, and it would wait a second.
        "RAY_raylet_client_connect_timeout_milliseconds": "20",
        "RAY_raylet_client_num_connect_attempts": "1000",
        "RAY_max_direct_call_object_size": str(2**20),  # so that a round's messages skip the store
        "RAY_task_events_report_interval_ms": "0",  # off: only a dashboard would read them
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # Ray read the last variable when it was imported, which may have been long ago.
    was_enabled, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with environment_with(variables):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled


@contextmanager
def environment_with(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables inside the block, and restore the whole environment after it."""
    former = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - former.keys():
            del os.environ[name]
        os.environ.update(former)


@functools.cache
def _private_home() -> Path:
    try:
        fits = len(tempfile.gettempdir()) <= _LONGEST_SOCKET_FOLDER
        home = Path(tempfile.mkdtemp(prefix="fs-", dir=None if fits else "/tmp"))
    except OSError as error:
        raise UserError(
            f"Ray needs a temporary folder ({error}); set TMPDIR to one that can be written, "
            f"with a path of at most {_LONGEST_SOCKET_FOLDER} characters"
        ) from error
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = home / ".ray" / "auth_token"  # Ray would make one too, and announce it on every run
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex(32))
    atexit.register(_stop_and_remove, home)
    return home


def _stop_and_remove(home: Path) -> None:
    import ray

    ray.shutdown(wait_for_processes=True)
    shutil.rmtree(home, ignore_errors=True)


def _last_cluster() -> str:
    """Return the address that `ray start` noted. Ray's own search would find private Rays too."""
    from ray._private.services import find_bootstrap_address

    address: str | None = find_bootstrap_address(None)
    if not address:
        raise UserError("found no Ray cluster on this machine: run `ray start`, or give HOST:PORT")
    return address


def _join(address: str, source: str) -> None:
    import ray
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    if "://" in address:
        raise UserError(
            f"{source} is {address}, and {address.partition('://')[0]}:// addresses are not "
            "supported: fedslice must run on a node of the cluster. Submit it as a Ray job, or "
            "set `address` to the cluster's HOST:PORT, or to local for a private Ray"
        )
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise UserError(f"{source} is {address}: expected auto, local or HOST:PORT")
    AuthenticationTokenLoader.instance().reset_cache()  # it may hold an earlier, embedded Ray's
    try:
        # Ray itself would retry a dead address for minutes.
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"cannot join a Ray cluster at {address} ({source}): {error}") from error
    if source == "RAY_ADDRESS":
        note(f"Joined the Ray cluster at {address}, which RAY_ADDRESS names.")


def on_this_node() -> Any:
    """Return the scheduling strategy that keeps work where the user's paths hold."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


@contextmanager
def running_beside(work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Begin work in another process on this node, and give a function that waits for it.

    Work that is not done when the block ends is stopped.
    """
    import ray

    task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=on_this_node())
    pending = task(lambda: work()).remote()  # Ray takes only a plain function

    def result() -> T:
        try:
            return ray.get(pending)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise UserError(f"a process of Ray's ended early: {error}") from error

    try:
        yield result
    finally:
        ray.cancel(pending, force=True)


def require_resources(needed: Mapping[str, float], purpose: str) -> None:
    """Refuse a request that the cluster cannot meet, on which Ray would wait for ever."""
    import ray

    available = ray.cluster_resources()
    for resource, amount in needed.items():
        if amount > available.get(resource, 0):
            raise UserError(
                f"{purpose} needs {amount:g} of the resource '{resource}', "
                f"and the cluster has {available.get(resource, 0):g}"
            )
