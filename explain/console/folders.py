"""Following the folders given to `fedslice serve`: what each holds now, and in what state."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from glob import glob
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from fedslice.common.arguments import AnyPath, as_path
from fedslice.common.errors import UserError
from fedslice.common.folders import is_claimed
from fedslice.common.ownership import LIST_SUFFIX
from fedslice.explain.console.pages import Page, Summary
from fedslice.explain.monitoring.watcher import Watcher

T = TypeVar("T")
Stamp = frozenset[tuple[str, int, int]]  # each file's name, size, and time of change in ns

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kind:
    """Its module has `load(folder)`, `open_pages(loaded)` and `describe(folder, get_loaded)`.

    It is imported only if such a folder is served, since the simulator takes a second to load.
    """

    title: str
    module: str
    markers: tuple[str, ...]  # any one of these files shows the kind, even if others are lost


_MODEL_MARKERS = ("model.json", f"latency-model{LIST_SUFFIX}", "checkpoint.safetensors")
LATENCY_MODEL = Kind("latency model", "latency_pages", _MODEL_MARKERS)
KINDS = (
    Kind("access-control run", "run_pages", ("run.json", f"run{LIST_SUFFIX}")),
    Kind("comparison", "comparison_pages", ("comparison.json", f"comparison{LIST_SUFFIX}")),
    Kind("sweep", "sweep_pages", ("sweep.json", f"sweep{LIST_SUFFIX}")),
    LATENCY_MODEL,
)


@dataclass(frozen=True)
class Entry:
    """A folder of results. It has no kind while its job is starting."""

    name: str
    folder: Path
    kind: Kind | None

    @property
    def address(self) -> str:
        return f"/results/{quote(self.name.lstrip('/'), errors='replace')}/"

    @property
    def kind_title(self) -> str:
        return self.kind.title if self.kind else "job"


@dataclass(frozen=True)
class FolderStatus:
    state: Literal["finished", "running", "unfinished", "damaged"]
    summary: Summary
    problem: str = ""


@dataclass(frozen=True)
class Snapshot:
    """A folder as it was at one moment. What is read from it is kept until it changes."""

    folder: Path
    kind: Kind | None
    stamp: Stamp
    running: bool
    watcher: Watcher | None  # only a latency model has one

    @property
    def changed(self) -> datetime | None:
        times_ns = [time_ns for _, _, time_ns in self.stamp]
        return datetime.fromtimestamp(max(times_ns) / 1e9).astimezone() if times_ns else None

    @cached_property
    def status(self) -> FolderStatus:
        try:
            summary: Summary = self._call("describe", self.folder, lambda: self.loaded)
        except UserError as error:
            if self.running:
                return FolderStatus("running", Summary(progress="starting"))
            return FolderStatus("damaged", Summary(), str(error))
        if self.running:
            return FolderStatus("running", summary)
        return FolderStatus("finished" if summary.finished else "unfinished", summary)

    @cached_property
    def loaded(self) -> Any:
        return self._call("load", self.folder)

    @cached_property
    def pages(self) -> dict[str, Page]:
        watched = [self.watcher] if self.watcher and self.kind is LATENCY_MODEL else []
        pages: Sequence[Page] = self._call("open_pages", self.loaded, *watched)
        return {page.slug: page for page in pages}

    def _call(self, function: str, *arguments: object) -> Any:
        if self.kind is None:
            raise UserError("its job has saved nothing yet")
        module = import_module(f"{__package__}.{self.kind.module}")
        try:
            return getattr(module, function)(*arguments)
        except UserError:
            raise
        except Exception as error:  # whatever one folder holds, the others must be served
            _log.exception("cannot read %s", self.folder)
            raise UserError(f"cannot read {self.folder}: {error!r}") from error


class Library:
    """The results in some folders. Nothing is read before it is asked for."""

    def __init__(self, folders: Sequence[AnyPath], watcher: Watcher | None = None) -> None:
        self.roots = [as_path("folders", folder).absolute() for folder in folders]
        for root in self.roots:
            if not root.is_dir():
                raise UserError(f"{root} is not a folder")
        self._watchers = {watcher.folder.resolve(): watcher} if watcher and watcher.folder else {}
        self._snapshots: dict[Path, Snapshot] = {}
        self._lock = threading.Lock()

    def entries(self) -> list[Entry]:
        """List the results by name: their folder's, or its whole path where two share that."""
        kinds = {path.resolve(): kind for root in self.roots for path, kind in _results_in(root)}
        with self._lock:
            self._snapshots = {path: s for path, s in self._snapshots.items() if path in kinds}
        namesakes = Counter(folder.name for folder in kinds)
        return [
            Entry(folder.name if namesakes[folder.name] == 1 else str(folder), folder, kind)
            for folder, kind in kinds.items()
        ]

    def snapshot(self, entry: Entry) -> Snapshot:
        stamp, watcher = _stamp(entry.folder), self._watchers.get(entry.folder)
        with self._lock:  # or two threads that try the folder's lock would take each other for jobs
            now = Snapshot(entry.folder, entry.kind, stamp, is_claimed(entry.folder), watcher)
            if self._snapshots.get(entry.folder) != now:
                self._snapshots[entry.folder] = now
            return self._snapshots[entry.folder]

    def read(self, entry: Entry, reader: Callable[[Snapshot], T]) -> T:
        """Read a folder, and read it again if that failed while a job was changing it."""
        snapshot = self.snapshot(entry)
        try:
            return reader(snapshot)
        except UserError:
            if (later := self.snapshot(entry)) is snapshot:
                raise
            return reader(later)


def find_entry(entries: Sequence[Entry], name: str) -> Entry | None:
    """Return the entry that has this name or path, if any.

    A whole path always finds its folder, so that an address outlives a namesake.
    """
    path = Path("/", name)
    by_name = [entry for entry in entries if entry.name == name]
    return next(iter(by_name or [entry for entry in entries if entry.folder == path]), None)


def _results_in(root: Path) -> list[tuple[Path, Kind | None]]:
    """Return the folder itself if it holds a result, or else those of its own folders that do."""
    for folders in ([root], sorted(_matches(root, "*/"))):
        found = []
        for folder in folders:
            with suppress(OSError):  # it is someone else's, and closed
                kind = next((each for each in KINDS if _has_any(folder, each.markers)), None)
                if kind or is_claimed(folder):
                    found.append((folder, kind))
        if found:
            return found
    return []


def _matches(folder: Path, pattern: str) -> list[Path]:
    """Leave out what is hidden. `Path.glob` would fail on a folder that a job deletes meanwhile."""
    return [folder / name for name in glob(pattern, root_dir=folder)]  # noqa: PTH207


def _has_any(folder: Path, names: Sequence[str]) -> bool:
    return any((folder / name).exists() for name in names)


def _stamp(folder: Path) -> Stamp:
    """Every write changes a file list at the top, and pages read no deeper than a checkpoint."""
    files = set()
    for path in (*_matches(folder, "*"), *_matches(folder, "*/*")):
        with suppress(OSError):  # a job has just replaced it
            found = path.stat()
            files.add((str(path), found.st_size, found.st_mtime_ns))
    return frozenset(files)
