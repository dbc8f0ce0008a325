"""Knowing which files of a folder fedslice wrote.

A stored folder has a file list: JSON that maps each relative name to its SHA-256. Release 0.1
wrote one only for policies, so its other folders are recognised here by their content.
"""

import hashlib
import json
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedslice.common.errors import UserError

LIST_SUFFIX = ".fedslice.json"
POLICY_LIST = "checksums.json"

#: Each relative name's SHA-256, or None where the writer kept none.
Checksums = dict[str, str | None]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_file_list(path: Path) -> Checksums:
    """Read a file list, which may name nothing outside its own folder."""
    listed = read_json(path)
    if not listed or any(Path(name).anchor or ".." in Path(name).parts for name in listed):
        raise UserError(f"{path.parent} is damaged: {path.name} is not a list of its files")
    return listed


def read_json(path: Path) -> dict[str, Any]:
    """Return a file's JSON object, which is empty if the file holds anything else or is missing."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return {}
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    return content if isinstance(content, dict) else {}


def stored_folder_of(file: Path) -> Path | None:
    """Return the stored model, run, policy, comparison or sweep that a file is part of, if any."""
    for path in (file.absolute(), file.resolve()):
        for folder in path.parents:
            with suppress(UserError):  # a folder further up may be someone else's, and closed
                if path.relative_to(folder).as_posix() in _stored_names(folder):
                    return folder
    return None


def _stored_names(folder: Path) -> set[str]:
    names = set(_policy_files(folder))
    for file_list in folder.glob(f"[!.]*{LIST_SUFFIX}"):
        names |= {file_list.name, *read_json(file_list)}
    for kind, find in UNLISTED.items():
        if kind not in PLAIN_OUTPUTS and not (folder / f"{kind}{LIST_SUFFIX}").exists():
            names |= set(find(folder))
    return names


def _policy_files(folder: Path) -> list[str]:
    listed = read_json(folder / POLICY_LIST)
    return [POLICY_LIST, *read_file_list(folder / POLICY_LIST)] if "policy.json" in listed else []


def _matching(folder: Path, *patterns: str) -> Checksums:
    files = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): None for path in files}


def _policies_in(folder: Path, policies: list[Path]) -> Checksums:
    files = (policy / name for policy in policies for name in _policy_files(policy))
    return {path.relative_to(folder).as_posix(): None for path in files if path.is_file()}


def _latency_model(folder: Path) -> Checksums:
    head = read_json(folder / "model.json")
    if not {"format_version", "sha256", "model"} <= head.keys():
        return {}
    digests = head["sha256"] if isinstance(head["sha256"], dict) else {}
    parts = ("summaries.json", "weights.safetensors")
    return {"model.json": None} | {name: str(digests.get(name)) for name in parts}


def _latency_checkpoint(folder: Path) -> Checksums:
    found = _matching(folder, "checkpoint.safetensors")
    header = rb'{"__metadata__":{"checkpoint":"{\"format_version\"'
    return {name: None for name in found if header in _start_of(folder / name)}


def _latency_report(folder: Path) -> Checksums:
    if not {"format_version", "importance"} <= read_json(folder / "explanations.json").keys():
        return {}
    return _matching(folder, "explanations.json", "report.html")


def _kpis(folder: Path) -> Checksums:
    header = b"episode,slot,devices,demand(Mbit/s),bandwidth(MHz),"
    found = _matching(folder, "slice-[0-9].csv", "slice-[0-9][0-9].csv")
    return {name: None for name in found if _start_of(folder / name).startswith(header)}


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def _run(folder: Path) -> Checksums:
    if read_json(folder / "run.json").get("kind") != "access-run":
        return {}
    # A copy under another name is the user's: a checkpoint is named for the slots that it has.
    checkpoints = [
        path
        for path in folder.glob("checkpoint_" + "[0-9]" * 9)
        if read_json(path / "policy.json").get("slots_trained") == int(path.name[-9:])
    ]
    return _matching(folder, "run.json", "curve.csv") | _policies_in(folder, checkpoints)


def _comparison(folder: Path) -> Checksums:
    plan = read_json(folder / "comparison.json")
    if plan.get("kind") != "access-comparison":
        return {}
    methods = (re.sub(r"[^\w.+=-]", "_", method) for method in (*plan.get("methods", ()), "bound"))
    name = re.compile(rf"({'|'.join(map(re.escape, methods))})-\d+-(seed|from)\d+")
    trials = [path for path in folder.glob("trials/*") if name.fullmatch(path.name)]
    tables = (f"trials/{trial.name}/{table}.csv" for trial in trials for table in _TRIAL_TABLES)
    figures = (f"figures/{figure}.{kind}" for figure in _FIGURES for kind in ("pdf", "png"))
    top = ("comparison.json", "results.csv", "curves.csv", "report.html")
    return _matching(folder, *top, *tables, *figures) | _policies_in(folder, trials)


def _sweep(folder: Path) -> Checksums:
    if read_json(folder / "sweep.json").get("kind") != "access-sweep":
        return {}
    return _matching(folder, "sweep.json", "trials.csv") | tune_files(folder)


def tune_files(sweep: Path) -> Checksums:
    """Find what Ray Tune wrote in a sweep's folder. It keeps no list, so its names tell."""
    trials = [
        path
        for path in sweep.glob("trials/trial_*")
        if re.fullmatch(r"trial_[0-9a-f]{5}_\d{5}", path.name)
    ]
    patterns = [f"trials/{name}" for name in _TUNE_EXPERIMENT_FILES]
    patterns += [f"trials/{trial.name}/{name}" for trial in trials for name in _TUNE_TRIAL_FILES]
    checkpoints = [path for trial in trials for path in trial.glob("checkpoint_" + "[0-9]" * 6)]
    return _matching(sweep, *patterns) | _policies_in(sweep, checkpoints)


_TRIAL_TABLES = ("results", "curve")
_FIGURES = (
    "figure5-reward",
    "figure6-throughput",
    "figure7-handoff-cost",
    "figure8-efficiency",
    "share-of-bound",
    "served-by-service",
    "learning-curve",
    "figure3-weights",
    "figure4-weights-close-up",
)
_TUNE_EXPERIMENT_FILES = (
    ".validate_storage_marker",
    "basic-variant-state-*[0-9].json",
    "experiment_state-*[0-9].json",
    "trainable.pkl",
    "tuner.pkl",
)
_TUNE_TRIAL_FILES = (
    "error.pkl",
    "error.txt",
    f"events.out.tfevents.*[0-9].{socket.gethostname()}",
    "params.json",
    "params.pkl",
    "progress.csv",
    "result.json",
)

#: For each kind, finds the files that release 0.1 wrote in a folder.
UNLISTED: dict[str, Callable[[Path], Checksums]] = {
    "latency-model": _latency_model,
    "latency-checkpoint": _latency_checkpoint,
    "latency-report": _latency_report,
    "kpis": _kpis,
    "run": _run,
    "comparison": _comparison,
    "sweep": _sweep,
}

#: Kinds that fedslice never opens again. Their list is hidden, so that `kpis/*` is only tables.
PLAIN_OUTPUTS = ("latency-report", "kpis")
