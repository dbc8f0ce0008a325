"""A method as users write it: a name and its settings, as in `fdrl+gamma=0.8`."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fedslice.common.errors import UserError
from fedslice.common.settings import parse_assignments
from fedslice.envs.parts import PART_NAME, Part, name_of, parse

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\de\+\d|.""", re.S)  # 1e+3 is one number


class MethodSpec(NamedTuple):
    name: str
    settings: dict[str, Any]
    paper: bool = False  # it takes the paper's literal settings


def parse_method(text: str) -> MethodSpec:
    """Read `name+key=value+...`. A class may also take its arguments as `module:Class(key=1)`."""
    name, *changes = split_outside_brackets(text, "+")
    settings: dict[str, Any] = {}
    if PART_NAME.fullmatch(name):
        name, settings = parse(name)
    for change in changes:
        key, _, value = change.partition("=")
        if PART_NAME.fullmatch(value):  # which YAML might take for something else
            settings[key] = value
        elif change != "paper":
            settings |= parse_assignments([change])
    return MethodSpec(name, settings, "paper" in changes)


def written_method(settings: Mapping[str, Any]) -> str:
    """Write a mapping such as `{"method": "fdrl", "network": Deep()}` as text."""
    rest = dict(settings)
    name = str(rest.pop("method", "fdrl"))
    return "+".join([name, *(f"{key}={written_value(value)}" for key, value in rest.items())])


def written_value(value: object) -> str:
    """Write a setting's value as text that reads back as the same."""
    if isinstance(value, Part) or (isinstance(value, type) and issubclass(value, Part)):
        return name_of(value)
    try:
        plain = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        return plain if isinstance(plain, str) else json.dumps(plain)
    except TypeError as error:
        raise UserError(f"{value!r:.80} is neither a plain value nor a part") from error


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """Split text at each separator that is not inside brackets or their quotes."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == separator and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces]
