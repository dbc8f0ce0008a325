"""What the user asks to train on: tables, columns, and how one table is divided into slices."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.periods import Duration, as_seconds
from fedslice.common.progress import Notify, note
from fedslice.common.settings import read_yaml
from fedslice.common.tables import Table, as_table, match_column, read_table
from fedslice.federation.latency.metrics.fetching import Period, read_source
from fedslice.federation.latency.metrics.source_file import (
    SourceFile,
    is_source_file,
    read_source_file,
)
from fedslice.federation.latency.model.schema import PRESETS, Schema

MAX_FEDERATED_SLICES = 500
MAX_CONTROLS = 8

Split = Literal["iid", "profile", "load"]
OneTable: TypeAlias = pd.DataFrame | str | Path
Tables: TypeAlias = Mapping[str, OneTable] | Sequence[str | Path] | OneTable


@dataclass(frozen=True, eq=False)
class Source:
    """A slice's table: a DataFrame, a file, or what a source file fetches for a `period`.

    With a `resource`, only the Ray node that has it needs to have the file.
    """

    name: str
    rows: Path | pd.DataFrame
    resource: str | None = None
    period: Period = field(default_factory=Period)
    is_divided: bool = False  # whether it may hold several slices
    slice_column: str | None = None  # if the table has it, only the rows under `name` are read

    @property
    def source_file(self) -> SourceFile | None:
        return read_source_file(Path(str(self.rows))) if is_source_file(self.rows) else None

    @property
    def is_at_hand(self) -> bool:
        """Whether the user's own process holds the rows, or fetches them with its own secrets."""
        is_own_source = is_source_file(self.rows) and self.resource is None
        return is_own_source or isinstance(self.rows, pd.DataFrame)

    def fetched(self, notify: Notify) -> "Source":
        """Return this with its rows, if they are to be fetched here, so that is done only once."""
        if not (self.is_at_hand and isinstance(self.rows, Path)):
            return self
        return replace(self, rows=self._fetch(self.rows, notify))

    def read(self) -> Table:
        """Open the table, in the process that hosts the slice.

        A file on a node of its own is another party's, so no message about it quotes a cell.
        """
        table = self._open()
        if not (self.slice_column and match_column(self.slice_column, table.columns)):
            return table
        own = self._own(table.frame, table.text(self.slice_column), self.slice_column, table.source)
        return replace(table, frame=own)

    def _open(self) -> Table:
        confidential = self.resource is not None
        if isinstance(self.rows, Path) and is_source_file(self.rows):
            return Table(str(self.rows), self._fetch(self.rows, note), confidential=confidential)
        if isinstance(self.rows, Path):
            return read_table(self.rows, confidential=confidential)
        if len(self.rows) == 0:
            raise UserError(f"the table '{self.name}' has no rows")
        return as_table(self.rows, f"the table '{self.name}'")

    def _fetch(self, path: Path, notify: Notify) -> pd.DataFrame:
        rows = read_source(path, self.period, notify, confidential=self.resource is not None)
        label = read_source_file(path).slice_label
        if self.is_divided or label is None:
            return rows
        slices = rows.pop(label)
        return self._own(rows, slices, label, str(path))

    def _own(
        self, rows: pd.DataFrame, slices: "pd.Series[str]", column: str, where: str
    ) -> pd.DataFrame:
        is_own = (slices == self.name).to_numpy()
        if not is_own.any():
            raise UserError(
                f"{where} names its slices by '{column}', and none is named '{self.name}'"
            )
        return rows[is_own]


