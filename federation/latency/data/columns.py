"""Agreeing on the columns, from what each slice has told about its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fedslice.common.errors import UserError
from fedslice.common.tables import match_column, name_key
from fedslice.federation.latency.data.survey import MAX_CATEGORIES, Survey
from fedslice.federation.latency.model.schema import Column, Schema
from fedslice.federation.latency.sources import Data

MAX_FEATURES = 64


@dataclass(frozen=True)
class Choice:
    schema: Schema
    passed_over: dict[str, str] | None  # column -> why; None if the features were named


class _DisagreementError(UserError):
    """The slices do not mean the same by a column."""


def choose(surveys: Mapping[str, Survey], data: Data) -> Choice:
    """Make one schema of the slices' surveys. Unnamed features are those fit in every table."""
    surveys = dict(sorted(surveys.items()))
    preset, first = data.preset_schema, next(iter(surveys.values()))
    target = _merged({name: each.target for name, each in surveys.items()})
    passed_over = None
    if data.features or preset:
        features = [
            _merged({name: each.columns[position] for name, each in surveys.items()})
            for position in range(len(first.columns))
        ]
    else:
        features, passed_over = _fit_everywhere(surveys, data)
    names = [feature.name for feature in features]
    _check_features(names, target.name, passed_over or {})

    def among_features(argument: str, name: str) -> str:
        if (found := match_column(name, names)) is None:
            raise UserError(
                f"`{argument}` {name}: it is not among the features ({', '.join(names)})"
            )
        return found

    controls = tuple(dict.fromkeys(among_features("controls", name) for name in data.controls))
    load = among_features("load", data.load) if data.load else None
    if preset:
        controls = controls or tuple(name for name in preset.controls if name in names)
        load = load or (preset.load if preset.load in names else None)
    if load in controls:
        raise UserError(f"'{load}' cannot be both a control and the load")
    synthetic = any(each.synthetic for each in surveys.values())
    shared_times = (
        name
        for name in first.time_columns
        if all(match_column(name, each.time_columns) for each in surveys.values())
    )
    time_column = next(shared_times, None)
    schema = Schema(
        target, tuple(features), controls, load, synthetic, first.slice_column, time_column
    )
    return Choice(schema, passed_over)


def _fit_everywhere(
    surveys: Mapping[str, Survey], data: Data
) -> tuple[list[Column], dict[str, str]]:
    """The features, and why each other column is passed over."""
    features: list[Column] = []
    passed_over: dict[str, str] = {}
    for each in surveys.values():
        for name, reason in each.unfit.items():
            if match_column(name, list(passed_over)) is None:
                passed_over[name] = reason
    settings = [name for name in (*data.controls, data.load) if name]
    offered = {
        slice_name: {column.name: column for column in each.columns}
        for slice_name, each in surveys.items()
    }
    settled = set()
    for slice_name, columns in offered.items():
        for name in columns:
            if (slice_name, name) in settled or match_column(name, list(passed_over)):
                continue
            spellings = {other: match_column(name, list(own)) for other, own in offered.items()}
            settled |= set(spellings.items())
            alike = {other: offered[other][own] for other, own in spellings.items() if own}
            if len(alike) < len(offered):
                passed_over[name] = "not in every file"
            elif all(len(column.categories) == 1 for column in alike.values()):
                passed_over[name] = "one text in all of a slice's rows"
            else:
                try:
                    features.append(_merged(alike))
                except _DisagreementError as error:
                    if match_column(name, settings):
                        raise
                    passed_over[name] = str(error)
    return sorted(features, key=lambda column: name_key(column.name)), passed_over


def _merged(columns: Mapping[str, Column]) -> Column:
    """One column for the model, from each slice's own description of it."""
    first_slice, first = next(iter(columns.items()))
    for slice_name, column in columns.items():
        if bool(column.categories) != bool(first.categories):
            text, numbers = (
                (first_slice, slice_name) if first.categories else (slice_name, first_slice)
            )
            raise _DisagreementError(
                f"'{first.name}' holds text in slice '{text}' and numbers in slice '{numbers}'"
            )
    told = {text.casefold(): text for each in columns.values() for text in each.categories}
    if len(told) > MAX_CATEGORIES:
        raise _DisagreementError(
            f"'{first.name}' has {len(told)} values in all; the limit is {MAX_CATEGORIES}"
        )
    return replace(first, categories=tuple(told[key] for key in sorted(told)))


def _check_features(names: Sequence[str], target: str, passed_over: dict[str, str]) -> None:
    if not names:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in passed_over.items())
        raise UserError(f"no column can serve as a feature ({reasons}); name some with `features`")
    if len(names) > MAX_FEATURES:
        raise UserError(f"there are {len(names)} features; the limit is {MAX_FEATURES}")
    if target in names:
        raise UserError(f"'{target}' is the target, so it cannot be a feature too")
    if twice := {name for name in names if names.count(name) > 1}:
        raise UserError(f"the feature '{min(twice)}' is named twice")
