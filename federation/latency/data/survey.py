"""What a slice tells about its table in the open, so that all can agree on the columns."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.names import match_column, name_key, text_key
from fedslice.common.typed_table import Table
from fedslice.common.units import names_a_size
from fedslice.federation.latency.data import fitness
from fedslice.federation.latency.model.schema import Column, Schema
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import SOURCE_COLUMN, SOURCE_LABEL

MAX_CATEGORIES = 20
MIN_CATEGORY_ROWS = 5  # a rarer value might point to a person, so it stays at the slice

ONE_TEXT = "one text in all of a slice's rows"  # its histogram would describe each slice
_TOO_EMPTY = "too many empty cells"
_EMPTY_SHARE_OF_TEXT = 0.1  # text that is often empty is a remark, and not worth losing rows for
_BYTES_FROM = 2**24  # a smaller number may well count KiB or MiB


@dataclass(frozen=True)
class Survey:
    """`columns` may be features, and `unfit` says why each of the others may not.

    `like_bytes` names the sizes that have no unit, and are large enough to be bytes.
    """

    target: Column
    columns: tuple[Column, ...]
    synthetic: bool
    slice_column: str | None
    time_columns: tuple[str, ...]
    unfit: dict[str, str]
    like_bytes: tuple[str, ...]


class _UnfitError(Exception):
    """Why a column is no feature."""


def survey(table: Table, data: Data) -> Survey:
    """Describe a slice's table. Only a column that the user named can raise an error."""
    preset = data.preset_schema
    target = _numeric(table, data.target_name, preset)
    target_values = target.read(table)
    if np.isnan(target_values).all():
        raise UserError(f"{table.source}: column '{table.find(target.name)}' is empty")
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
    unfit: dict[str, str] = {}
    if not named:
        columns = [_numeric(table, name, None) for name in table.columns if name in settings]
        unfit = dict.fromkeys(times, fitness.TIMESTAMP)
        if slice_column:
            unfit[slice_column] = "names the slice"
        taken = {*roles, *unfit, *table.from_index}
        others = [name for name in table.columns if name and name not in taken]
        slices = (
            table.text(slice_column).factorize()[0] if slice_column else np.zeros(len(table), int)
        )
        order = np.lexsort((table.times(times[0]) if times else np.arange(len(table)), slices))
        fit, reasons = _unnamed_features(table, others, target.name, target_values, slices, order)
        columns, unfit = columns + fit, unfit | reasons
        unfit = {name: unfit[name] for name in table.columns if name in unfit}
        nameless = (number for number, name in enumerate(table.columns, 1) if not name)
        unfit |= {f"the column in position {number}": "no name" for number in nameless}
    like_bytes = tuple(column.name for column in columns if _is_like_bytes(table, column))
    return Survey(target, tuple(columns), synthetic, slice_column, times, unfit, like_bytes)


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


def _unnamed_features(
    table: Table,
    names: list[str],
    target_name: str,
    target: FloatArray,
    slices: IntArray,
    order: IntArray,
) -> tuple[list[Column], dict[str, str]]:
    """Return the columns that are fit, and why each of the others is not.

    `slices` numbers each row's slice, and `order` lists the rows slice by slice and by time.
    """
    columns, filled, unfit = [], {}, {}
    for name in names:
        try:
            column, values = _unnamed_feature(table, name, target_name)
        except (_UnfitError, UserError) as reason:
            unfit[name] = str(reason)
            continue
        empty_share = np.isnan(values).mean()
        if empty_share == 1 or (column.categories and empty_share > _EMPTY_SHARE_OF_TEXT):
            unfit[name] = _TOO_EMPTY
        elif column.categories and _tells_slices_apart(values, slices):
            unfit[name] = ONE_TEXT
        elif not column.categories and (why := fitness.why_unfit_by_values(name, values, target)):
            unfit[name] = why
        elif fitness.is_running_counter(name, values[order], target[order]):
            unfit[name] = "a running counter"
        else:
            columns.append(column)
            filled[name] = ~np.isnan(values)
    unfit |= dict.fromkeys(_too_empty(filled, ~np.isnan(target), slices), _TOO_EMPTY)
    return [column for column in columns if column.name not in unfit], unfit


def _unnamed_feature(table: Table, name: str, target_name: str) -> tuple[Column, FloatArray]:
    if table.holds_dates(name):
        table.times(name)  # dates that cannot be read are passed over with that as the reason
        raise _UnfitError(fitness.TIMESTAMP)
    if reason := fitness.why_unfit_by_name(name, target_name):
        raise _UnfitError(reason)
    if not table.holds_text(name):
        column = _numeric(table, name, None)
    elif table.confidential:
        raise _UnfitError("text, which leaves a slice's own node only if `features` names it")
    else:
        column = _categorical(table, name)
    return column, column.read(table)


def _tells_slices_apart(codes: FloatArray, slices: IntArray) -> bool:
    values = pd.Series(codes).groupby(slices).nunique()
    return len(values) > 1 and bool((values <= 1).all())


def _is_like_bytes(table: Table, column: Column) -> bool:
    if column.unit or column.categories or not names_a_size(column.name):
        return False
    return bool(np.mean(column.read(table) >= _BYTES_FROM) > 0.5)


def _categorical(table: Table, name: str) -> Column:
    rows: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text, count in table.text(name).value_counts().items():
        if key := text_key(str(text)):
            rows[key] += count
            spellings.setdefault(key, str(text))
    common = [key for key, count in rows.items() if count >= MIN_CATEGORY_ROWS]
    if len(common) > MAX_CATEGORIES or 2 * sum(rows[key] for key in common) <= rows.total():
        raise _UnfitError("text with many or rare values")
    return Column(name, categories=tuple(spellings[key] for key in sorted(common)))


def _time_columns(table: Table, target: Column, taken: set[str]) -> tuple[str, ...]:
    def is_timestamp(name: str) -> bool:
        if fitness.why_unfit_by_name(name, target.name) == fitness.TIMESTAMP:
            return True
        return table.holds_dates(name) or fitness.names_a_unix_time(table, name)

    others = (
        name for name in table.columns if name not in taken and table.columns.count(name) == 1
    )
    return tuple(n for n in others if n and is_timestamp(n) and fitness.tells_the_time(table, n))


def _too_empty(filled: dict[str, BoolArray], has_target: BoolArray, slices: IntArray) -> list[str]:
    """Return the columns that, from the fullest on, would cost half the rows or a whole slice."""
    complete, too_empty = has_target, []
    slice_count = np.count_nonzero(np.bincount(slices[has_target]))
    for name in sorted(filled, key=lambda name: (-filled[name].sum(), name)):
        left = complete & filled[name]
        loses_a_slice = np.count_nonzero(np.bincount(slices[left])) < slice_count
        if loses_a_slice or 2 * left.sum() < has_target.sum():
            too_empty.append(name)
        else:
            complete = left
    return too_empty
