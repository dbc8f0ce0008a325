"""Running a peer (a library that we compare with) whose dependencies conflict with ours."""

import json
import os
import shutil
import subprocess
import venv
from pathlib import Path

from fedslice.common.cluster import loopback_environment
from fedslice.common.errors import UserError

# Flower starts a Ray of its own, which would call out. So a peer gets no network but loopback.
CUT_OFF = ("unshare", "-r", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


def peer_rates(name: str, requirements: list[str], folder: Path, *arguments: object) -> list[float]:
    """Run `peers/NAME.py` in `folder/NAME`, into which the requirements are installed once."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        raise UserError(f"{name} runs cut off from the network, which needs Linux's unshare and ip")
    python, installed = folder.absolute() / name / "bin/python", folder / name / "installed"
    if not installed.exists():
        venv.create(folder / name, with_pip=True)
        _run([python, "-m", "pip", "install", *requirements], f"installing {name}")
        installed.touch()
    script = Path(__file__).with_name("peers") / f"{name}.py"
    with loopback_environment():
        printed = _run([*CUT_OFF, python, "-P", script, *arguments], name)
    rates: list[float] = json.loads(printed.splitlines()[-1])
    return rates


def _run(command: list[object], what: str) -> str:
    environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise UserError(f"{what} failed: {done.stderr[-1000:]}")
    return done.stdout
