import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fedslice.common.cluster import require_resources, running_beside
from fedslice.common.errors import UserError

PROGRAM = """
import ray  # imported first, as a user's script would
from fedslice.common.cluster import start_ray
start_ray()
assert ray.get(ray.remote(lambda: 6 * 7).remote()) == 42
import time; time.sleep(3)  # Ray's metadata requests come from a process that starts late
"""


def test_embedded_ray_connects_and_listens_on_loopback_only(addresses_used, tmp_path):
    home, long_temporary = tmp_path / "home", tmp_path / ("t" * 60)
    home.mkdir()
    long_temporary.mkdir()
    environment = {**os.environ, "HOME": str(home), "TMPDIR": str(long_temporary)}
    assert addresses_used(sys.executable, "-c", PROGRAM, env=environment) == {"127.0.0.1"}
    assert list(home.iterdir()) == []


@pytest.mark.parametrize("needed", [{"CPU": 4096}, {"no-such-node": 1}])
def test_resources_that_do_not_exist_are_refused(ray_running, needed):
    with pytest.raises(UserError, match=next(iter(needed))):
        require_resources(needed, "this test")


def test_work_beside_runs_in_another_process_and_raises_its_own_error(ray_running):
    def refuse():
        raise UserError("no such rows")

    with running_beside(os.getpid) as pid:
        assert pid() != os.getpid()
    with running_beside(refuse) as result, pytest.raises(UserError, match=r"^no such rows$"):
        result()
    with running_beside(lambda: os._exit(1)) as result, pytest.raises(UserError, match="early"):
        result()


def test_work_beside_stops_with_its_block(ray_running):
    with running_beside(lambda: time.sleep(60)) as result:
        pass
    with pytest.raises(UserError, match="early"):
        result()


def start_elsewhere(address=None, **variables):
    """What `start_ray` says in a process where Ray is not running yet."""
    program = f"from fedslice.common.cluster import start_ray; start_ray({address!r})"
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | variables
    ).stderr


@pytest.fixture
def dead_address():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def test_an_address_where_nothing_listens_is_named(dead_address):
    assert f"cannot join a Ray cluster at {dead_address}" in start_elsewhere(dead_address)
    assert f"at {dead_address} (RAY_ADDRESS)" in start_elsewhere(RAY_ADDRESS=dead_address)


def test_ray_client_addresses_are_refused_by_name(dead_address):
    assert "ray:// addresses are not supported" in start_elsewhere(f"ray://{dead_address}")


def test_auto_does_not_take_a_private_ray_for_a_cluster(ray_running, tmp_path):
    assert "found no Ray cluster" in start_elsewhere("auto", RAY_TMPDIR=str(tmp_path))


def test_the_tests_ignore_ray_address(dead_address):
    conftest = Path(__file__).parents[1] / "conftest.py"
    program = "import os, runpy, sys; runpy.run_path(sys.argv[1]); print(*os.environ)"
    environment = os.environ | {"RAY_ADDRESS": dead_address}
    printed = subprocess.check_output([sys.executable, "-c", program, conftest], env=environment)
    assert b"PATH" in printed.split()
    assert b"RAY_ADDRESS" not in printed.split()


OUT_OF_MEMORY = """
import time
from fedslice.common.cluster import start_ray
from fedslice.federation.latency.runtime.actors import ActorHost
from fedslice.federation.latency.runtime.hosts import HostLostError
start_ray()
host = ActorHost()
for call in ("running", "later"):
    try:
        host.start(lambda managers: time.sleep(60))()
    except HostLostError as error:
        print(error)
"""


@pytest.mark.slow
def test_a_manager_that_ray_kills_for_memory_is_reported_as_that():
    always_short = {"RAY_memory_usage_threshold": "0.001", "RAY_min_memory_free_bytes": "-1"}
    command = [sys.executable, "-c", OUT_OF_MEMORY]
    printed = subprocess.check_output(command, env=os.environ | always_short, text=True)
    assert printed.count("Ray killed it, as its node ran out of memory") == 2
