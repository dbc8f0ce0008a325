"""Timing every command and page from a cold start, on small inputs and on large ones."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import psutil
import urllib3

from fedslice.common.errors import UserError
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.scripts.bench.measure import Timing
from fedslice.scripts.bench.source import synthetic_source

_TABLE_ROWS = {"one.csv": 1, "usual.csv": 27_413, "tenfold.csv": 274_130, "million.csv": 1_000_000}
_SEARCH = {"search": {"gamma": {"grid": [0.5, 0.7, 0.8, 0.9]}}}
_SWEEPS = {
    "sweep.yaml": {"set": {"devices": 50}, "rounds": 10, **_SEARCH},
    "large-sweep.yaml": {"set": {"devices": 500}, "rounds": 3, **_SEARCH},
}
_TRAIN = "latency train --preset amf"
_LOOK_AHEAD = "latency train fetched.parquet --target mean --slice-column slice --horizon 5m"
_MODEL_PAGES = ("slices", "prediction", "what-if", "explanations", "health")
#: Of each folder that is served. Curves come last, since they go on working in the background.
_PAGES = {
    "model": _MODEL_PAGES,
    "hundred": _MODEL_PAGES,
    "comparison": ("comparison", "report"),
    "sweep": ("trials",),
    "streets-run": ("map", "curves"),
}

COMMANDS = (
    "--help",
    "demo --out demo",
    "access scenario paper",
    "access scenario streets",
    "access train paper --out run",
    "access train paper --sealed --out sealed",
    "access train paper --method ppo --rounds 5 --out ppo",
    "access evaluate run paper",
    "access evaluate a3 paper",
    "access explain run paper --device 3 --slot 50",
    "access export run --device 3 --out exported",
    "access tune sweep.yaml --out sweep",
    "access compare paper --seeds 1 --out comparison",
    "access coverage streets --out coverage.png",
    "access train streets --out streets-run",
    "access evaluate streets-run streets",
    "access explain streets-run streets --device 3 --slot 50",
    "latency synthesize --rows 27413 --out made.csv",
    "latency template alerts",
    "latency fetch source.yaml --since 46h --out fetched.parquet",
    f"{_TRAIN} usual.csv --slices 10 --out model",
    f"{_TRAIN} usual.csv --slices 10 --epsilon 1 --out private",
    f"{_LOOK_AHEAD} --out ahead",
    "latency predict model one.csv --out one-out.csv",
    "latency advise model --given n=300 --sla 30",
    "latency explain model --out report",
    "latency share model --slice slice-01 --out copy",
    "latency score model usual.csv --sla 30",
    "latency update model usual.csv --slice slice-01 --out updated",
    "serve model comparison sweep streets-run --port 0",
)
LARGE_COMMANDS = (
    "access scenario streets --set sites.count=290 --set area_m=[3160,3160] --set devices=3000",
    "access train paper --set devices=500 --out run",
    "access train paper --set devices=500 --method ppo --rounds 5 --out ppo",
    "access evaluate run paper --set devices=500",
    "access explain run paper --set devices=500 --device 3 --slot 50",
    "access export run --device 3 --out exported",
    "access tune large-sweep.yaml --out sweep",
    "access compare paper --devices 500 --seeds 1 --rounds 5 --episodes 4 --out comparison",
    "access evaluate run city --set devices=1000 --episodes 1",
    "access evaluate run city --set devices=10000 --episodes 1",
    "access train city --set devices=10000 --rounds 1 --out city",
    "access coverage streets --set sites.count=290 --set area_m=[3160,3160] --out coverage.png",
    "access train streets --set devices=3000 --rounds 1 --out streets-run",
    "access evaluate streets-run streets --set devices=3000 --episodes 1",
    "access explain streets-run streets --set devices=3000 --device 3 --slot 50",
    "latency synthesize --rows 274130 --out made.csv",
    "latency fetch source.yaml --since 460h --out fetched.parquet",
    f"{_TRAIN} tenfold.csv --slices 10 --out model",
    f"{_TRAIN} tenfold.csv --slices 100 --out hundred",
    f"{_TRAIN} tenfold.csv --slices 10 --epsilon 1 --out private",
    f"{_LOOK_AHEAD} --out ahead",
    "latency predict model million.csv --sla 30 --out million-out.csv",
    "latency advise hundred --given n=300 --sla 30",
    "latency explain model usual.csv --out report",
    "latency share hundred --slice slice-001 --out copy",
    "latency score model tenfold.csv --sla 30",
    "latency update model tenfold.csv --slice slice-01 --out updated",
    "serve hundred comparison sweep streets-run --port 0",
)


def time_commands(
    commands: Sequence[str], table_rows: Mapping[str, int] = _TABLE_ROWS
) -> Iterator[Timing]:
    """Run the commands in order in one folder, so that each can use what earlier ones wrote."""
    with TemporaryDirectory() as folder, synthetic_source(Path(folder, "source.yaml")):
        for name, rows in table_rows.items():
            if any(name in command.split() for command in commands):
                write_synthetic_amf(Path(folder, name), rows)
        for name, sweep in _SWEEPS.items():
            Path(folder, name).write_text(json.dumps(sweep))
        for command in commands:
            if command.startswith("serve "):
                yield from _served(command, Path(folder))
            else:
                yield _timed(command, Path(folder))


def _started(command: str, folder: Path, **streams: Any) -> psutil.Popen:
    arguments = [str(Path(sys.executable).with_name("fedslice")), *command.split()]
    return psutil.Popen(arguments, cwd=folder, text=True, **streams)


def _served(command: str, folder: Path) -> Iterator[Timing]:
    """Time the console's start, and then the first visit to each page of its folders."""
    pages = [f"results/{name}/{page}" for name in command.split() for page in _PAGES.get(name, ())]
    started = time.perf_counter()
    with _started(command, folder, stdout=subprocess.PIPE) as process:
        try:
            if not (url := re.search(r"http://\S+", process.stdout.readline())):
                raise UserError(f"`fedslice {command}` failed")
            yield Timing(command, time.perf_counter() - started, _memory_bytes(process) / 2**20)
            for page in ("", *pages):
                started = time.perf_counter()
                fetched(url[0] + page)
                seconds = time.perf_counter() - started
                yield Timing(f"serve: /{page}", seconds, _memory_bytes(process) / 2**20)
        finally:
            process.terminate()


def fetched(url: str, body: str | None = None, upload: Path | None = None) -> bytes:
    """Return the console's answer to a GET, a JSON body or a file. An error's would be quick."""
    fields = {"file": (upload.name, upload.read_bytes())} if upload else None
    method = "POST" if body or fields else "GET"
    answer = urllib3.request(method, url, body=body, fields=fields, timeout=None)
    if answer.status != 200:
        raise UserError(f"{url} answered with status {answer.status}")
    return answer.data


def _timed(command: str, folder: Path) -> Timing:
    with TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = _started(command, folder, stdout=output, stderr=output)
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
