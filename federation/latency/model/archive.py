"""Frozen dataclasses as JSON, with their arrays set aside for safetensors. Nothing is pickled."""

import dataclasses
import types
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from fedslice.common.arrays import FloatArray

T = typing.TypeVar("T")

_ARRAY = "$array"


def serialise(value: Any, arrays: dict[str, FloatArray], path: str = "") -> Any:
    """A JSON value in which each array has given way to its key in `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[path] = np.ascontiguousarray(value)
        return {_ARRAY: path}
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    prefix = f"{path}." if path else ""
    if isinstance(value, dict):
        return {key: serialise(item, arrays, prefix + key) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [serialise(item, arrays, f"{prefix}{index}") for index, item in enumerate(value)]
    return value


def deserialise(kind: type[T], stored: Any, arrays: Mapping[str, FloatArray]) -> T:
    """The inverse of `serialise`, guided by the type annotations."""
    return typing.cast(T, _build(kind, stored, arrays))


def _build(kind: Any, stored: Any, arrays: Mapping[str, FloatArray]) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return stored
    if origin is types.UnionType:
        return None if stored is None else _build(arguments[0], stored, arrays)
    if origin is np.ndarray:
        return arrays[stored[_ARRAY]]
    if origin is dict:
        return {key: _build(arguments[1], item, arrays) for key, item in stored.items()}
    if origin is tuple:
        kinds = [arguments[0]] * len(stored) if arguments[-1] is ... else arguments
        return tuple(_build(*each, arrays) for each in zip(kinds, stored, strict=True))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{key: _build(hints[key], item, arrays) for key, item in stored.items()})
    return kind(stored)
