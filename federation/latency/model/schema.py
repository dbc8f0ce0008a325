"""Which columns a model reads and predicts."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import Table

LARGEST_VALUE = 1e18


@dataclass(frozen=True)
class Column:
    """A column of the slices' files. Its cells times `scale` are in `unit`."""

    name: str
    unit: str = ""
    label: str = ""
    scale: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", self.label or self.name)

    def read(self, table: Table) -> FloatArray:
        values = table.numbers(self.name) * self.scale
        if (too_large := np.abs(values) >= LARGEST_VALUE).any():
            where = table.locate(int(too_large.argmax()), table.find(self.name))
            raise UserError(f"{where}: the value is past the limit of {LARGEST_VALUE:g}")
        return values


@dataclass(frozen=True)
class Schema:
    """Controls are the features that a slice manager sets; the load is the one that users set."""

    target: Column
    features: tuple[Column, ...]
    controls: tuple[str, ...] = ()
    load: str | None = None
    synthetic: bool = False

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def sizing_inputs(self) -> tuple[str, ...]:
        """The controls and then the load, or nothing unless both were named."""
        return (*self.controls, self.load) if self.controls and self.load else ()

    def feature_array(self, table: Table) -> FloatArray:
        """Every row of a table as (rows, features), with NaN for empty cells."""
        return np.column_stack([feature.read(table) for feature in self.features])


PRESETS = {
    "amf": Schema(
        target=Column("mean", "s", "mean registration time", scale=1e-6),
        features=(
            Column("cpu_limit", "CPUs", "CPU limit"),
            Column("ram_limit", "MiB", "RAM limit"),
            Column("cpu_usage", "CPUs", "CPU used"),
            Column("ram_usage", "bytes", "RAM used"),
            Column("n", "", "attach requests"),
        ),
        controls=("cpu_limit", "ram_limit"),
        load="n",
    )
}
