"""The state of training, saved beside the model, from which a run resumes exactly."""

import hashlib
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy

from fedslice.common.errors import UserError
from fedslice.common.folders import Contents, FolderFormat
from fedslice.federation.latency.model import archive
from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.folder import CHECKPOINT_FILE
from fedslice.federation.latency.privacy.ledger import PrivacyLedger
from fedslice.federation.latency.stages.fitting import FitState

_SAVE_EVERY_S = 2.0


@dataclass
class RunState:
    """What a run has done so far."""

    identity: dict[str, str] = field(default_factory=dict)  # what must not change on resuming
    fits: dict[str, FitState] = field(default_factory=dict)
    from_format_1: bool = False
    ledger: PrivacyLedger | None = None  # of a private run
    releases: dict[str, StoredArray] = field(default_factory=dict)  # that it has paid for


class Checkpoint:
    """A run's state. Without a folder it is kept in memory only."""

    def __init__(self, folder: Path | None = None, *, resume: bool = False) -> None:
        self._folder, self.state = folder, RunState()
        if resume and folder and CHECKPOINT_FORMAT.own_files(folder):
            self.state = _read(folder)
        self._saved_at = time.monotonic()

    def claim(self, identity: dict[str, Any]) -> None:
        """Refuse to go on from a run on other data or with other settings."""
        for key, value in identity.items():
            digest = _digest(*archive.split_arrays(archive.to_plain(value)))
            if self.state.identity.setdefault(key, digest) != digest:
                raise UserError(
                    f"cannot resume from {self._folder}: that run had different {key}; "
                    "repeat it as it was, or start again with `force=True`"
                )

    def get(self, name: str) -> FitState | None:
        return self.state.fits.get(name)

    def record(self, name: str, state: FitState) -> None:
        self.state.fits[name] = state
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        if self._folder:
            described, arrays = archive.split_arrays(archive.to_plain(self.state))
            files = {CHECKPOINT_FILE: safetensors.numpy.save(arrays)}
            CHECKPOINT_FORMAT.write(self._folder, files, described)
        self._saved_at = time.monotonic()


def _digest(described: object, arrays: dict[str, StoredArray]) -> str:
    content = json.dumps(described).encode() + b"".join(map(bytes, arrays.values()))
    return hashlib.sha256(content).hexdigest()


def _read(folder: Path) -> RunState:
    try:
        stored = CHECKPOINT_FORMAT.read(folder)
        arrays = safetensors.numpy.load(stored.files[CHECKPOINT_FILE])
        return archive.from_plain(RunState, archive.join_arrays(stored.description, arrays))
    except UserError:
        raise
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise UserError(f"{folder / CHECKPOINT_FILE} is damaged: {error}") from error


def _to_format_2(old: Contents) -> Contents:
    """Format 1 kept the description, and a checksum of everything, in the safetensors header."""
    content = old.files[CHECKPOINT_FILE]
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    head = json.loads(header["__metadata__"]["checkpoint"])
    described = {key: head[key] for key in ("identity", "fits")}
    whole = archive.join_arrays(described, safetensors.numpy.load(content))
    if _digest(*archive.split_arrays(whole)) != head["sha256"]:
        raise ValueError(f"the checksum of {CHECKPOINT_FILE} differs")
    del described["identity"]["columns"]  # they are described otherwise now, and the rows tell
    return Contents(described | {"from_format_1": True}, old.files)


CHECKPOINT_FORMAT = FolderFormat(
    "latency-checkpoint", "checkpoint.json", (CHECKPOINT_FILE,), migrations=[_to_format_2]
)
