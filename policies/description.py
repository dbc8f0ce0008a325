"""What a folder of results was asked to hold, kept as JSON inside it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
from pydantic import BaseModel

from fedslice.common.errors import UserError
from fedslice.common.storage import (
    atomic_path,
    check_format_version,
    claim_folder,
    holds_something,
    remove_outputs,
)

FORMAT_VERSION = 1


class Description(BaseModel, frozen=True):
    may_change: ClassVar[tuple[str, ...]] = ()  # when the job resumes

    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            settings = dict(json.loads(path.read_bytes()))
            check_format_version(settings.get("format_version"), FORMAT_VERSION, path)
            return cls.model_validate(settings)
        except UserError:
            raise
        except (OSError, TypeError, ValueError) as error:
            raise UserError(f"cannot read {path}: {error}") from error

    def save(self, path: Path) -> None:
        with atomic_path(path) as draft:
            draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")

    @contextmanager
    def claim(
        self, folder: Path, own: Sequence[str], *, resume: bool, force: bool
    ) -> Iterator[Callable[[], None]]:
        """Hold the folder for this job. `own` matches its files, and starts with its description's.

        Yields a function to call once nothing can refuse the job any more. Only that touches
        what the folder held, so that a mistaken `--force` loses nothing.
        """

        def begin() -> None:
            remove_outputs(folder, *(own if force else ()))
            self.save(folder / own[0])

        with claim_folder(folder, resume=resume, force=force):
            if resume and holds_something(folder):
                self._check_resumes(folder / own[0])
            elif force and not (folder / own[0]).exists():
                for clash in (path for pattern in own for path in folder.glob(pattern)):
                    raise UserError(f"{clash} is not from an earlier run of this kind; move it")
            yield begin

    def _check_resumes(self, path: Path) -> None:
        """Refuse to go on with results that were made with other settings."""
        earlier, now = _dotted(self.load(path).model_dump()), _dotted(self.model_dump())
        for key in earlier | now:
            if earlier.get(key) != now.get(key) and key not in self.may_change:
                raise UserError(
                    f"cannot resume {path.parent}: it has {key} = {earlier.get(key)}, "
                    f"not {now.get(key)}"
                )


def _dotted(settings: dict[str, Any]) -> dict[Any, Any]:
    return dict(pd.json_normalize(settings).iloc[0])
