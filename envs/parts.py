"""A user's own part, such as a reward or a channel: how it is named, stored, shipped and built.

Settings hold only a part's name, such as `fading:Rician(k_factor=4)`. So they stay plain text in
every file, and reading them runs nothing. An object becomes its name, and a name carries its class
along when it is pickled for one of Ray's workers.
"""

import ast
import inspect
import pickle
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import PlainValidator

from fedslice.common.errors import UserError
from fedslice.common.fingerprint import fingerprint

PART_NAME = re.compile(r"(?P<path>\w+(\.\w+)*:\w+(\.\w+)*)(?P<arguments>\(.*\))?", re.S)

_MAIN_GUARD = re.compile(r"^if __name__ == ['\"]__main__['\"]", re.M)
_Kind = TypeVar("_Kind")

# The classes that this process was given or sent, which it might not find by importing.
_known: dict[str, type] = {}


class Part:
    """The base of each interface. A subclass keeps each argument as an attribute of that name.

    A dataclass does so by itself. Arguments are numbers, text, truth values, or lists and dicts of
    those, since the part is built anew from them wherever it runs.
    """

    #: The module whose `BUILT_IN` maps short names to the classes that come with fedslice.
    _catalogue: ClassVar[str]


class PartName(str):
    """`module:Class(argument=value)`, or the short name of a built-in part."""

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        found = _known.get(self.partition("(")[0])
        return _received, (str(self), found and _by_value(found))


def names_a_part(*built_in: str) -> PlainValidator:
    """Make a setting take one of these short names, a part's name, or a part itself."""

    def validate(value: object) -> str:
        if isinstance(value, str) and value in built_in:
            return value
        if isinstance(value, str) and PART_NAME.fullmatch(value):
            return _written(*parse(value))
        if isinstance(value, Part) or (isinstance(value, type) and issubclass(value, Part)):
            return name_of(value)
        choices = f"{', '.join(built_in)}, or " if built_in else ""
        raise ValueError(f"expected {choices}a part of your own such as my_module:MyClass(x=1)")

    return PlainValidator(validate, json_schema_input_type=str)


def name_of(part: Part | type[Part]) -> PartName:
    """Return the name from which an equal part is built. A class takes its default arguments."""
    kind = part if isinstance(part, type) else type(part)
    path = _path_of(kind)
    _known[path] = kind
    if isinstance(part, type):
        return PartName(path)
    arguments = _arguments_of(part)
    again = kind(**arguments)
    if _arguments_of(again) != arguments or _was_changed(part, again, kind(**arguments)):
        raise UserError(
            f"{kind.__name__} cannot be built again from its arguments: keep each one unchanged "
            "as an attribute, and set or change no other attribute from outside"
        )
    return _written(path, arguments)


