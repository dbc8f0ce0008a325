import os
import socket
import subprocess
import sys

import pytest

from fedslice.common.cluster import require_resources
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


def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        program = f"from fedslice.common.cluster import start_ray; start_ray({address!r})"
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"cannot join a Ray cluster at {address}" in done.stderr
