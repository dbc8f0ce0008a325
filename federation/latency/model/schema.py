"""Which columns a model reads and predicts."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fedslice.common import units
from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.names import match_column, text_key
from fedslice.common.periods import seconds_in
from fedslice.common.quantities import read_quantity, scaled
from fedslice.common.table_like import TableLike, as_table, is_table
from fedslice.common.typed_table import Table
from fedslice.federation.latency.model import horizon

LARGEST_VALUE = 1e18
UNKNOWN_CATEGORY = -1
TIME_COLUMN = "time"  # of a fetched table, and of any other that the model knows no time column of

_REPEATED_TIMES = 0.25  # of the rows; two series in one table have half
_BYTES_FROM_MIB = 2**24  # no limit is 16 TiB, so so large a number of MiB counts bytes


@dataclass(frozen=True)
class Column:
    """A column of the slices' tables, and how its values come into the model's `unit`.

    A value that gives no unit is in that one; in a table, after it is multiplied by `scale`.
    With `binary_sizes`, 256M is 256 MiB, as in the AMF measurements, and not 256 million bytes.
    A column of text has `categories`, and its cells are read as their positions among them.
    """

    name: str
    unit: str = ""
    label: str = ""
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    binary_sizes: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", self.label or self.name)

    @property
    def known_unit(self) -> str:
        """The unit, which a model of the first release has only in a name such as `delay_ms`."""
        return self.unit or units.split_unit(self.name)[1]

    def read(self, table: Table) -> FloatArray:
        """Return the column's cells in a table, with NaN for empty ones."""
        if self.categories:
            positions, distinct = table.text(self.name).factorize()
            return np.take(np.array([self.code(text) for text in distinct], float), positions)
        values = table.numbers(
            self.name, self.known_unit, scale=self.scale, binary_sizes=self.binary_sizes
        )
        limit, problem = self._limit()
        if (too_large := np.abs(values) >= limit).any():
            raise table.mistake(int(too_large.argmax()), self.name, problem)
        return values

    def parse(self, value: float | str, name: str | None = None) -> float:
        """Read one value as a cell of this column is read.

        Parameters
        ----------
        value
            A number in the column's unit, text such as `0,5`, `4Gi` or `20ms`, or a category.
        name
            What a message calls the value; by default the column's name.

        Returns
        -------
        float
            In the column's unit, or the category's code.

        Raises
        ------
        UserError
            If the value is empty, is no finite number, or has a unit of another kind.
        """
        try:
            number = self._number(value)
            limit, problem = self._limit()
            if math.isnan(number):
                raise units.CellError("is empty" if self.categories else "is not a number")
            if abs(number) >= limit:
                raise units.CellError(problem)
        except units.CellError as error:
            raise UserError(f"{name or self.name}: {str(value)[:100]!r} {error}") from None
        return float(number)

    def _number(self, value: float | str) -> float:
        if self.categories:
            return np.nan if pd.isna(value) else self.code(str(value))
        if isinstance(value, float | int) and abs(value) < LARGEST_VALUE:
            return value
        quantity = read_quantity(str(value))
        if not quantity.suffix:
            return quantity.value
        ratio = units.suffix_ratio(
            quantity.suffix, self.known_unit, self.name, binary_sizes=self.binary_sizes
        )
        return scaled(quantity.value, ratio)

    def _limit(self) -> tuple[float, str]:
        """Return the size from which a value is refused, and why."""
        if self.unit == "MiB":
            return _BYTES_FROM_MIB, "is too large for MiB; write a size in bytes as in 1024B"
        return LARGEST_VALUE, f"is past the limit of {LARGEST_VALUE:g}"

    def code(self, text: str) -> float:
        """Return a category's position, in any letter case; -1 for other text, NaN for none."""
        return _codes(self.categories).get(text_key(text), UNKNOWN_CATEGORY)


@functools.lru_cache(256)
def _codes(categories: tuple[str, ...]) -> dict[str, float]:
    return {"": math.nan} | {text_key(text): code for code, text in enumerate(categories)}