def parse(name: str) -> tuple[str, dict[str, Any]]:
    """Split a part's name into the path of its class and its arguments."""
    path, bracket, rest = name.partition("(")
    try:
        call = ast.parse(f"part{bracket}{rest}" if bracket else "part()", mode="eval").body
        if isinstance(call, ast.Call) and not call.args and all(k.arg for k in call.keywords):
            return path, {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pass
    raise UserError(f"{name:.200}: write each argument as name=value, with text in quotes")


def build(name: str, interface: type[_Kind]) -> _Kind:
    """Return a new part. The name must stand for a subclass of `interface`."""
    kind, arguments = class_of(name, interface), parse(name)[1] if "(" in name else {}
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        raise UserError(f"cannot build {name}: {error}") from error
    return kind(**arguments)


def class_of(name: str, interface: type[_Kind]) -> type[_Kind]:
    """Return the class that a name stands for, if it is a complete subclass of `interface`."""
    path = name.partition("(")[0]
    if ":" not in path:
        built_in: Mapping[str, type[_Kind]] = pkgutil.resolve_name(
            f"{interface._catalogue}:BUILT_IN"  # type: ignore[attr-defined]
        )
        return built_in[path]
    found = _find(path)
    if not (isinstance(found, type) and issubclass(found, interface)):
        raise UserError(f"{path} is not a subclass of fedslice.{interface.__name__}")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise UserError(f"{path} needs a method {missing[0]}")
    _known[path] = found
    return found


def checked(
    part: object, what: str, values: Any, shape: tuple[int, ...], dtype: type = float
) -> Any:
    """Return a part's answer as an array that is safe for the compiled loops, or refuse it."""
    if type(part).__module__.startswith("fedslice."):
        return values
    values = np.array(values, dtype=dtype, order="C")
    if values.shape != shape:
        raise UserError(f"{type(part).__name__} gave {what} of shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise UserError(f"{type(part).__name__} gave NaN or infinity as {what}")
    return values


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """An installed command, unlike `python`, does not look for modules where the user stands."""
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def is_program(module: str) -> bool:
    """Tell whether importing this dotted name would run a package's `__main__.py`."""
    return "__main__" in module.split(".")[1:]


def _find(path: str) -> object:
    module, _, inside = path.partition(":")
    if path in _known:  # a loaded module comes first, since a notebook may define a class anew
        return getattr(sys.modules.get(module), inside, _known[path])
    if is_program(module) or module.partition(".")[0] in sys.stdlib_module_names - {"__main__"}:
        raise UserError(f"{path} names no part: {module} is a program, or belongs to Python")
    script = sys.modules["__main__"]
    if module in ("__main__", _module_name(script)) and hasattr(script, inside):
        return getattr(script, inside)
    if module == "__main__" or "locals." in inside:
        raise UserError(
            f"{path} was defined in a notebook, a script or a function. Define it there again, or "
            "keep such a class in a module of its own"
        )
    try:
        with importing_from(Path.cwd()):
            return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {path}: {error}") from error


def _path_of(kind: type) -> str:
    """Return a class's path, with a fingerprint where other classes may have the same one."""
    module, inside = kind.__module__, kind.__qualname__
    if module == "__main__":
        module = _module_name(sys.modules[module])
    path = f"{module}:{inside.replace('<locals>', 'locals')}"
    namesake = getattr(sys.modules.get(kind.__module__), inside, _known.get(path, kind))
    if "<locals>" not in inside and (
        namesake is kind or fingerprint(namesake) == fingerprint(kind)
    ):
        return path
    earlier = (each for each, known in _known.items() if known is kind and each != path)
    return next(earlier, f"{path}_{fingerprint(kind)}")


def _was_changed(part: Part, new: Part, twin: Part) -> bool:
    """An attribute in which two new parts differ, such as a random one, can tell nothing."""
    return vars(part).keys() != vars(new).keys() or any(
        fingerprint(value) != fingerprint(vars(new)[name]) == fingerprint(vars(twin).get(name))
        for name, value in vars(part).items()
        if name not in inspect.signature(type(part)).parameters
    )


def _module_name(script: Any) -> str:
    """Return the name under which a later command can import the script without running it."""
    file = Path(getattr(script, "__file__", None) or "")
    is_safe = file.is_file() and _MAIN_GUARD.search(file.read_text("utf-8", "ignore"))
    return file.stem if is_safe and file.stem.isidentifier() else "__main__"


def _arguments_of(part: Part) -> dict[str, Any]:
    arguments = {}
    for name in inspect.signature(type(part)).parameters:
        where = f"the argument {name} of {type(part).__name__}"
        if not hasattr(part, name):
            raise UserError(f"keep {where} as self.{name}, from where it is stored")
        value = getattr(part, name)
        value = value.item() if isinstance(value, np.generic) else value
        try:
            arguments[name] = ast.literal_eval(repr(value))
        except (SyntaxError, ValueError) as error:
            raise UserError(
                f"{where} must be a finite number, text, or a list or dict of those; "
                f"got {value!r:.80}"
            ) from error
    return arguments


def _written(path: str, arguments: Mapping[str, Any]) -> PartName:
    listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return PartName(f"{path}({listed})" if listed else path)


def _by_value(kind: type) -> bytes | None:
    """Return the code of a user's class, so that a worker needs no copy of its file."""
    if kind.__module__.startswith("fedslice."):
        return None
    from ray import cloudpickle

    module = sys.modules.get(kind.__module__)
    if module is None or kind.__module__ in cloudpickle.list_registry_pickle_by_value():
        return bytes(cloudpickle.dumps(kind))
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(kind))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _received(name: str, code: bytes | None) -> PartName:
    path = name.partition("(")[0]
    if code and path not in _known:
        _known[path] = pickle.loads(code)
    return PartName(name)
