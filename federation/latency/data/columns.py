"""Agreeing on the columns: each slice says what its file holds, and never shows a cell of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import Table, match_column, name_key
from fedslice.federation.latency.model.schema import PRESETS, Column, Schema
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import SOURCE_COLUMN, SOURCE_LABEL

MAX_FEATURES = 64

_CLOCKS = {"t", "ts", "time", "slot", "episode", "step", "epoch", "times", "timems", "unixtime"}
_CLOCK_WORDS = {"timestamp", "date", "datetime"}
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "imsi", "imei", "unnamed", "index"}
_JOINED_IDENTIFIER = re.compile(r"(cell|node|slice|user|ue|run|site|row|device|session)id")
_PERCENTILE = re.compile(r"(lat|latency|delay|rtt|p|pct|percentile)(p)?([1-9]\d+)(th)?(s|ms|us)?")
_STATISTICS = {"mean", "avg", "average", "median", "min", "max", "std", "stddev"}
_TIME_UNITS = {"s", "ms", "us", "ns"}
_EPOCH_S = 1e9


@dataclass(frozen=True)
class Survey:
    """What a slice tells about its file in the open. `unfit` says why a column is no feature."""

    target: Column
    columns: tuple[Column, ...]
    unfit: dict[str, str]
    synthetic: bool


@dataclass(frozen=True)
class Choice:
    schema: Schema
    passed_over: dict[str, str] | None  # column -> why; None if the features were named


def survey(table: Table, data: Data) -> Survey:
    """Runs at the slice."""
    preset = _preset(data)
    target = _describe(table, data.target or preset.target.name if preset else data.target, preset)
    marker = match_column(SOURCE_COLUMN, table.columns)
    synthetic = marker is not None and bool((table.text(marker) == SOURCE_LABEL).any())
    for name in (*data.controls, data.load, data.slice_column, data.time_column):
        if name:
            table.find(name)
    named = data.features or (preset.feature_names if preset else ())
    if named:
        return Survey(
            target, tuple(_describe(table, name, preset) for name in named), {}, synthetic
        )

    wanted = {table.find(name) for name in (*data.controls, data.load) if name}
    roles = {data.slice_column: "names the slice", data.time_column: "a timestamp"}
    unfit = {table.find(name): role for name, role in roles.items() if name}
    others = [name for name in table.columns if name and name != table.find(target.name)]
    target_values = target.read(table)
    for name in others:
        if name not in wanted and name not in unfit:
            reason = _why_unfit(table, name, target.name, target_values)
            unfit |= {name: reason} if reason else {}
    return Survey(target, tuple(_describe(table, name, None) for name in others), unfit, synthetic)


def choose(surveys: Sequence[Survey], data: Data) -> Choice:
    """Runs at the orchestrator. Unnamed features are those that are fit in every file."""
    preset, first = _preset(data), surveys[0]
    features, passed_over = first.columns, None
    if not (data.features or preset):
        passed_over = _unfit_anywhere(surveys)
        excluded = set(map(name_key, passed_over))
        fit = [column for column in features if name_key(column.name) not in excluded]
        features = tuple(sorted(fit, key=lambda column: name_key(column.name)))
    names = [feature.name for feature in features]
    _check_features(names, first.target.name, passed_over or {})

    def among_features(option: str, name: str) -> str:
        if (found := match_column(name, names)) is None:
            raise UserError(f"{option} {name}: it is not among the features ({', '.join(names)})")
        return found

    controls = tuple(dict.fromkeys(among_features("--controls", name) for name in data.controls))
    load = among_features("--load", data.load) if data.load else None
    if preset:
        controls = controls or tuple(name for name in preset.controls if name in names)
        load = load or (preset.load if preset.load in names else None)
    if load in controls:
        raise UserError(f"'{load}' cannot be both a control and the load")
    synthetic = any(each.synthetic for each in surveys)
    return Choice(Schema(first.target, features, controls, load, synthetic), passed_over)


def _preset(data: Data) -> Schema | None:
    if data.preset is not None and data.preset not in PRESETS:
        raise UserError(f"--preset {data.preset}: choose from {', '.join(PRESETS)}")
    return PRESETS[data.preset] if data.preset else None


def _describe(table: Table, name: str | None, preset: Schema | None) -> Column:
    assert name, "Data insists on a target or a preset"
    found = table.find(name)
    if preset:
        for known in (preset.target, *preset.features):
            if name_key(known.name) == name_key(name):
                return known
        if _PERCENTILE.fullmatch(name_key(name)):  # measured in the unit of the preset's target
            return replace(preset.target, name=found, label=found)
    return Column(found, table.unit(found))


def _check_features(names: Sequence[str], target: str, passed_over: dict[str, str]) -> None:
    if not names:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in passed_over.items())
        raise UserError(f"no column can serve as a feature ({reasons}); name some with --features")
    if len(names) > MAX_FEATURES:
        raise UserError(f"there are {len(names)} features; the limit is {MAX_FEATURES}")
    if target in names:
        raise UserError(f"'{target}' is the target, so it cannot be a feature too")
    if twice := {name for name in names if names.count(name) > 1}:
        raise UserError(f"the feature '{min(twice)}' is named twice")


def _unfit_anywhere(surveys: Sequence[Survey]) -> dict[str, str]:
    keys = [{name_key(column.name) for column in each.columns} for each in surveys]
    shared = set.intersection(*keys)
    reasons: dict[str, tuple[str, str]] = {}
    for each in surveys:
        for column in each.columns:
            key = name_key(column.name)
            reason = each.unfit.get(column.name) if key in shared else "not in every file"
            if reason:
                reasons.setdefault(key, (column.name, reason))
    return dict(reasons.values())


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W_]+", spaced.casefold()))


def _why_unfit(table: Table, name: str, target: str, target_values: FloatArray) -> str | None:
    words = _words(name)
    if name_key(name) in _CLOCKS or words & _CLOCK_WORDS:
        return "a timestamp"
    if words & _IDENTIFIER_WORDS or any(map(_JOINED_IDENTIFIER.fullmatch, words)):
        return "an identifier"
    if _names_a_statistic(name, target):
        return "a statistic of the target's own measurement"
    if not table.holds_numbers(name):
        return "not numbers"

    values = table.numbers(name)
    filled = values[~np.isnan(values)]
    steps = np.diff(filled)
    if filled.min() >= _EPOCH_S and ("time" in words or (len(steps) > 20 and (steps > 0).all())):
        return "a timestamp"
    if len(steps) > 20 and filled[0] in (0, 1) and (steps == 1).all():
        return "a row counter"
    return "a copy of the target" if _is_proportional(values, target_values) else None


def _names_a_statistic(name: str, target: str) -> bool:
    """`lat99`, `p95` or a bare `max` beside any target, and `max_delay` beside `mean_delay`."""
    if _PERCENTILE.fullmatch(name_key(name)):
        return True
    if subject := _subject(name):
        return subject == (_subject(target) or {"latency"})
    return bool(_words(name) & _STATISTICS)


def _subject(name: str) -> set[str]:
    """What a column measures, whatever the statistic and the unit."""
    words = _words(name) - _STATISTICS - _TIME_UNITS
    plain = {word for word in words if not re.fullmatch(r"(p|lat)?\d+(th)?", word)}
    return {"latency" if word in ("delay", "rtt") else word for word in plain}


def _is_proportional(values: FloatArray, target: FloatArray) -> bool:
    """Whether a column is the target in another unit, give or take a little."""
    usable = (values > 0) & (target > 0)
    if usable.sum() < 20:
        return False
    log_target = np.log(target[usable])
    ratio, spread = (
        np.ptp(np.quantile(each, [0.1, 0.9]))
        for each in (np.log(values[usable]) - log_target, log_target)
    )
    return bool(ratio < 0.02 * spread)
