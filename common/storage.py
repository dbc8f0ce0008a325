"""Writing one file so that a crash or a full disk never costs what was there before."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fedslice.common.arguments import AnyPath, as_path
from fedslice.common.errors import UserError
from fedslice.common.ownership import stored_folder_of

DRAFT_PREFIX = ".partial-fedslice-"

# One slash is enough, since `Path` makes s3:/bucket of s3://bucket. One letter is a drive.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]")


def local_path(path: AnyPath) -> Path:
    """Return the path of an output, and refuse a URL, which would become a local folder."""
    if url := _URL.match(str(path)):
        raise UserError(
            f"cannot write to {url[1]}:// addresses; give a local path, and copy the result there"
        )
    return as_path("out", path)


@contextmanager
def writing_to(destination: Path) -> Iterator[None]:
    """Report an `OSError` inside as a failure to write `destination`."""
    try:
        yield
    except OSError as error:
        if DRAFT_PREFIX in str(destination):  # the draft's owner knows the name that the user gave
            raise
        raise UserError(f"cannot write {destination}: {error.strerror or error}") from error


@contextmanager
def draft_of(destination: Path) -> Iterator[Path]:
    """Yield a path at which to write a file, which then takes `destination`'s place.

    An error of the block passes through as it is. See `atomic_path` for a block that only writes.
    """
    with ExitStack() as stack:
        with writing_to(destination):
            target = Path(os.path.realpath(local_path(destination)))
            if destination.exists() and not destination.is_file():
                raise UserError(f"cannot write {destination}: it is a folder or a device")
            _refuse_stored_file(destination)
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts = tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=target.parent)
            draft = Path(stack.enter_context(drafts), destination.name)
        yield draft
        with writing_to(destination):
            flush(draft)
            put_in_place(draft, target)


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a draft as `draft_of` does, and report the block's `OSError` as a failed write."""
    with writing_to(destination), draft_of(destination) as draft:
        yield draft


def put_in_place(draft: Path, destination: Path) -> None:
    """Move a file onto another, which keeps its mode. A link stays, and its target is replaced."""
    target = os.path.realpath(destination)
    if destination.exists():
        shutil.copymode(target, draft)
    shutil.move(draft, target)


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def holds_something(path: Path) -> bool:
    """Tell whether a path is taken. Hidden files, such as a killed run's drafts, do not count."""
    return any(path.glob("[!.]*")) if path.is_dir() else path.exists()


def refuse_overwrite(path: str | Path, *, force: bool) -> None:
    """Refuse an output's path that is taken, unless forced, or that is part of a stored result."""
    path = local_path(path)
    with writing_to(path):
        _refuse_stored_file(path)
        if holds_something(path) and not force:
            raise UserError(
                f"{path} already exists; choose another path, or add `force=True` to overwrite"
            )


def _refuse_stored_file(path: Path) -> None:
    if path.is_file() and (folder := stored_folder_of(path)):
        raise UserError(f"{path} is part of what is stored in {folder}; choose another path")
