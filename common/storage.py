"""Writing results so that a crash or a full disk never costs what was there before."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedslice.common.errors import UserError

STAGING_PREFIX = ".partial-"


@contextmanager
def atomic_path(destination: Path, *, replace_folder: bool = False) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which then takes `destination`'s place.

    A file replaces an earlier one. A folder needs a name that is free or an empty folder, unless
    `replace_folder` is set: then what the earlier folder has and the new one lacks is kept.
    """
    destination = destination.absolute()
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=destination.parent) as staging:
            draft = Path(staging, destination.name)
            yield draft
            if replace_folder:
                shutil.copytree(destination, draft, copy_function=_keep_if_new, dirs_exist_ok=True)
            for written in (draft, *draft.rglob("*")):
                _flush(written)
            if replace_folder:
                # No call swaps two folders everywhere. A crash here leaves the earlier one beside.
                earlier = destination.rename(f"{destination}.earlier-{os.getpid()}")
                draft.replace(destination)
                shutil.rmtree(earlier)
            else:
                draft.replace(destination)
    except OSError as error:
        raise UserError(f"cannot write {destination}: {error.strerror or error}") from error


def _keep_if_new(source: str, target: str) -> None:
    if not Path(target).exists():
        shutil.copy2(source, target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def holds_something(path: Path) -> bool:
    """Hidden files, such as a killed run's drafts, do not make a folder count as taken."""
    return any(path.glob("[!.]*")) if path.is_dir() else path.exists()


def refuse_overwrite(path: Path, *, force: bool) -> None:
    """Refuse a path that holds something, unless the user asked to overwrite it."""
    if holds_something(path) and not force:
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


@contextmanager
def claim_folder(folder: Path, *, resume: bool, force: bool) -> Iterator[None]:
    """Hold a folder for one run's results. If it is new and stays empty, it is removed again."""
    if resume and force:
        raise UserError("give either --resume or --force")
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another run is writing to {folder}") from None
        if not (resume or force) and holds_something(folder):
            raise UserError(f"{folder} already exists; choose another, or add --resume or --force")
        yield
    finally:
        os.close(descriptor)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
