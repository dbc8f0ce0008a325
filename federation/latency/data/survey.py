"""What a slice tells about its table in the open, so that all can agree on the columns."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import Table, match_column, name_key
from fedslice.federation.latency.data import fitness
from fedslice.federation.latency.model.schema import Column, Schema
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import SOURCE_COLUMN, SOURCE_LABEL

MAX_CATEGORIES = 20
MIN_CATEGORY_ROWS = 5  # a rarer value might point to a person, so it stays at the slice


@dataclass(frozen=True)
class Survey:
    """`columns` may be features, and `unfit` says why each of the others may not."""

    target: Column
    columns: tuple[Column, ...]
    synthetic: bool
    slice_column: str | None
    time_columns: tuple[str, ...]
    unfit: dict[str, str] = field(default_factory=dict)


class _UnfitError(Exception):
    """Why a column is no feature."""


def survey(table: Table, data: Data) -> Survey:
    """Describe a slice's table. Only a column that the user named can raise an error."""
    preset = data.preset_schema
    target = _numeric(table, data.target_name, preset)
    target_values = target.read(table)
    marker = match_column(SOURCE_COLUMN, table.columns)
    synthetic = marker is not None and bool((table.text(marker) == SOURCE_LABEL).any())
    slice_column = table.find(data.slice_column) if data.slice_column else None
    times: tuple[str, ...] = (table.find(data.time_column),) if data.time_column else ()
    settings = {table.find(name) for name in (*data.controls, data.load) if name}

    named = data.features or (preset.feature_names if preset else ())
    columns = [_named_feature(table, name, preset, settings) for name in named]
    roles = {table.find(name) for name in (target.name, *named)} | settings
    if not (times or preset):
        times = _time_columns(table, target, roles)
    found = Survey(target, tuple(columns), synthetic, slice_column, times)
    if named:
        return found

    unfit = dict.fromkeys(times, fitness.TIMESTAMP)
    if slice_column:
        unfit[slice_column] = "names the slice"
    filled: dict[str, BoolArray] = {}
    for name in dict.fromkeys(table.columns):
        if name in settings:
            columns.append(_numeric(table, name, None))
        elif name and name not in roles and name not in unfit:
            try:
                column, values = _unnamed_feature(table, name, target, target_values)
                columns.append(column)
                filled[name] = ~np.isnan(values)
            except _UnfitError as reason:
                unfit[name] = str(reason)
    unfit |= dict.fromkeys(_too_empty(filled, ~np.isnan(target_values)), "too many empty cells")
    return replace(
        found,
        columns=tuple(column for column in columns if column.name not in unfit),
        unfit={name: unfit[name] for name in table.columns if name in unfit},
    )


def _numeric(table: Table, name: str, preset: Schema | None) -> Column:
    found = table.find(name)
    if preset:
        for known in (preset.target, *preset.features):
            if name_key(known.name) == name_key(name):
                return known
        if fitness.is_percentile(name):  # measured in the unit of the preset's target
            return replace(preset.target, name=found, label=found)
    return Column(found, table.unit(found))


def _named_feature(table: Table, name: str, preset: Schema | None, settings: set[str]) -> Column:
    found = table.find(name)
    in_preset = preset is not None and match_column(name, preset.feature_names) is not None
    if in_preset or found in settings or not table.holds_text(found):
        return _numeric(table, name, preset)
    try:
        return _categorical(table, found)
    except _UnfitError as reason:
        raise UserError(f"{table.source}: '{found}' cannot be a feature: it is {reason}") from None


def _unnamed_feature(
    table: Table, name: str, target: Column, target_values: FloatArray
) -> tuple[Column, FloatArray]:
    if reason := fitness.why_unfit_by_name(name, target.name):
        raise _UnfitError(reason)
    try:
        if table.holds_text(name):
            column = _categorical(table, name)
            return column, column.read(table)
        column = _numeric(table, name, None)
        values = column.read(table)
    except UserError as error:
        raise _UnfitError(str(error)) from None
    if np.isnan(values).all():
        raise _UnfitError("too many empty cells")
    if reason := fitness.why_unfit_by_values(name, values, target_values):
        raise _UnfitError(reason)
    return column, values


def _categorical(table: Table, name: str) -> Column:
    cells = table.text(name).str.strip()
    cells = cells[cells != ""]
    spellings = cells.groupby(cells.str.lower().to_numpy()).agg(["min", "size"])
    common = spellings[spellings["size"] >= MIN_CATEGORY_ROWS]
    if len(common) > MAX_CATEGORIES or 2 * common["size"].sum() <= len(cells):
        raise _UnfitError("text with many values")
    return Column(name, categories=tuple(common["min"]))


def _time_columns(table: Table, target: Column, taken: set[str]) -> tuple[str, ...]:
    def is_timestamp(name: str) -> bool:
        if fitness.why_unfit_by_name(name, target.name) == fitness.TIMESTAMP:
            return True
        return table.holds_dates(name) or fitness.names_a_unix_time(table, name)

    others = (
        name for name in table.columns if name not in taken and table.columns.count(name) == 1
    )
    return tuple(n for n in others if n and is_timestamp(n) and fitness.tells_the_time(table, n))


def _too_empty(filled: dict[str, BoolArray], has_target: BoolArray) -> list[str]:
    """The columns that, taken from the fullest on, would leave under half of the rows complete."""
    complete, too_empty = has_target, []
    for name in sorted(filled, key=lambda name: (-filled[name].sum(), name)):
        if 2 * (complete & filled[name]).sum() < has_target.sum():
            too_empty.append(name)
        else:
            complete = complete & filled[name]
    return too_empty
