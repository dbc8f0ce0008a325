"""Changing several files of a folder at once, so that a crash leaves all old or all new.

The new files are written in a draft folder. Renaming that to the pending folder decides the
change. Only then are they moved into place, and whoever comes after a crash finishes the move.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from fedslice.common.errors import UserError
from fedslice.common.storage import DRAFT_PREFIX, flush, put_in_place

T = TypeVar("T")

_NEW_FILES, _STALE_NAMES = "new", "stale.json"


@dataclass(frozen=True)
class Transaction:
    """The change to `folder` of the files that the list named `file_list` covers."""

    folder: Path
    file_list: str

    @property
    def _pending(self) -> Path:
        return self.folder / f".pending-{self.file_list.lstrip('.')}"

    def read(self, name: str, reader: Callable[[Path], T]) -> T:
        """Read a file's newest version, even after a crash on a disk now read-only."""
        waiting = self._pending / _NEW_FILES / name
        if waiting.exists():
            with suppress(FileNotFoundError, UserError):
                found = reader(waiting)
                if waiting.exists():  # or else a writer has just moved it into place
                    return found
        return reader(self.folder / name)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield an empty folder for the new files, which is dropped unless it is committed."""
        self.finish()
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=self.folder) as drafts:
            new = Path(drafts, "change", _NEW_FILES)
            new.mkdir(parents=True)
            yield new

    def commit(self, draft: Path, stale: Collection[str]) -> None:
        """Put the draft's files in the folder, and delete the files named in `stale`."""
        change = draft.parent
        (change / _STALE_NAMES).write_text(json.dumps(sorted(stale)))
        for path in (*change.rglob("*"), change):
            flush(path)
        change.rename(self._pending)
        flush(self.folder)
        self.finish()

    def finish(self) -> None:
        """Carry out a decided change, if there is one. Each step may be done again."""
        if not self._pending.exists():
            return
        # The list goes last, so that it never names a file that has yet to arrive.
        new = (self._pending / _NEW_FILES).glob("*")
        for path in sorted(new, key=lambda path: path.name == self.file_list):
            _move(path, self.folder / path.name)
        flush(self.folder)
        if (self._pending / _STALE_NAMES).exists():
            for name in json.loads((self._pending / _STALE_NAMES).read_bytes()):
                self._delete(Path(name))
        shutil.rmtree(self._pending)

    def _delete(self, name: Path) -> None:
        """Delete a file, and the folders that this leaves empty. A link and its target stay."""
        folders = [self.folder / parent for parent in name.parents[:-1]]
        file = self.folder / name
        if file.is_dir() or any(path.is_symlink() for path in (file, *folders)):
            return
        with suppress(FileNotFoundError, NotADirectoryError):
            file.unlink()
        for folder in folders:
            with suppress(OSError):  # it holds something else
                folder.rmdir()


def _move(source: Path, target: Path) -> None:
    if source.is_file():
        put_in_place(source, target)
    elif target.exists():
        for path in list(source.iterdir()):
            _move(path, target / path.name)
    else:
        shutil.move(source, target)
