"""The one way to version, migrate, checksum and replace a stored folder."""

import json
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from fedslice.common.errors import UserError
from fedslice.common.ownership import (
    LIST_SUFFIX,
    PLAIN_OUTPUTS,
    POLICY_LIST,
    UNLISTED,
    Checksums,
    checksum,
    read_file_list,
    read_json,
)
from fedslice.common.progress import note
from fedslice.common.storage import DRAFT_PREFIX, holds_something, local_path, writing_to
from fedslice.common.transactions import Transaction

_LOCK_FILE = ".fedslice.lock"
_PROBE_S = 0.5  # longer than `is_claimed` holds the lock, so that asking never turns a job away


@dataclass(frozen=True)
class Contents:
    """What a stored folder holds: its JSON description, and its other files by relative name."""

    description: dict[str, Any]
    files: dict[str, bytes]


#: Turns the contents of one format version into those of the next.
Migration = Callable[[Contents], Contents]


@dataclass(frozen=True)
class FolderFormat:
    """One kind of stored folder. Several kinds may share a folder, and so may the user's files.

    Only listed files are ever read, replaced or deleted, and every change is whole or not made.
    """

    kind: str  # names the file list, and the folder in messages
    description_file: str | None = None  # JSON; `format_version` is put in and taken out here
    usual_files: tuple[str, ...] = ()  # a stranger under such a name is refused before any work
    migrations: Sequence[Migration] = ()  # the first leads from version 1 to version 2

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    @property
    def file_list(self) -> str:
        if self.kind == "policy":
            return POLICY_LIST
        return f"{'.' if self.kind in PLAIN_OUTPUTS else ''}{self.kind}{LIST_SUFFIX}"

    def own_files(self, folder: Path) -> Checksums:
        """Return the files of this kind that fedslice wrote in a folder, if any."""
        listed = self._transaction(folder).read(
            self.file_list, lambda path: read_file_list(path) if path.is_file() else None
        )
        if listed is None:
            return UNLISTED[self.kind](folder) if self.kind in UNLISTED else {}
        return listed if self.description_file in (None, *listed) else {}

    def read(self, folder: Path, only: Collection[str] | None = None) -> Contents:
        """Return the verified contents, migrated to the newest version.

        With `only`, just the description and those of these files that the folder lists are read.
        """
        own, newest = self.own_files(folder), self._transaction(folder).read
        described = self.description_file
        description = newest(described, read_json) if described else {}
        version = description.pop("format_version", 1)
        _check_format_version(version, self.version, folder)
        if not own:
            raise self._not_stored(folder)
        names = [name for name in own if only is None or name in only or name == described]
        self.verify(folder, names)
        files = {name: newest(name, Path.read_bytes) for name in names if name != described}
        contents = Contents(description if described in own else {}, files)
        for migrate in self.migrations[version - 1 :]:
            try:
                contents = migrate(contents)
            except UserError:
                raise
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise UserError(f"{folder} is damaged: {error!r}") from error
        return contents

    def verify(self, folder: Path, names: Iterable[str] | None = None) -> None:
        """Refuse a folder in which a listed file, or one of `names`, is missing or changed."""
        own, newest = self.own_files(folder), self._transaction(folder).read
        for name in own if names is None else names:
            try:
                found = newest(name, checksum)
            except FileNotFoundError:
                raise UserError(f"{folder} is damaged: {name} is missing") from None
            except OSError as error:
                raise UserError(f"cannot read {folder / name}: {error.strerror}") from error
            if own.get(name) not in (None, found):
                raise UserError(f"{folder} is damaged: {name} is not as it was written")

    def write(
        self,
        folder: Path,
        files: Mapping[str, bytes],
        description: Mapping[str, Any] | None = None,
        *,
        remove: Collection[str] | None = None,
    ) -> None:
        """Store these files in place of all earlier ones, or only of those named in `remove`."""
        with self.writing(folder, description, remove=remove) as draft:
            for name, content in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(content)

    @contextmanager
    def writing(
        self,
        folder: Path,
        description: Mapping[str, Any] | None = None,
        *,
        remove: Collection[str] | None = None,
    ) -> Iterator[Path]:
        """Yield an empty folder, and then store the files put in it as `write` would."""
        transaction = self._transaction(local_path(folder))
        with writing_to(folder), _made_for_use(folder), transaction.draft() as draft:
            if description is not None:
                stamped = {**description, "format_version": self.version}
                text = json.dumps(stamped, indent=1, allow_nan=False)
                (draft / str(self.description_file)).write_text(text, encoding="utf-8")
            yield draft
            written = sorted(path for path in draft.rglob("*") if path.is_file())
            new = {path.relative_to(draft).as_posix(): checksum(path) for path in written}
            self.refuse_strangers(folder, new)
            own = self.own_files(folder)
            stale = {name for name in own if remove is None or name in remove} - new.keys()
            kept = {name: own[name] or checksum(folder / name) for name in own.keys() - stale}
            listed = json.dumps(kept | new, indent=1, sort_keys=True)
            (draft / self.file_list).write_text(listed, encoding="utf-8")
            transaction.commit(draft, stale)

    def finish_writing(self, folder: Path) -> None:
        """Complete a change that a crash cut short, for a reader that opens the files itself."""
        with writing_to(folder):
            self._transaction(folder).finish()

    def refuse_strangers(self, folder: Path, names: Iterable[str] = ()) -> None:
        """Refuse a folder where writing the usual files or `names` would hit someone else's."""
        own = self.own_files(local_path(folder))
        described = [self.description_file] if self.description_file else []
        expected = [*described, *self.usual_files, *names, *([] if own else [self.file_list])]
        for name in expected:
            path = folder / name
            parents = (folder / parent for parent in Path(name).parents)
            in_the_way = [each for each in parents if _is_taken(each) and not each.is_dir()]
            if _is_taken(path) and (name not in own or path.is_dir()):
                in_the_way.append(path)
            if in_the_way:
                raise UserError(
                    f"{in_the_way[0]} is in the way, and is not part of a fedslice "
                    f"{self._title}; move it, or choose another folder"
                )

    @property
    def _title(self) -> str:
        return self.kind.replace("-", " ")

    def _transaction(self, folder: Path) -> Transaction:
        return Transaction(folder, self.file_list)

    def _not_stored(self, folder: Path) -> UserError:
        described = self.description_file
        if described and (folder / described).exists():
            return UserError(
                f"{folder} is damaged, or is not a fedslice {self._title}: it has no "
                f"{self.file_list} that lists {described}"
            )
        missing = described or self.file_list
        return UserError(f"{folder} is not a fedslice {self._title}: it has no {missing}")


