"""Settings as users write them: YAML files, and KEY=VALUE overrides with dotted keys."""

import copy
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from fedslice.common.errors import UserError

MAX_SETTINGS_BYTES = 2**22


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_SETTINGS_BYTES >> 20} MiB")
        with path.open("rb") as file:
            settings = yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} should hold lines of the form `key: value`")
    return settings


class _Loader(yaml.SafeLoader):
    """YAML as people mean it, where PyYAML would silently read something else."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Read 050 as fifty and not as octal, and keep 1:30 and dates as text."""
        kind = node.tag.rpartition(":")[2]
        try:
            if kind == "timestamp" or (kind in ("int", "float") and ":" in node.value):
                return node.value
            if kind == "int" and re.fullmatch(r"[+-]?[\d_]+", node.value):
                return int(node.value)
            return super().construct_object(node, deep)
        except (ValueError, KeyError, TypeError) as error:
            problem = f"this is no {kind}"
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark) from error

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a key that is set twice, where the last would silently win."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# PyYAML takes 1e-3 and 09 for text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[+-]?\d+$"), "+-0")
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+$"), "+-.0123456789"
)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `["devices=100", "area_m=[500, 500]"]` into a mapping. Values are YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"'{assignment}' should have the form KEY=VALUE")
        try:
            settings[key.strip()] = yaml.load(value, _Loader)
        except (yaml.YAMLError, RecursionError) as error:
            raise UserError(f"cannot read the value in '{assignment}'") from error
    return settings


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `base` with the changes. Mappings merge; a dotted key may index a list."""
    result = copy.deepcopy(dict(base))
    for dotted, value in changes.items():
        try:
            _assign(result, str(dotted).split("."), value)
        except (IndexError, TypeError, ValueError) as error:
            raise UserError(f"{dotted}: no such key") from error
    return result


def _assign(container: Any, path: list[str], value: Any) -> None:
    key = int(path[0]) if isinstance(container, list) else path[0]
    current = container.get(key) if isinstance(container, dict) else container[key]
    if len(path) > 1:
        container[key] = {} if current is None else current
        _assign(container[key], path[1:], value)
    elif isinstance(value, Mapping) and isinstance(current, dict):
        container[key] = merged(current, value)
    else:
        container[key] = copy.deepcopy(value)
