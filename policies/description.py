"""What a folder of results was asked to hold: its settings, and copies of its input files."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
from pydantic import BaseModel, ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.folders import FolderFormat, claim_folder
from fedslice.common.ownership import checksum
from fedslice.common.progress import note

_INPUTS = "inputs"


class Description(BaseModel, frozen=True):
    folder_format: ClassVar[FolderFormat]
    may_change: ClassVar[tuple[str, ...]] = ()  # when the job resumes

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the description at `path`. Its input files are the copies kept beside it."""
        folder = path.parent
        settings = cls.folder_format.read(folder, only=()).description
        for key, name in cls._kept_inputs(folder).items():
            *sections, last = key.split(".")
            reduce(getitem, sections, settings)[last] = folder / name
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise UserError(f"{path} is damaged: {describe_invalid(error)}") from error

    @contextmanager
    def claim(self, folder: Path, *, resume: bool, force: bool) -> Iterator[Callable[[], None]]:
        """Hold the folder for this job.

        Yields a function to call once nothing can refuse the job any more. Only that touches
        what the folder held, so that a mistaken `force` loses nothing.
        """
        with claim_folder(folder, self.folder_format, resume=resume, force=force) as resumes:
            if resumes:
                self._check_resumes(folder)
            yield partial(self._begin, folder, resumes=resumes)

    def check_inputs(self, folder: Path) -> None:
        """Refuse input files whose content is not what the folder's results were made from."""
        own, inputs = self.folder_format.own_files(folder), self._inputs()
        for key, name in self._kept_inputs(folder).items():
            if key not in inputs:
                continue
            then = {
                Path(file).relative_to(name): digest
                for file, digest in own.items()
                if Path(file).is_relative_to(name)
            }
            if {part: checksum(inputs[key] / part) for part in _parts_of(inputs[key])} != then:
                raise UserError(
                    f"cannot go on with {folder}: {inputs[key]} is not the {key} that it began "
                    f"with, which is kept as {folder / name}"
                )

    def _begin(self, folder: Path, *, resumes: bool) -> None:
        kept = self._kept_inputs(folder) if resumes else {}
        settings, own = self.model_dump(mode="json"), self.folder_format.own_files(folder)
        with self.folder_format.writing(folder, settings, remove=() if resumes else None) as draft:
            # Earlier results are emptied and not deleted, so that their modes and links stay.
            for name in () if resumes else self.folder_format.usual_files:
                if name in own and "/" not in name:
                    (draft / name).touch()
            for key, path in self._inputs().items():
                for part in () if key in kept else _parts_of(path):
                    copy = draft / _INPUTS / key / path.name / part
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path / part, copy)

    def _check_resumes(self, folder: Path) -> None:
        """Refuse to go on with results that were made with other settings or input files."""
        earlier = self.load(folder / str(self.folder_format.description_file))._dotted()
        now, kept, inputs = self._dotted(), self._kept_inputs(folder), self._inputs()
        may_differ = {*self.may_change, *(kept.keys() & inputs.keys())}  # a file may have moved
        for key in earlier | now:
            if earlier.get(key) != now.get(key) and not may_differ & {key, key.partition(".")[0]}:
                raise UserError(
                    f"cannot resume {folder}: it has {key} = {earlier.get(key)}, not {now.get(key)}"
                )
        self.check_inputs(folder)
        for key in inputs.keys() - kept.keys():
            note(f"{folder} kept no copy of {inputs[key]}, so an edit of it would go unnoticed.")

    @classmethod
    def _kept_inputs(cls, folder: Path) -> dict[str, str]:
        """Return the relative name of each copy, by the dotted key that named its original."""
        own = (name.split("/") for name in cls.folder_format.own_files(folder))
        return {parts[1]: "/".join(parts[:3]) for parts in own if parts[0] == _INPUTS}

    def _inputs(self) -> dict[str, Path]:
        paths = {key: value for key, value in self._dotted().items() if isinstance(value, Path)}
        return {key: path for key, path in paths.items() if path.exists()}

    def _dotted(self) -> dict[Any, Any]:
        return dict(pd.json_normalize(self.model_dump()).iloc[0])


def _parts_of(path: Path) -> list[Path]:
    """Return the relative names of a folder's files that are not hidden, or "." for a file."""
    if path.is_file():
        return [Path()]
    names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
    return [name for name in names if not any(part.startswith(".") for part in name.parts)]
