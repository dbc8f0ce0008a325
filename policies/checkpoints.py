"""Finding checkpoints, and telling a whole one from a damaged one."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path

from fedslice.common.errors import UserError

POLICY_FILE = "policy.json"
_CHECKSUMS_FILE = "checksums.json"


def checkpoint_folder(run: Path, slots_trained: int) -> Path:
    return run / f"checkpoint_{slots_trained:09d}"


def list_checkpoints(run: Path) -> list[Path]:
    """Those of a run folder or a Tune trial, oldest first."""
    return sorted(path for path in run.glob("checkpoint_[0-9]*") if path.is_dir())


def find_policy_folder(path: Path) -> Path:
    """A checkpoint or exported policy itself, or the newest checkpoint of a run or trial."""
    if (path / POLICY_FILE).exists() or (path / _CHECKSUMS_FILE).exists():
        return path
    if checkpoints := list_checkpoints(path):
        return checkpoints[-1]
    raise UserError(
        f"{path} holds no fedslice policy: expected a run, a Tune trial, a checkpoint or an export"
    )


def write_checksums(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    checksums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    (folder / _CHECKSUMS_FILE).write_text(json.dumps(checksums, indent=1))


def verify_checksums(folder: Path, only: Collection[str] | None = None) -> None:
    """RLlib passes over missing parts of a checkpoint, and a changed byte would go unnoticed."""
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS_FILE).read_bytes()))
        for name in only or checksums:
            if _checksum(folder / name) != checksums.get(name):
                raise ValueError(f"{name} is not as it was written")
    except (OSError, TypeError, ValueError) as error:
        earlier = [path for path in list_checkpoints(folder.parent) if path.name < folder.name]
        advice = f". Move it away to go on from {earlier[-1].name}" if earlier else ""
        raise UserError(f"{folder} is damaged: {error}{advice}") from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
