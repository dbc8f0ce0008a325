"""Listing the slices that the user names, by files, DataFrames or a federation file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.settings import read_yaml
from fedslice.federation.latency.data.source import Source
from fedslice.federation.latency.metrics.fetching import Period
from fedslice.federation.latency.metrics.source_file import is_source_file

MAX_FEDERATED_SLICES = 500

OneTable: TypeAlias = pd.DataFrame | str | Path

Tables: TypeAlias = Mapping[str, OneTable] | Sequence[str | Path] | OneTable


class _ListedSlice(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    path: Path
    resource: str | None = Field(default=None, min_length=1)


class _FederationFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    slices: list[_ListedSlice] = Field(min_length=1)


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
    """Name slices after their files, with as much of the path as tells them apart."""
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


def sources_listed_in(file: Path, period: Period) -> list[Source]:
    """Return the slices of a federation file, whose paths start at its folder."""
    try:
        listed = _FederationFile.model_validate(read_yaml(file)).slices
    except ValidationError as error:
        raise UserError(f"{file}: {describe_invalid(error)}") from error
    folder = file.absolute().parent
    sources = [Source(each.name, folder / each.path, each.resource) for each in listed]
    return _checked(sources, period)


def _refuse_repeats(sources: Sequence[Source]) -> None:
    """Refuse a repeated name or table. Shared rows would be tested on after being trained on."""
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
