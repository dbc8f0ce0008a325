"""The state of training in one file, replaced atomically, from which a run resumes exactly."""

import hashlib
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.storage import atomic_path, check_format_version
from fedslice.federation.latency.model.archive import deserialise, serialise
from fedslice.federation.latency.stages.fitting import FitState

FORMAT_VERSION = 1
CHECKPOINT_FILE = "checkpoint.safetensors"

_SAVE_EVERY_S = 2.0


@dataclass
class _Contents:
    identity: dict[str, str] = field(default_factory=dict)  # what must not change on resuming
    fits: dict[str, FitState] = field(default_factory=dict)


class Checkpoint:
    """Each network's latest state. Without a folder it is kept in memory only."""

    def __init__(self, folder: Path | None = None, *, resume: bool = False) -> None:
        self._path = folder / CHECKPOINT_FILE if folder else None
        self._contents = _Contents()
        if resume and self._path and self._path.exists():
            self._contents = _read(self._path)
        self._saved_at, self._unsaved = time.monotonic(), False

    def claim(self, identity: dict[str, Any]) -> None:
        """Refuse to go on from a run on other data or with other settings."""
        digests = {key: _digest(value) for key, value in identity.items()}
        for key, earlier in self._contents.identity.items():
            if digests.get(key) != earlier:
                raise UserError(
                    f"cannot resume from {self._path}: that run had different {key}; "
                    "repeat its command, or start again with --force"
                )
        self._contents.identity = digests

    def get(self, name: str) -> FitState | None:
        return self._contents.fits.get(name)

    def record(self, name: str, state: FitState) -> None:
        self._contents.fits[name] = state
        self._unsaved = True
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        if self._path is None or not self._unsaved:
            return
        arrays: dict[str, FloatArray] = {}
        described = serialise(self._contents, arrays)
        head = {"format_version": FORMAT_VERSION, "sha256": _digest(self._contents), **described}
        with atomic_path(self._path) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, {"checkpoint": json.dumps(head)}))
        self._saved_at, self._unsaved = time.monotonic(), False


def _digest(value: object) -> str:
    arrays: dict[str, FloatArray] = {}
    described = json.dumps(serialise(value, arrays)).encode()
    return hashlib.sha256(described + b"".join(map(bytes, arrays.values()))).hexdigest()


def _read(path: Path) -> _Contents:
    advice = "start again with --force"
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            head = json.loads(file.metadata()["checkpoint"])
        check_format_version(head.pop("format_version", None), FORMAT_VERSION, path)
        digest = head.pop("sha256")
        contents = deserialise(_Contents, head, safetensors.numpy.load_file(path))
    except UserError:
        raise
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({error}); {advice}") from error
    if _digest(contents) != digest:
        raise UserError(f"{path} is damaged (its checksum differs); {advice}")
    return contents