@dataclass(frozen=True)
class Schema:
    """Controls are the features that a slice manager sets; the load is the one that users set.

    With `horizon_s`, the model predicts the target that much later, and its last features are
    the target's present value and recent history.
    """

    target: Column
    features: tuple[Column, ...]
    controls: tuple[str, ...] = ()
    load: str | None = None
    synthetic: bool = False
    slice_column: str | None = None
    time_column: str | None = None
    horizon_s: float | None = None

    def looking_ahead(self, horizon_s: float) -> "Schema":
        """Return the schema that predicts the same target so many seconds ahead."""
        target = self.target
        stem = units.split_unit(target.name)[0]
        history = (
            Column(f"{stem}_{name}", target.known_unit, f"{stem} {name.replace('_', ' ')}")
            for name in horizon.history_names(horizon_s)
        )
        return replace(self, features=(*self.features, *history), horizon_s=horizon_s)

    @property
    def anchor(self) -> int | None:
        """The position of the feature that is the target's present value, if there is one."""
        return len(self.measured_features) if self.horizon_s else None

    @property
    def measured_features(self) -> tuple[Column, ...]:
        """The features that are a table's own columns, and not the target's history."""
        derived = len(horizon.history_names(self.horizon_s)) if self.horizon_s else 0
        return self.features[: len(self.features) - derived]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def sizing_inputs(self) -> tuple[str, ...]:
        """The controls and then the load, or nothing unless both were named."""
        return (*self.controls, self.load) if self.controls and self.load else ()

    @property
    def sizing_columns(self) -> list[int]:
        """Where the `sizing_inputs` stand among the features."""
        return [self.feature_names.index(name) for name in self.sizing_inputs]

    def feature_array(self, rows: "TableLike | ArrayLike") -> FloatArray:
        """Rows as the array that the model takes.

        Parameters
        ----------
        rows
            A table in any form that `as_table` takes, matched by column name; or an array of
            shape (rows, features), in the model's order and units.

        Returns
        -------
        ndarray of shape (rows, features)
            With NaN for empty cells.

        Raises
        ------
        UserError
            If a column is missing, a cell cannot be read, or an array has another shape.
        """
        if is_table(rows):
            return self._read_features(as_table(rows))
        try:
            array = np.asarray(rows, dtype=float)
        except (TypeError, ValueError) as error:
            raise UserError(
                "an array of rows must hold numbers only; give text and units in a DataFrame"
            ) from error
        if array.ndim != 2 or array.shape[1] != len(self.features):
            raise UserError(
                f"the array has shape {array.shape}, and the model takes (rows, "
                f"{len(self.features)}), with the columns {', '.join(self.feature_names)}"
            )
        if np.isinf(array).any():
            row, column = np.argwhere(np.isinf(array))[0]
            raise UserError(f"the array's row {row} has an infinite {self.feature_names[column]}")
        return array

    def outcomes(self, table: Table) -> FloatArray:
        """Return what each row's prediction is of: its target, or that of a horizon later."""
        target = self.target.read(table)
        if not self.horizon_s:
            return target
        times, slices = self.seconds(table), self._slice_codes(table)
        if (
            pd.MultiIndex.from_arrays([times, slices]).dropna().duplicated().mean()
            > _REPEATED_TIMES
        ):
            raise UserError(
                f"{table.source}: many rows have the same time, so it is not clear which follows "
                "which; name the column that tells their slices apart, or give finer times"
            )
        ahead = horizon.rows_ahead(times, slices, self.horizon_s)
        return np.where(ahead == horizon.NO_ROW, np.nan, target[ahead])

    def seconds(self, table: Table) -> FloatArray:
        """Return each row's time, or raise `UserError` if the table has none."""
        names = [name for name in (self.time_column, TIME_COLUMN) if name]
        return seconds_in(
            table, next((n for n in names if match_column(n, table.columns)), names[0])
        )

    def _read_features(self, table: Table) -> FloatArray:
        """Read the features and the history, which a row typed into a form gives itself."""
        if not self.horizon_s or match_column(self.features[-1].name, table.columns):
            return np.column_stack([feature.read(table) for feature in self.features])
        target, times = self.target.read(table), self.seconds(table)
        history = horizon.history(target, times, self._slice_codes(table), self.horizon_s)
        return np.column_stack([*(each.read(table) for each in self.measured_features), history])

    def _slice_codes(self, table: Table) -> IntArray:
        if self.slice_column and match_column(self.slice_column, table.columns):
            return table.text(self.slice_column).factorize()[0]
        return np.zeros(len(table), int)


PRESETS = {
    "amf": Schema(
        target=Column("mean", "s", "mean registration time", scale=1e-6),
        features=(
            Column("cpu_limit", "CPUs", "CPU limit"),
            Column("ram_limit", "MiB", "RAM limit", binary_sizes=True),
            Column("cpu_usage", "CPUs", "CPU used"),
            Column("ram_usage", "bytes", "RAM used"),
            Column("n", "", "attach requests"),
        ),
        controls=("cpu_limit", "ram_limit"),
        load="n",
    )
}
