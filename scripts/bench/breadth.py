"""Timing every command from a cold start, on small inputs and on large ones."""

import json
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import psutil

from fedslice.common.errors import UserError
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.scripts.bench.measure import Timing

_TABLE_ROWS = {
    "one.csv": 1,
    "usual.csv": 27_413,
    "100k.csv": 100_000,
    "tenfold.csv": 274_130,
    "million.csv": 1_000_000,
}
_SWEEP = {"rounds": 10, "search": {"gamma": {"grid": [0.5, 0.7, 0.8, 0.9]}}}
_TRAIN = "latency train --preset amf"

COMMANDS = (
    "--help",
    "demo --out demo",
    "access scenario paper",
    "access train paper --out run",
    "access train paper --sealed --out sealed",
    "access evaluate run paper",
    "access evaluate a3 paper",
    "access explain run paper --device 3 --slot 50",
    "access export run --device 3 --out exported",
    "access tune sweep.yaml --out sweep",
    "access compare paper --out comparison",
    "access coverage streets --out coverage.png",
    "access train streets --out streets-run",
    "access evaluate streets-run streets",
    f"{_TRAIN} usual.csv --slices 10 --out model",
    f"{_TRAIN} usual.csv --slices 10 --epsilon 1 --out private",
    "latency predict model one.csv --out one-out.csv",
    "latency advise model --given n=300 --sla 30",
    "latency explain model --out report",
    "latency share model --slice slice-01 --out copy",
    "latency score model usual.csv --sla 30",
    "latency update model usual.csv --slice slice-01 --out updated",
)
LARGE_COMMANDS = (
    "access train paper --set devices=500 --out run",
    "access evaluate run paper --set devices=500",
    "access explain run paper --set devices=500 --device 3 --slot 50",
    "access tune large-sweep.yaml --out sweep",
    "access compare paper --devices 500 --seeds 1 --out comparison",
    "access evaluate run city --set devices=1000 --episodes 1",
    "access evaluate run city --set devices=10000 --episodes 1",
    "access train city --set devices=10000 --rounds 1 --out city",
    "access coverage streets --set sites.count=290 --set area_m=[3160,3160] --out coverage.png",
    "access train streets --set devices=3000 --rounds 1 --out streets-run",
    "access evaluate streets-run streets --set devices=3000 --episodes 1",
    f"{_TRAIN} 100k.csv --slices 10 --out model",
    f"{_TRAIN} million.csv --slices 10 --out million",
    f"{_TRAIN} 100k.csv --slices 100 --out hundred",
    "latency predict model million.csv --out million-out.csv",
    "latency explain model usual.csv --out report",
    f"{_TRAIN} tenfold.csv --slices 10 --epsilon 1 --out private",
    "latency share hundred --slice slice-001 --out copy",
    "latency score model tenfold.csv --sla 30",
    "latency update model tenfold.csv --slice slice-01 --out updated",
)


def time_commands(
    commands: Sequence[str], table_rows: Mapping[str, int] = _TABLE_ROWS
) -> Iterator[Timing]:
    """Run the commands in order in one folder, so that each can use what earlier ones wrote."""
    with TemporaryDirectory() as folder:
        for name, rows in table_rows.items():
            if any(name in command.split() for command in commands):
                write_synthetic_amf(Path(folder, name), rows)
        for name, devices in (("sweep.yaml", 50), ("large-sweep.yaml", 500)):
            Path(folder, name).write_text(json.dumps({"set": {"devices": devices}, **_SWEEP}))
        for command in commands:
            yield _timed(command, Path(folder))


def _timed(command: str, folder: Path) -> Timing:
    with TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        arguments = [str(Path(sys.executable).with_name("fedslice")), *command.split()]
        process = psutil.Popen(arguments, cwd=folder, stdout=output, stderr=output)
        while True:
            peak = max(peak, _memory_bytes(process))
            try:
                status = process.wait(0.25)
                break
            except psutil.TimeoutExpired:
                continue
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise UserError(f"`fedslice {command}` failed: {output.read()[-1000:]}")
    return Timing(command, seconds, peak / 2**20)


def _memory_bytes(process: psutil.Process) -> int:
    """Return the bytes that a command and its Ray processes use, counting shared pages once."""
    try:
        return sum(each.memory_full_info().pss for each in (process, *process.children(True)))
    except psutil.Error:  # one has just ended
        return 0
