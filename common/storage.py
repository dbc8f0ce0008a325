"""Writing results so that a crash or a full disk never costs what was there before."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedslice.common.errors import UserError

STAGING_PREFIX = ".partial-"


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which then takes `destination`'s place.

    A file replaces an earlier one. A folder needs a name that is free, or an empty folder.
    """
    destination = destination.absolute()
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=destination.parent) as staging:
            draft = Path(staging, destination.name)
            yield draft
            for written in (draft, *draft.rglob("*")):
                _flush(written)
            draft.replace(destination)
    except OSError as error:
        raise UserError(f"cannot write {destination}: {error.strerror or error}") from error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def refuse_overwrite(path: Path, *, force: bool) -> None:
    """Refuse a path that holds something, unless the user asked to overwrite it."""
    occupied = any(path.iterdir()) if path.is_dir() else path.exists()
    if occupied and not force:
        raise UserError(f"{path} already exists; choose another path, or add --force to overwrite")


def remove_outputs(folder: Path, *patterns: str) -> None:
    """Delete what an earlier run wrote under these names, and none of the user's own files."""
    for pattern in (*patterns, f"{STAGING_PREFIX}*"):
        for path in folder.glob(pattern):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def check_format_version(found: object, newest: int, source: Path) -> None:
    """Refuse stored results that this release cannot read."""
    if not isinstance(found, int):
        raise UserError(f"{source} is damaged or not from fedslice: it has no format version")
    if found > newest:
        raise UserError(
            f"{source} has format version {found}, and this fedslice reads up to {newest}; "
            "upgrade fedslice to open it"
        )
