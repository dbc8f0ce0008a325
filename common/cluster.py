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
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from fedslice.common.errors import UserError

_LONGEST_SOCKET_FOLDER = 20  # Ray's socket paths must fit 107 bytes, and it adds most of them
_CONNECT_TIMEOUT_S = 5


def start_ray(address: str | None = None) -> None:
    """Join the cluster at HOST:PORT, or else start a private Ray that stays on loopback.

    It does nothing if Ray is already running. An embedded Ray ends with the program.
    """
    import ray

    if ray.is_initialized():
        return
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is not None:
        _join(address)
        return
    with loopback_environment():
        ray.init(
            address="local",  # without it, Ray joins any cluster that happens to be running
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
        )


@contextmanager
def loopback_environment() -> Iterator[None]:
    """Ray processes started inside this context contact nothing beyond 127.0.0.1.

    Left to itself, Ray finds its address by a route to a public DNS server, and asks the clouds'
    metadata addresses unless ~/ray_bootstrap_config.yaml exists. So its processes get a home of
    their own that holds this file.
    """
    from ray._private import ray_constants

    home = str(_private_home())
    variables = {
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_TMPDIR": home,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # or any busy program starves the workers, and they time out
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # Ray read the last variable when it was imported, which may have been long ago.
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        yield


@functools.cache
def _private_home() -> Path:
    fits = len(tempfile.gettempdir()) <= _LONGEST_SOCKET_FOLDER
    home = Path(tempfile.mkdtemp(prefix="fs-", dir=None if fits else "/tmp"))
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


def _join(address: str) -> None:
    import ray
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise UserError(f"--address {address}: expected HOST:PORT, such as 10.0.0.5:6379")
    AuthenticationTokenLoader.instance().reset_cache()  # it may hold an earlier, embedded Ray's
    try:
        # Ray itself would retry a dead address for minutes.
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ray.exceptions.AuthenticationError) as error:
        raise UserError(f"cannot join a Ray cluster at {address}: {error}") from error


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
