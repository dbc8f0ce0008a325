import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from fedslice.common.cluster import start_ray

# A shell ignores Ctrl-C in background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def ray_running():
    start_ray()


@pytest.fixture(scope="session")
def real_data():
    """Finds a file of the public data sets, which cannot ship with the project."""

    def find(relative):
        if "FEDSLICE_DATA" not in os.environ:
            pytest.skip("FEDSLICE_DATA does not name the folder of real data")
        path = Path(os.environ["FEDSLICE_DATA"], relative)
        assert path.exists(), f"{path} is missing"
        return path

    return find


@pytest.fixture
def addresses_used(tmp_path):
    """Runs a command under strace, and gives each IP address that it or a child bound or called."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")

    def watch(*command, **options):
        log = tmp_path / "calls"
        strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", log]
        subprocess.run([*strace, *map(str, command)], check=True, **options)
        found = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', log.read_text())
        return {"127.0.0.1" if each == "::1" else each.removeprefix("::ffff:") for each in found}

    return watch


class Command:
    """The installed `fedslice` command, run as a process of its own."""

    path = Path(sys.executable).with_name("fedslice")

    def run(self, *arguments, status=0, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)], capture_output=True, text=True, **options
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        message = self.run(*arguments, status=2, **options).stderr
        assert "Traceback" not in message
        return message


@pytest.fixture(scope="session")
def fedslice():
    return Command()


@pytest.fixture(scope="session")
def trained_run(ray_running, tmp_path_factory):
    """fdrl with default settings on `paper`."""
    from fedslice.envs.loading import load_scenario
    from fedslice.policies.runs import Run
    from fedslice.policies.training import train

    out = tmp_path_factory.mktemp("fdrl")
    train(Run(scenario=load_scenario("paper")), out)
    return out
