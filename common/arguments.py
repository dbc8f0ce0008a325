"""Checks for the arguments of public functions, which the command line's parser does not see."""

import os
from contextlib import suppress
from numbers import Integral
from pathlib import Path

from fedslice.common.errors import UserError

MAX_SEED = 2**31 - 1

AnyPath = str | os.PathLike[str]


def as_path(name: str, value: AnyPath) -> Path:
    """Return the argument `name` as a path, with a leading ~ expanded as a shell would."""
    try:
        path = Path(os.path.expanduser(value))  # noqa: PTH111, since a file may be named ~old.csv
        with suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()  # the system knows which names it takes
    except (TypeError, ValueError) as error:
        raise UserError(f"`{name}` must be a path; got {value!r:.80}") from error
    except OSError as error:
        raise UserError(f"cannot reach {value!s:.200}: {error.strerror}") from error
    return path


def as_whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return the argument `name` as an int, or refuse it if it is none or outside the limits."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    limits = f"{least:,} or more" if most is None else f"from {least:,} to {most:,}"
    raise UserError(f"`{name}` must be a whole number, {limits}; got {value!r:.80}")


def as_seed(value: object) -> int:
    """Return the argument `seed` as an int that every random generator in use accepts."""
    return as_whole_number("seed", value, 0, MAX_SEED)
