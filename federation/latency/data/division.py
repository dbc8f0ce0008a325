"""From a file to slices, and from a slice to training, validation and test rows."""

import zlib
from collections.abc import Sequence

import numpy as np

from fedslice.common.arrays import BoolArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.tables import Table
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.sources import Data, Source, check_slice_count
from fedslice.federation.latency.tasks import SliceData

VALIDATION_SHARE, TEST_SHARE = 0.1, 0.2

_DEFAULT_SLICES = 10  # as in the paper
_ROWS_FOR_A_DEFAULT_SLICE = 100


def read_slices(
    sources: Sequence[Source], data: Data, schema: Schema, seed: int
) -> list[SliceData]:
    """A slice from each file."""
    slices = []
    for source in sources:
        file = _File(source.read(), data, schema)
        slices.append(file.slice(source.name, np.arange(len(file.table)), seed))
    return slices


def divide_file(
    source: Source, data: Data, schema: Schema, seed: int, share: slice
) -> list[SliceData]:
    """This host's `share` of the slices in one file. Every host divides the file alike."""
    file = _File(source.read(), data, schema)
    if data.slice_column:
        groups = _groups_by_name(file.table, data.slice_column)
    else:
        groups = _groups_by_split(file, data, schema, seed)
    return [file.slice(name, groups[name], seed) for name in sorted(groups)[share]]


class _File:
    def __init__(self, table: Table, data: Data, schema: Schema) -> None:
        self.table = table
        self.rows = Rows(schema.feature_array(table), schema.target.read(table))
        self.times = table.times(data.time_column) if data.time_column else None
        columns = dict(zip(schema.feature_names, self.rows.features.T, strict=True))
        columns[schema.target.name] = self.rows.target
        if data.time_column and self.times is not None:
            columns[data.time_column] = self.times
        self.complete: BoolArray = np.ones(len(table), bool)
        for name, values in columns.items():
            if np.isnan(values).all():
                raise UserError(f"{table.source}: column '{table.find(name)}' is empty")
            self.complete &= ~np.isnan(values)

    def slice(self, name: str, positions: IntArray, seed: int) -> SliceData:
        usable = positions[self.complete[positions]]
        if len(usable) == 0:
            raise UserError(f"{self.table.source}: every row of slice '{name}' has an empty cell")
        if self.times is None:
            order = np.random.default_rng([seed, zlib.crc32(name.encode())]).permutation(usable)
        else:
            order = usable[np.argsort(self.times[usable], kind="stable")]
        test_start = len(order) - round(TEST_SHARE * len(order))
        validation_start = test_start - round(VALIDATION_SHARE * len(order))
        training, validation, test = map(
            self.rows.take, np.split(order, [validation_start, test_start])
        )
        return SliceData(name, training, validation, test, len(positions) - len(usable), seed)


def _groups_by_name(table: Table, column: str) -> dict[str, IntArray]:
    cells = table.text(column)
    if (empty := (cells == "").to_numpy()).any():
        raise UserError(f"{table.locate(int(empty.argmax()), column)}: the row names no slice")
    codes, names = cells.factorize()
    check_slice_count(len(names))
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}


def _groups_by_split(file: _File, data: Data, schema: Schema, seed: int) -> dict[str, IntArray]:
    """Equal shares of the rows: at random, or in order of their controls or of their load."""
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
        keys = schema.controls if data.split == "profile" else (schema.load,) * bool(schema.load)
        if not keys:
            option = "--controls" if data.split == "profile" else "--load"
            raise UserError(f"--split {data.split} needs {option}")
        columns = [schema.feature_names.index(key) for key in reversed(keys)]
        order = order[np.lexsort(file.rows.features[order][:, columns].T)]

    incomplete = np.flatnonzero(~file.complete)
    return {
        f"slice-{index + 1:0{len(str(count))}d}": np.sort([*share, *incomplete[index::count]])
        for index, share in enumerate(np.array_split(order, count))
    }
