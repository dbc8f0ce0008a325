"""What the user asks to train on: files, columns, and how one file is divided into slices."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.settings import read_yaml

MAX_FEDERATED_SLICES = 500
MAX_CONTROLS = 8

Split = Literal["iid", "profile", "load"]


class Source(BaseModel):
    """A slice's file. With a `resource`, only the Ray node that has it needs to have the path."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str = Field(min_length=1)
    path: Path
    resource: str | None = Field(default=None, min_length=1)


class _FederationFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    slices: list[Source] = Field(min_length=1)


@dataclass(frozen=True)
class Data:
    """Several `files`, or the entries of a `federation_file`, are one slice each.

    One file is divided by `slice_column`, or into `slices` parts by `split`. Columns that are not
    named come from the `preset`, and features that are not named are chosen from the files.
    With a `time_column`, each slice holds out its latest rows instead of random ones.
    """

    files: tuple[Path, ...] = ()
    federation_file: Path | None = None
    preset: str | None = None
    target: str | None = None
    features: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    load: str | None = None
    slice_column: str | None = None
    slices: int | None = None
    split: Split | None = None
    time_column: str | None = None

    def __post_init__(self) -> None:
        if bool(self.files) == bool(self.federation_file):
            raise UserError("give either the slices' files or --federation FILE")
        if not (self.preset or self.target):
            raise UserError("name the column to predict with --target, or choose a --preset")
        by_count = self.slices is not None or self.split is not None
        if (by_count or self.slice_column) and not self.divides_one_file:
            raise UserError("--slice-column, --slices and --split divide one file, not several")
        if by_count and self.slice_column:
            raise UserError("give either --slice-column, or --slices and --split")
        if len(self.controls) > MAX_CONTROLS:
            raise UserError(f"--controls names {len(self.controls)}; the limit is {MAX_CONTROLS}")
        if self.slices is not None:
            check_slice_count(self.slices)

    @property
    def divides_one_file(self) -> bool:
        return len(self.files) == 1

    def sources(self) -> list[Source]:
        sources = _listed_in(self.federation_file) if self.federation_file else _named(self.files)
        check_slice_count(len(sources))
        for kind, keys in (
            ("file", [(str(source.path), source.resource) for source in sources]),
            ("slice name", [(source.name, None) for source in sources]),
        ):
            (key, _), count = Counter(keys).most_common(1)[0]
            if count > 1:
                raise UserError(f"the {kind} {key} is given {count} times")
        for source in sources:
            if source.resource is None and not source.path.is_file():
                problem = "is not a file" if source.path.exists() else "does not exist"
                raise UserError(f"{source.path} {problem}")
        return sources


def check_slice_count(count: int) -> None:
    if not 1 <= count <= MAX_FEDERATED_SLICES:
        raise UserError(
            f"there would be {count:,} slices; the limits are 1 and {MAX_FEDERATED_SLICES}"
        )


def _named(files: tuple[Path, ...]) -> list[Source]:
    """Slices take their files' names, with as much of the path as tells them apart."""
    paths = [file.absolute() for file in files]
    for names in (
        [path.stem for path in paths],
        [path.name for path in paths],
        [f"{path.parent.name}/{path.stem}" for path in paths],
        [str(path) for path in paths],
    ):
        if len(set(names)) == len(names):
            break
    return [Source(name=name, path=path) for name, path in zip(names, paths, strict=True)]


def _listed_in(file: Path) -> list[Source]:
    try:
        listed = _FederationFile.model_validate(read_yaml(file)).slices
    except ValidationError as error:
        raise UserError(f"{file}: {describe_invalid(error)}") from error
    folder = file.absolute().parent
    return [source.model_copy(update={"path": folder / source.path}) for source in listed]
