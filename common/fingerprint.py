"""Telling two Python values apart by their content, alike in every process."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def fingerprint(value: object) -> str:
    """Return a digest of a value's content. That of a class or a function covers its code."""
    if isinstance(value, type):
        return _digest(_members(value), {id(value): ("", value)})
    return _digest(value, {})


def _digest(value: object, seen: dict[int, tuple[str, object]]) -> str:
    """Return a digest of a value and of all that it holds.

    `seen` ends cycles. It holds on to each value, so that no other one takes its id.
    """
    if id(value) not in seen:
        seen[id(value)] = ("", value)
        content = _content(value)
        if not isinstance(content, str):
            content = " ".join(_digest(each, seen) for each in content)
        text = ascii((type(value).__name__, content))
        seen[id(value)] = (hashlib.sha256(text.encode()).hexdigest()[:12], value)
    return seen[id(value)][0]


def _content(value: Any) -> str | list[Any]:
    """Return a simple value as text, and any other as the values that it is made of."""
    match value:
        case None | int() | float() | complex() | str() | bytes():
            return repr(value)
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(value, key=repr)
        case Mapping():
            return list(value.items())
        case type():
            return _members(value) if "<locals>" in value.__qualname__ else value.__qualname__
        case ModuleType():
            return value.__name__
        case FunctionType():
            return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case property():
            return [value.fget]
        case cached_property():
            return [value.func]
        case staticmethod() | classmethod():
            return [value.__func__]
        case np.ndarray() if not value.dtype.hasobject:
            return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    try:
        if isinstance(value, CellType):
            return [value.cell_contents]
        if hasattr(value, "detach") and hasattr(value, "tolist"):
            return repr(value.tolist())  # a tensor's pickle holds its address
        pickled = value.__reduce_ex__(4)
    except (TypeError, ValueError):  # a lock, an open file, or a variable that is not yet set
        return ""
    if isinstance(pickled, str):
        return pickled
    return [*pickled[:3], *(list(items or ()) for items in pickled[3:5])]


def _members(kind: type) -> list[Any]:
    """Return a class's bases and what its author put in it, without Python's own notes."""
    own = {
        name: member
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [kind.__bases__, own]
