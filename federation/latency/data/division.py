"""From tables to slices, each with its training, validation and test rows."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fedslice.common.arrays import BoolArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.periods import are_unix_times, duration_text
from fedslice.common.typed_table import Table
from fedslice.federation.latency.data import holdout
from fedslice.federation.latency.data.listing import check_slice_count
from fedslice.federation.latency.data.source import Source
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.tasks import Division, SliceData

_DEFAULT_SLICES = 10  # as in the paper
_ROWS_FOR_A_DEFAULT_SLICE = 100


def read_slices(
    sources: Sequence[Source], data: Data, schema: Schema, division: Division
) -> list[SliceData]:
    """Return a slice from each table."""
    slices = []
    for source in sources:
        file = _File(source.read(), data, schema, division)
        slices.append(file.slice(source.name, np.arange(len(file.table))))
    return slices


def divide_file(
    source: Source, data: Data, schema: Schema, share: slice, division: Division
) -> list[SliceData]:
    """Return this host's `share` of the slices in one table. Every host divides it alike."""
    file, parts = _File(source.read(), data, schema, division), None
    if data.slice_column:
        groups = _groups_by_name(file.table, data.slice_column)
    elif division.method == "row-by-row":
        groups = _groups_row_by_row(file, data, division.seed)
    else:
        groups = _groups_by_split(file, data, schema, division.seed)
        # A split deals near copies to different slices, so the parts are settled before it.
        if division.method == "secret":
            parts = np.zeros(len(file.table), int)
            parts[file.complete] = file.parts("", np.flatnonzero(file.complete))
    return [file.slice(name, groups[name], parts) for name in sorted(groups)[share]]


class _File:
    def __init__(self, table: Table, data: Data, schema: Schema, division: Division) -> None:
        self.table, self._division = table, division
        self.rows = Rows(schema.feature_array(table), schema.outcomes(table))
        if schema.horizon_s and np.isnan(self.rows.target).all():
            raise UserError(
                f"{table.source}: no row has a target {duration_text(schema.horizon_s)} after it; "
                "`horizon` must be a multiple of the rows' step, and shorter than their period"
            )
        columns = dict(zip(schema.feature_names, self.rows.features.T, strict=True))
        columns[schema.target.name] = self.rows.target

        self._times, self._held_out = None, holdout.RANDOM_ROWS
        if schema.time_column and (data.time_column or division.method == "secret"):
            self._times = columns[schema.time_column] = table.times(schema.time_column)
            self._held_out = holdout.LATEST_ROWS if data.time_column else holdout.STRETCHES

        self._seconds = np.full(len(table), np.nan)
        with suppress(UserError):  # only the record of the period needs them
            self._seconds = schema.seconds(table)

        self.complete: BoolArray = np.ones(len(table), bool)
        for name, values in columns.items():
            if np.isnan(values).all():
                raise UserError(f"{table.source}: column '{table.find(name)}' is empty")
            self.complete &= ~np.isnan(values)

    def parts(self, name: str, positions: IntArray) -> IntArray:
        times = None if self._times is None else self._times[positions]
        rows = self.rows.take(positions)
        return holdout.assign_parts(rows, times, self._held_out, self._division, name)

    def slice(self, name: str, positions: IntArray, parts: IntArray | None = None) -> SliceData:
        """Return the slice of these rows. `parts`, if they are settled, are the whole table's."""
        usable = positions[self.complete[positions]]
        if len(usable) == 0:
            raise UserError(f"{self.table.source}: every row of slice '{name}' has an empty cell")
        own = self.parts(name, usable) if parts is None else parts[usable]
        if self._division.method == "secret" and holdout.TRAINING not in own:
            own[:] = holdout.TRAINING
        training, validation, test = (self.rows.take(usable[own == p]) for p in holdout.PARTS)
        incomplete, seed = len(positions) - len(usable), self._division.seed
        seconds, period = self._seconds[usable], None
        if are_unix_times(seconds):
            period = float(np.nanmin(seconds)), float(np.nanmax(seconds))
        return SliceData(name, training, validation, test, incomplete, seed, self._held_out, period)


def _groups_by_name(table: Table, column: str) -> dict[str, IntArray]:
    cells = table.text(column)
    if (empty := (cells == "").to_numpy()).any():
        raise UserError(f"{table.locate(int(empty.argmax()), column)}: the row names no slice")
    codes, names = cells.factorize()
    check_slice_count(len(names))
    table.refuse_two_spellings(column, ", or further apart if they are two slices")
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}


def _groups_by_split(file: _File, data: Data, schema: Schema, seed: int) -> dict[str, IntArray]:
    """Deal out equal shares of the rows: at random, or in order of their controls or load."""
    usable = np.flatnonzero(file.complete)
    count = data.slices or int(
        np.clip(len(usable) // _ROWS_FOR_A_DEFAULT_SLICE, 1, _DEFAULT_SLICES)
    )
    if count > len(usable):
        raise UserError(
            f"{file.table.source} has {len(usable)} complete rows, too few for {count} slices"
        )
    order = np.random.default_rng(seed).permutation(usable)
    if data.split in ("profile", "load"):
        columns = [schema.feature_names.index(key) for key in reversed(_split_keys(data, schema))]
        order = order[np.lexsort(file.rows.features[order][:, columns].T)]

    incomplete = np.flatnonzero(~file.complete)
    return {
        _simulated_name(index, count): np.sort([*share, *incomplete[index::count]])
        for index, share in enumerate(np.array_split(order, count))
    }


def _groups_row_by_row(file: _File, data: Data, seed: int) -> dict[str, IntArray]:
    """Deal out the rows by their own hashes, so that no row affects another's slice."""
    if data.split in ("profile", "load"):
        raise UserError(f"`epsilon` deals rows at random, so it cannot take `split` {data.split}")
    count = data.slices or _DEFAULT_SLICES
    owners = holdout.hashes(file.rows, -1 - seed) % count  # by another key than the parts
    if len(np.unique(owners[file.complete])) < count:
        raise UserError(f"{file.table.source} has too few complete rows for {count} slices")
    return {_simulated_name(at, count): np.flatnonzero(owners == at) for at in range(count)}


def _simulated_name(index: int, count: int) -> str:
    return f"slice-{index + 1:0{len(str(count))}d}"


def _split_keys(data: Data, schema: Schema) -> tuple[str, ...]:
    """Return the features by which a split that is not random orders the rows."""
    if data.split == "profile" and schema.controls:
        return schema.controls
    if data.split == "load" and schema.load:
        return (schema.load,)
    needed = "controls" if data.split == "profile" else "load"
    raise UserError(f"`split='{data.split}'` needs `{needed}`")
