"""Reading a comparison's `methods` and `over`, from Python or from the command line."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError
from fedslice.common.fingerprint import fingerprint
from fedslice.common.settings import parse_assignments
from fedslice.envs.parts import PART_NAME
from fedslice.policies.catalogue import BASELINES, PolicySource, digest_of
from fedslice.policies.experiments.comparison import PLAN_FILE, Plan
from fedslice.policies.policy import Policy
from fedslice.policies.runs import LEARNERS
from fedslice.policies.specs import split_outside_brackets, written_method, written_value
from fedslice.policies.training import TrainingResult

#: A policy, a variant such as "fdrl+gamma=0.8", or the same as {"method": "fdrl", "gamma": 0.8}.
Method = PolicySource | Mapping[str, Any]
Methods = Method | Iterable[Method] | Mapping[str, Method]

_LABELLED = re.compile(r"([^=+(]+)=(.+)", re.S)


@dataclass
class ChosenMethods:
    """The fields of `Plan` that name the methods, and the classes and objects among them."""

    methods: list[str] = field(default_factory=list)
    definitions: dict[str, str] = field(default_factory=dict)
    trained: dict[str, str] = field(default_factory=dict)
    own: dict[str, type[Policy] | Policy] = field(default_factory=dict)

    def add(self, label: str | None, method: object) -> None:
        if label is None and isinstance(method, str) and not _is_folder(method):
            found = _LABELLED.fullmatch(method)
            label, method = (found[1].strip(), found[2].strip()) if found else (None, method)
        if isinstance(method, TrainingResult):
            label, method = label or method.checkpoint.parent.name, method.checkpoint
        if isinstance(method, Mapping):
            method = written_method(method)
        if isinstance(method, PathLike) or (isinstance(method, str) and _is_folder(method)):
            folder = as_path("methods", method)
            label, definition = label or str(method), str(folder.absolute())
            self.trained[label] = digest_of(folder)
        elif isinstance(method, str):
            label, definition = label or method, method
        elif isinstance(method, Policy) or (
            isinstance(method, type) and issubclass(method, Policy)
        ):
            label = label or (method if isinstance(method, type) else type(method)).__name__
            self.own[label], definition = method, _described(method)
        else:
            raise UserError(
                "`methods` takes names, folders, training results, mappings of settings, and "
                f"Policy classes or objects; got {type(method).__name__}"
            )
        self.methods.append(label)
        if definition != label:
            self.definitions[label] = definition


def chosen_methods(methods: object) -> ChosenMethods:
    chosen = ChosenMethods()
    if isinstance(methods, Mapping) and "method" not in methods:
        for label, method in methods.items():
            chosen.add(str(label), method)
    else:
        for method in listed(methods):
            chosen.add(None, method)
    return chosen


def methods_of(comparison: Path) -> ChosenMethods:
    """Return a stored comparison's methods. A run that has yet to play is taken as it is now."""
    plan = Plan.load(comparison / PLAN_FILE)
    to_play = {trial.method for trial in plan.missing_trials(comparison)} & plan.trained.keys()
    now = {label: digest_of(Path(plan.definition(label))) for label in to_play}
    return ChosenMethods(list(plan.methods), plan.definitions, plan.trained | now)


def chosen_sweep(over: object) -> tuple[str, tuple[Any, ...]]:
    """Return the key and the values of "KEY=A,B" or of {KEY: [A, B]}."""
    if isinstance(over, str) and "=" in over:
        key, _, values = over.partition("=")
        over = {key.strip(): values}
    if not isinstance(over, Mapping) or len(over) != 1:
        raise UserError("`over` takes one key and its values, as in radio.power_dbm=40,43,46")
    ((key, values),) = over.items()
    texts = listed(values) if isinstance(values, str) else map(written_value, listed(values))
    return str(key), tuple(map(plain_value, texts))


def plain_value(text: str) -> Any:
    """Read a value as `--set` does."""
    return str(text) if PART_NAME.fullmatch(text) else parse_assignments([f"value={text}"])["value"]


def listed(values: object) -> tuple[Any, ...]:
    """Return the items of a list or of a text with commas, or else the one value given."""
    if isinstance(values, str):
        return tuple(filter(None, split_outside_brackets(values, ",")))
    is_many = isinstance(values, Iterable) and not isinstance(values, Mapping)
    return tuple(values) if is_many else (values,)  # type: ignore[arg-type]


def _is_folder(text: str) -> bool:
    """Tell whether a text names a folder. A name that fedslice knows never does."""
    if text.partition("+")[0] in (*BASELINES, *LEARNERS):
        return False
    return os.path.isdir(os.path.expanduser(text))  # noqa: PTH111, PTH112 (any text is safe here)


def _described(policy: type[Policy] | Policy) -> str:
    """Name a class, or an object with its attributes, by which a resume knows it again."""
    if isinstance(policy, type):
        return policy.__name__
    arguments = ", ".join(f"{k.lstrip('_')}={_briefly(v)}" for k, v in vars(policy).items())
    return f"{type(policy).__name__}({arguments})"


def _briefly(value: object) -> str:
    if isinstance(value, int | float | str | None):
        return repr(value)
    return f"<{type(value).__name__} {fingerprint(value)}>"
