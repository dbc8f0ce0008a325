"""Checkpoints on a file system that pyarrow reaches, such as a cloud bucket."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.fs

from fedslice.common.errors import UserError
from fedslice.common.storage import writing_to


def locate(path: str | Path, filesystem: Any) -> tuple[Any, str]:
    """Return a path's file system, which is None if it is the local one, and the path on it."""
    if filesystem is None and "://" in str(path):
        try:
            filesystem, path = pyarrow.fs.FileSystem.from_uri(str(path))
        except (OSError, ValueError) as error:
            raise UserError(f"cannot open {path}: {error}") from error
    if filesystem is None or isinstance(filesystem, pyarrow.fs.LocalFileSystem):
        return None, str(Path(path).absolute())
    return filesystem, Path(path).as_posix()


@contextmanager
def downloaded(filesystem: Any, path: str) -> Iterator[Path]:
    """Yield a local copy of a remote folder, or a local folder itself."""
    if filesystem is None:
        yield Path(path)
        return
    with tempfile.TemporaryDirectory(prefix="fedslice-") as scratch:
        copy = Path(scratch, Path(path).name)
        try:
            copy.mkdir(exist_ok=True)
            pyarrow.fs.copy_files(path, str(copy), source_filesystem=filesystem, use_threads=False)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error}") from error
        yield copy


@contextmanager
def uploading(filesystem: Any, path: str) -> Iterator[Path]:
    """Yield a local folder, whose files then go to a remote folder that is new or empty.

    A bucket cannot replace many files at once, so an earlier checkpoint is never written over.
    """
    with writing_to(Path(path)), tempfile.TemporaryDirectory(prefix="fedslice-") as draft:
        if filesystem.get_file_info(pyarrow.fs.FileSelector(path, allow_not_found=True)):
            raise UserError(f"{path} already exists; a remote checkpoint needs a new folder")
        yield Path(draft)
        filesystem.create_dir(path)
        pyarrow.fs.copy_files(draft, path, destination_filesystem=filesystem, use_threads=False)
