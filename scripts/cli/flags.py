"""Saying a library message in the command line's words: `force=True` becomes --force."""

import re
from collections.abc import Sequence
from typing import Any

_QUOTED_TEXT = r"(?<!\w)'[^'\n]*'(?!\w)"
_ARGUMENT = r"(?<![^\s(])`(?P<name>[a-z_]+)(?:=(?P<value>[^`\n]+))?`(?![\w/])"


def with_flags(message: str, program: Any, words: Sequence[str]) -> str:
    """Replace the Python arguments that `message` names in backticks by the command's flags.

    `words` are what the user typed after the program's name, and pick the command. Text that the
    message quotes or that the user typed stays as it is, as does a name that the command lacks.
    """
    parameters = _parameters(_command(program, words))

    def replace(found: re.Match[str]) -> str:
        if found["name"] not in parameters or any(found[0] in word for word in words):
            return found[0]
        return _as_typed(parameters[found["name"]], found["value"])

    return re.sub(f"{_QUOTED_TEXT}|{_ARGUMENT}", replace, message)


def _command(program: Any, words: Sequence[str]) -> Any:
    command = program
    for word in words:
        command = getattr(command, "commands", {}).get(word, command)
    return command


def _parameters(command: Any) -> dict[str, Any]:
    """Index a command's parameters by their Python names and by their flags' names."""
    by_flag = {each.opts[0].lstrip("-").replace("-", "_"): each for each in command.params}
    return by_flag | {each.name: each for each in command.params}


def _as_typed(parameter: Any, value: str | None) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    flag: str = parameter.opts[0]
    if value in (None, "True"):
        return flag
    if value == "False":
        return str(parameter.secondary_opts[0]) if parameter.secondary_opts else f"no {flag}"
    return flag + " " + str(value).strip("'\"")