class _ListedSlice(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    path: Path
    resource: str | None = Field(default=None, min_length=1)


class _FederationFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    slices: list[_ListedSlice] = Field(min_length=1)


@dataclass(frozen=True)
class Data:
    """The tables to train on, and the roles of their columns.

    Parameters
    ----------
    files
        A file for each slice, which takes the file's name; or one file to divide. A YAML file is
        a source, which its `slice_label` divides.
    federation_file
        In place of `files`, a YAML list of slices, each with its path and its node's resource.
    preset
        `amf` names the columns that are not named here.
    target
        The column to predict.
    features
        The columns to predict it from. By default, all that are fit to be one.
    controls, load
        The features that a slice manager sets, and the one that users set.
    slice_column
        Divide one table by the values of this column.
    slices, split
        Divide one table into so many slices: at random (`iid`), or in the order of the controls
        (`profile`) or of the `load`.
    time_column
        When each row was measured. Without a preset, one is looked for by default.
    frames
        In place of `files`, a DataFrame or a path under each slice's name; or one to divide.
    period
        What to read of the tables that are sources.
    horizon
        Predict the target this far ahead.

    Raises
    ------
    UserError
        If the arguments contradict each other, or one that is needed is missing.
    """

    files: Sequence[str | Path] = ()
    federation_file: str | Path | None = None
    preset: str | None = None
    target: str | None = None
    features: Sequence[str] = ()
    controls: Sequence[str] = ()
    load: str | None = None
    slice_column: str | None = None
    slices: int | None = None
    split: Split | None = None
    time_column: str | None = None
    frames: Mapping[str, pd.DataFrame | str | Path] = field(default_factory=dict)
    period: Period = field(default_factory=Period)
    horizon: Duration | None = None

    def __post_init__(self) -> None:
        for name in ("files", "features", "controls"):
            given = getattr(self, name)
            listed = (given,) if isinstance(given, str | Path) else tuple(given)
            object.__setattr__(self, name, listed)
        if sum(map(bool, (self.files, self.frames, self.federation_file))) != 1:
            raise UserError("give either the slices' tables or `federation_file`")
        if not (self.preset or self.target):
            raise UserError("name the column to predict with `target`, or choose a `preset`")
        if self.preset is not None and self.preset not in PRESETS:
            raise UserError(f"`preset` {self.preset}: choose from {', '.join(PRESETS)}")
        by_count = self.slices is not None or self.split is not None
        if (by_count or self.slice_column) and len(self.files or self.frames) != 1:
            raise UserError("`slice_column`, `slices` and `split` divide one file, not several")
        if by_count and self.slice_column:
            raise UserError("give either `slice_column`, or `slices` and `split`")
        if self.split not in (None, *get_args(Split)):
            raise UserError(f"`split` {self.split}: choose from {', '.join(get_args(Split))}")
        if len(self.controls) > MAX_CONTROLS:
            raise UserError(f"`controls` names {len(self.controls)}; the limit is {MAX_CONTROLS}")
        if self.slices is not None:
            check_slice_count(self.slices)
        if self.horizon is not None:
            as_seconds("`horizon`", self.horizon)
        if len(self.files) == 1 and not (by_count or self.slice_column):
            keys = self.sources()[0].source_file if is_source_file(self.files[0]) else None
            object.__setattr__(self, "slice_column", keys and keys.slice_label)

    @property
    def preset_schema(self) -> Schema | None:
        return PRESETS[self.preset] if self.preset else None

    @property
    def target_name(self) -> str:
        return self.target or PRESETS[str(self.preset)].target.name

    @property
    def divides_one_file(self) -> bool:
        """One file is always divided; one table with a slice's name, only when that is asked."""
        asked = any((self.slice_column, self.slices, self.split))
        return len(self.files) == 1 or (len(self.frames) == 1 and asked)

    @property
    def simulates_slices(self) -> bool:
        """Whether the slices are dealt out of one table, so that their names mean nothing."""
        return self.divides_one_file and not self.slice_column

    def sources(self) -> list[Source]:
        """Return each slice's table, or the one to divide. No table is opened."""
        if self.federation_file:
            listed = _listed_in(as_path("federation_file", self.federation_file))
            return _checked(listed, self.period)
        sources = sources_of(self.files, self.frames, self.period)
        return [replace(source, is_divided=self.divides_one_file) for source in sources]


def files_or_frames(tables: Tables) -> tuple[Sequence[str | Path], Mapping[str, OneTable]]:
    """Return the argument `tables` as the `files` or the `frames` of `Data`."""
    if isinstance(tables, pd.DataFrame):
        return (), {"tables": tables}
    if isinstance(tables, Mapping):
        return (), tables
    is_list = isinstance(tables, Iterable) and not isinstance(tables, str)
    files: list[Any] = [*tables] if is_list else [tables]  # type: ignore[misc]
    if not all(isinstance(each, str | Path) for each in files):
        raise UserError(
            "`tables` must be a DataFrame, a path, a list of paths, or a mapping from each "
            "slice's name to its DataFrame or path"
        )
    return files, {}


def sources_of(
    files: Sequence[str | Path], frames: Mapping[str, OneTable], period: Period
) -> list[Source]:
    sources = [_given(str(name), rows) for name, rows in frames.items()] or _named(files)
    return _checked([replace(each, is_divided=len(files) == 1) for each in sources], period)


def _checked(sources: Sequence[Source], period: Period) -> list[Source]:
    check_slice_count(len(sources))
    _refuse_repeats(sources)
    is_limited = period.since is not None or period.until is not None
    if is_limited and not all(is_source_file(source.rows) for source in sources):
        raise UserError("`since` and `until` apply only to sources, and a table is read whole")
    return [replace(source, period=period) for source in sources]


def check_slice_count(count: int) -> None:
    if not 1 <= count <= MAX_FEDERATED_SLICES:
        raise UserError(
            f"there would be {count:,} slices; the limits are 1 and {MAX_FEDERATED_SLICES}"
        )


def _named(files: Sequence[str | Path]) -> list[Source]:
    """Slices take their files' names, with as much of the path as tells them apart."""
    paths = [as_path("tables", file).absolute() for file in files]
    for names in (
        [Path(path.name.removesuffix(".gz")).stem for path in paths],
        [path.name for path in paths],
        [f"{path.parent.name}/{path.stem}" for path in paths],
        [str(path) for path in paths],
    ):
        if len(set(names)) == len(names):
            break
    return [Source(name, path) for name, path in zip(names, paths, strict=True)]


def _given(name: str, rows: object) -> Source:
    if not name:
        raise UserError("a slice's name is empty")
    if isinstance(rows, str | Path):
        return Source(name, as_path("tables", rows).absolute())
    if not isinstance(rows, pd.DataFrame):
        raise UserError(f"slice '{name}' must be a DataFrame or a path, not {type(rows).__name__}")
    return Source(name, rows)


def _listed_in(file: Path) -> list[Source]:
    try:
        listed = _FederationFile.model_validate(read_yaml(file)).slices
    except ValidationError as error:
        raise UserError(f"{file}: {describe_invalid(error)}") from error
    folder = file.absolute().parent
    return [Source(each.name, folder / each.path, each.resource) for each in listed]


def _refuse_repeats(sources: Sequence[Source]) -> None:
    """Rows that two slices share would be tested on after they were trained on."""
    seen: dict[object, Source] = {}
    for source in sources:
        first = seen.setdefault(_identity(source), source)
        if first is not source and isinstance(source.rows, Path):
            raise UserError(f"one file is given twice, as {first.rows} and as {source.rows}")
        if first is not source:
            raise UserError(f"one table is given twice, as '{first.name}' and as '{source.name}'")
    names = [source.name for source in sources]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"the slice name {name} is given {names.count(name)} times")


def _identity(source: Source) -> object:
    """Return what one table keeps under any spelling of its path, and through any link."""
    if not isinstance(source.rows, Path):
        return id(source.rows)
    if source.resource and is_source_file(source.rows):  # each slice takes its own rows of it
        return source.resource, source.name
    if source.resource:  # the file is on another node, so there is only its path to go by
        return source.resource, os.path.normpath(source.rows)
    try:
        status = as_path("path", source.rows).stat()
    except FileNotFoundError:
        raise UserError(f"{source.rows} does not exist") from None
    except OSError as error:
        raise UserError(f"cannot read {source.rows}: {error.strerror}") from error
    if not source.rows.is_file():
        raise UserError(f"{source.rows} is not a file")
    return status.st_dev, status.st_ino
