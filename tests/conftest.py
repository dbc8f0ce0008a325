import gc
import io
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from fedslice.common.cluster import start_ray

# A shell ignores Ctrl-C in background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Or the tests, and the commands that they start, would join the cluster that it names.
os.environ.pop("RAY_ADDRESS", None)

# Each worker has a core, and the idle threads of numpy and torch would spin on the other's.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Or each command that a test starts would compile the package's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A file stands at the longest of these prefixes that it has. Access control is at one end and
# latency at the other, each with its longest files outermost.
LINE_OF_FILES = (
    "tests/scripts/test_access",
    "tests/scripts/test_examples",
    "tests/policies",
    "tests/scripts/test_two_nodes",
    "tests/scripts",
    "tests/api",
    "tests/envs",
    "tests/federation",
    "tests/explain/access",
    "",
    "tests/api/test_estimator",
    "tests/explain/monitoring",
    "tests/explain/console",
    "tests/explain",
    "tests/scripts/test_latency",
    "tests/scripts/test_installed",
    "tests/federation/latency",
)


class FromBothEnds(LoadFileScheduling):
    """Workers take whole files from opposite ends of `LINE_OF_FILES`, until they meet.

    So one compiles the simulator while the other trains latency models, and neither repeats that.
    """

    def _assign_work_unit(self, node):
        def position(file):
            return LINE_OF_FILES.index(max(filter(file.startswith, LINE_OF_FILES), key=len))

        end = max if int(node.gateway.id.removeprefix("gw")) % 2 else min
        self.workqueue.move_to_end(end(self.workqueue, key=position), last=False)
        super()._assign_work_unit(node)


def pytest_xdist_make_scheduler(config, log):
    return FromBothEnds(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the million objects that importing torch and Ray makes."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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


class Running(subprocess.Popen):
    """A command in the background, leading a session as under a terminal."""

    def wait_for(self, condition, every_s=0.005):
        deadline = time.monotonic() + 180
        while not condition():
            assert self.poll() is None, self.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(every_s)

    def wait_for_change(self, look):
        before = look()
        self.wait_for(lambda: look() != before, every_s=0.025)

    def family(self):
        """The ids and titles of the living processes in its session."""
        command = ["ps", "-o", "pid=,stat=,args=", "-s", str(self.pid)]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        fields = (line.split(maxsplit=2) for line in lines)
        return {int(pid): title for pid, state, title in fields if not state.startswith("Z")}

    def __exit__(self, *error):
        self.kill()
        return super().__exit__(*error)


@dataclass(frozen=True)
class Command:
    """The installed `fedslice` command, run as a process of its own."""

    path: Path
    before: tuple = ()
    after: tuple = ()
    env: dict | None = None

    def start(self, *arguments, **options):
        line = [str(word) for word in (*self.before, self.path, *arguments, *self.after)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return Running(line, start_new_session=True, **{"env": self.env} | pipes | options)

    def run(self, *arguments, status=0, **options):
        with self.start(*arguments, **options) as process:
            printed, said = process.communicate()
        assert process.returncode == status, said
        return subprocess.CompletedProcess(process.args, status, printed, said)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        message = self.run(*arguments, status=2, **options).stderr
        assert "Traceback" not in message
        return message


class CommandInProcess(Command):
    """The same, called in the tests' process, which has done the imports and may have a Ray."""

    def run(self, *arguments, status=0, cwd="."):
        from fedslice.scripts.cli.app import main

        line, notes = [str(word) for word in (self.path, *arguments)], logging.getLogger("fedslice")
        with (
            pytest.MonkeyPatch.context() as patch,
            chdir(cwd),
            redirect_stdout(io.StringIO()) as printed,
            redirect_stderr(io.StringIO()) as said,
        ):
            patch.setattr(sys, "argv", line)
            patch.setattr(notes, "handlers", [])  # `main` sets both for good
            patch.setattr(notes, "propagate", True)
            with pytest.raises(SystemExit) as ended:
                main()
        assert ended.value.code == status, said.getvalue()
        return subprocess.CompletedProcess(line, status, printed.getvalue(), said.getvalue())


@pytest.fixture(scope="session")
def fedslice():
    """For signals, imports, starting Ray, and at least one run of each command."""
    return Command(Path(sys.executable).with_name("fedslice"))


@pytest.fixture(scope="session")
def cli(fedslice):
    """For a command's further runs. Those that need Ray should ask for `ray_running` too."""
    return CommandInProcess(fedslice.path)


@pytest.fixture(scope="session")
def trained_run(ray_running, tmp_path_factory):
    """fdrl with default settings on `paper`."""
    from fedslice.envs.loading import load_scenario
    from fedslice.policies.runs import Run
    from fedslice.policies.training import train

    out = tmp_path_factory.mktemp("fdrl")
    train(Run(scenario=load_scenario("paper")), out)
    return out
