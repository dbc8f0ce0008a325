"""Compiling the loops that numpy cannot vectorise."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted, register_jitable

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

#: `np.ndindex`, typed as yielding plain integers, so that mypy sees single elements as numbers.
each_index: Callable[..., Iterator[tuple[int, ...]]] = np.ndindex

#: For an index in a hot loop. numba checks every signed one for counting from the end.
unsigned = cast(Callable[[Any], int], np.uint32)

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_registered: set[Callable[..., Any]] = set()


def compiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile with numba on first use, keep the machine code on disk, and keep the signature."""
    jitted: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder for a cache can be written: compile on every run
        jitted._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Callable[_Arguments, _Result], jitted)


def nested(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function as a part of its compiled callers. Python still calls it as it is.

    An entry for Python would take longer to compile than most functions do.
    """
    return _register(function)


def inlined(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Do as `nested` does for an inner step of a loop. It may not allocate arrays.

    That spares the loop numba's counting of references, which would cost more than the step.
    """
    return _register(function, forceinline=True, _nrt=False)


def _register(
    function: Callable[_Arguments, _Result], **options: Any
) -> Callable[_Arguments, _Result]:
    register: Any = register_jitable
    register(**_OPTIONS, **options)(function)
    _registered.add(function)
    return function


class _Cache(FunctionCache):
    """numba's own cache follows only the function's file, though it compiles in much more."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            sources = [Path(__file__).read_bytes(), *_sources(self._py_func, set())]
        sources += [" ".join(fields).encode() for fields in _fields_in(sig)]
        key = super()._index_key(sig, codegen)  # type: ignore[no-untyped-call]
        return key, hashlib.sha256(b"".join(sources)).hexdigest()

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next run's start
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def _sources(function: Any, seen: set[Any]) -> Iterator[bytes]:
    """Yield the file of a function, the constants that it uses, and the same for its callees."""
    if function in seen:
        return
    seen.add(function)
    yield Path(function.__code__.co_filename).read_bytes()
    names = sorted(_names_in(function.__code__))
    used = [function.__globals__.get(name) for name in names]
    modules = [each for each in used if isinstance(each, ModuleType)]
    used += [vars(module).get(name) for module in modules for name in names]
    for value in (*used, function.__defaults__):
        if is_jitted(value):
            yield from _sources(value.py_func, seen)
        elif isinstance(value, FunctionType) and value in _registered:
            yield from _sources(value, seen)
        elif isinstance(value, int | float | str | tuple | np.ndarray | np.generic):
            yield repr(value).encode()
        elif isinstance(value, type):  # the members of an enum, or the fields of a named tuple
            yield repr(getattr(value, "__members__", getattr(value, "_fields", ""))).encode()


def _fields_in(types: Iterable[Any]) -> Iterator[tuple[str, ...]]:
    """Yield the fields of the named tuples among these types, since code reads them by place."""
    for each in types:
        if isinstance(each, numba.types.BaseTuple):
            yield getattr(each, "fields", ())
            yield from _fields_in(cast(Iterable[Any], each))


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
