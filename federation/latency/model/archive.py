"""Dataclasses as JSON, with their arrays set aside for safetensors. Nothing is pickled."""

import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema, TypeAdapter
from pydantic_core import core_schema

T = TypeVar("T")

#: An array in a dataclass that is stored. Pydantic passes it through as it is.
StoredArray = Annotated[
    NDArray[Any], GetPydanticSchema(lambda *_: core_schema.is_instance_schema(np.ndarray))
]

_ARRAY = "$array"
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def to_plain(value: object) -> Any:
    """Return dataclasses as nested dicts and tuples, with arrays for leaves."""
    return _adapter(Any).dump_python(value)


def from_plain(kind: type[T], plain: object) -> T:
    """Return the dataclass that `to_plain` took apart, or raise pydantic's `ValidationError`."""
    built: T = _adapter(kind).validate_python(plain)
    return built


def split_arrays(plain: Any) -> tuple[Any, dict[str, NDArray[Any]]]:
    """Return a JSON value in which each array has given way to its key, and the arrays by key."""
    arrays = {}

    def described(value: Any, *path: object) -> Any:
        if isinstance(value, np.ndarray):
            key = ".".join(map(str, path))
            arrays[key] = np.ascontiguousarray(value)
            return {_ARRAY: key}
        if isinstance(value, dict):
            return {key: described(item, *path, key) for key, item in value.items()}
        if isinstance(value, tuple | list):
            return [described(item, *path, index) for index, item in enumerate(value)]
        return value

    return described(plain), arrays


def join_arrays(described: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Return the value that `split_arrays` split."""
    if isinstance(described, list):
        return [join_arrays(item, arrays) for item in described]
    if not isinstance(described, dict):
        return described
    if isinstance(described.get(_ARRAY), str):
        return arrays[described[_ARRAY]]
    return {key: join_arrays(item, arrays) for key, item in described.items()}
