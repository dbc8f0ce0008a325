"""Compiling the loops that numpy cannot vectorise."""

from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

#: `np.ndindex`, typed as yielding plain integers, so that mypy sees single elements as numbers.
each_index: Callable[..., Iterator[tuple[int, ...]]] = np.ndindex

#: For an index in a hot loop. numba checks every signed one for counting from the end.
unsigned = cast(Callable[[Any], int], np.uint32)


def compiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile with numba on first use, keep the machine code on disk, and keep the signature."""
    jitted = numba.njit(cache=True, error_model="numpy")(function)
    return cast(Callable[_Arguments, _Result], jitted)


def inlined(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Like `compiled`, for the inner steps of a loop. They may not allocate arrays.

    That spares them numba's counting of references, which would cost more than their work.
    """
    uncounted: dict[str, Any] = {"_nrt": False}
    jitted = numba.njit(cache=True, error_model="numpy", forceinline=True, **uncounted)(function)
    return cast(Callable[_Arguments, _Result], jitted)