def _check_format_version(found: object, newest: int, source: Path) -> None:
    """Refuse stored results that this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise UserError(f"{source} is damaged or not from fedslice: it has no format version")
    if found > newest:
        raise UserError(
            f"{source} has format version {found}, and this fedslice reads up to {newest}; "
            "upgrade fedslice to open it"
        )


@contextmanager
def claim_folder(folder: Path, *formats: FolderFormat, resume: bool, force: bool) -> Iterator[bool]:
    """Hold a folder for one job that writes these formats, and yield whether the job resumes.

    Nothing that the folder holds is changed, so that a job refused later loses nothing.
    """
    if resume and force:
        raise UserError("give either `resume=True` or `force=True`")
    with _made_for_use(local_path(folder)), _locked(folder):
        for each in formats:
            each.finish_writing(folder)
        if not (resume or force) and holds_something(folder):
            raise UserError(
                f"{folder} already exists; choose another, or add `resume=True` or `force=True`"
            )
        for each in formats:
            each.refuse_strangers(folder)
        for killed_draft in folder.glob(f"{DRAFT_PREFIX}*"):
            shutil.rmtree(killed_draft, ignore_errors=True)
        resumes = resume and any(each.own_files(folder) for each in formats)
        if resume and not resumes:
            note(f"{folder} holds nothing to resume, so this starts afresh.")
        yield resumes


def is_claimed(folder: Path) -> bool:
    """Tell whether a job holds the folder now. A killed job leaves its lock file, but no lock."""
    try:
        if (folder / _LOCK_FILE).exists():
            with filelock.FileLock(folder / _LOCK_FILE, blocking=False):
                pass
    except OSError as error:  # any other than a timeout: the folder is read-only to us
        return isinstance(error, filelock.Timeout)
    return False


@contextmanager
def _made_for_use(folder: Path) -> Iterator[None]:
    """Make a folder if it is missing, and then remove it again if it stays empty."""
    try:
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):  # it holds something
                folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / _LOCK_FILE, timeout=_PROBE_S)
    with writing_to(folder):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"another run is writing to {folder}") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release instead
            (folder / _LOCK_FILE).unlink()
        lock.release()


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()
