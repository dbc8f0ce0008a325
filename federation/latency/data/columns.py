"""Agreeing on the columns, from what each slice has told about its table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from fedslice.common import units
from fedslice.common.errors import UserError
from fedslice.common.names import match_column, name_key, text_key
from fedslice.federation.latency.data.survey import MAX_CATEGORIES, ONE_TEXT, Survey
from fedslice.federation.latency.model.schema import Column, Schema
from fedslice.federation.latency.sources import Data

MAX_FEATURES = 64


@dataclass(frozen=True)
class Choice:
    schema: Schema
    passed_over: dict[str, str] | None  # column -> why; None if the features were named
    notes: tuple[str, ...] = ()


class _DisagreementError(UserError):
    """The slices do not mean the same by a column."""


def choose(surveys: Mapping[str, Survey], data: Data) -> Choice:
    """Make one schema of the slices' surveys. Unnamed features are those fit in every table."""
    surveys, notes = _with_bytes_recognised(dict(sorted(surveys.items())))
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
    return Choice(schema, passed_over, notes)


def _with_bytes_recognised(
    surveys: Mapping[str, Survey],
) -> tuple[dict[str, Survey], tuple[str, ...]]:
    """Read a plain 209715200 beside another slice's 200Mi as bytes, as Kubernetes does."""
    sizes = [
        column.name
        for each in surveys.values()
        for column in each.columns
        if units.dimension_of(column.unit) == units.SIZE
    ]
    recognised, notes = {}, []
    for slice_name, each in surveys.items():
        names = [name for name in each.like_bytes if any(match_column(name, [n]) for n in sizes)]
        columns = (replace(c, unit="bytes") if c.name in names else c for c in each.columns)
        recognised[slice_name] = replace(each, columns=tuple(columns))
        notes += [
            f"Slice '{slice_name}' gives '{name}' no unit; it is read as bytes." for name in names
        ]
    return recognised, tuple(notes)


def _fit_everywhere(
    surveys: Mapping[str, Survey], data: Data
) -> tuple[list[Column], dict[str, str]]:
    """Return the columns that are fit in every table, and why each other is passed over."""
    features: list[Column] = []
    reasons: dict[str, tuple[str, str]] = {}
    for each in surveys.values():
        for name, reason in each.unfit.items():
            reasons.setdefault(name_key(name), (name, reason))
    settings = [name for name in (*data.controls, data.load) if name]
    for name, alike in _alike_columns(surveys):
        if name_key(name) in reasons:
            continue
        try:
            if len(alike) < len(surveys):
                raise _DisagreementError("not in every file")
            if all(len(column.categories) == 1 for column in alike.values()):
                raise _DisagreementError(ONE_TEXT)
            features.append(_merged(alike))
        except _DisagreementError as error:
            if any(match_column(setting, [name]) for setting in settings):
                raise
            reasons[name_key(name)] = name, str(error)
    return sorted(features, key=lambda column: name_key(column.name)), dict(reasons.values())


def _alike_columns(surveys: Mapping[str, Survey]) -> Iterator[tuple[str, dict[str, Column]]]:
    """Yield each column once, with every slice's own description of it."""
    offered = {
        slice_name: {column.name: column for column in each.columns}
        for slice_name, each in surveys.items()
    }
    pending = [(slice_name, name) for slice_name, own in offered.items() for name in own]
    settled: set[tuple[str, str | None]] = set()
    for slice_name, name in sorted(pending, key=lambda pair: _names_a_unit(pair[1])):
        if (slice_name, name) not in settled:
            spellings = {other: match_column(name, list(own)) for other, own in offered.items()}
            settled |= set(spellings.items())
            yield name, {other: offered[other][own] for other, own in spellings.items() if own}


def _names_a_unit(name: str) -> bool:
    """Tell `delay_ms` from `delay`, which is the better name since it finds both."""
    return units.find_unit(units.split_unit(name)[1]) is not None


def _merged(columns: Mapping[str, Column]) -> Column:
    """Make one column for the model of each slice's own description of it."""
    first_slice, first = min(columns.items(), key=lambda pair: _names_a_unit(pair[1].name))
    for slice_name, column in columns.items():
        same_kind = bool(column.categories) == bool(first.categories)
        if not same_kind or units.dimension_of(column.unit) != units.dimension_of(first.unit):
            raise _DisagreementError(
                f"'{first.name}' {_contents(first)} in slice '{first_slice}' and "
                f"{_contents(column)} in slice '{slice_name}'"
            )
    told = {text_key(text): text for each in columns.values() for text in each.categories}
    if len(told) > MAX_CATEGORIES:
        raise _DisagreementError(
            f"'{first.name}' has {len(told)} values in all; the limit is {MAX_CATEGORIES}"
        )
    # Plain numbers are taken to be in the model's unit, and those of a size are bytes.
    in_bytes = any(column.unit == "bytes" for column in columns.values())
    unit = "bytes" if in_bytes else first.unit
    return replace(first, unit=unit, categories=tuple(told[key] for key in sorted(told)))


def _contents(column: Column) -> str:
    if column.categories:
        return "holds text"
    return f"is in {column.unit}" if column.unit else "has no unit"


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
