"""Measurements as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Rows:
    """Complete rows: features of shape (rows, features) and a target of shape (rows,)."""

    features: FloatArray
    target: FloatArray

    def __len__(self) -> int:
        return len(self.target)

    def take(self, positions: IntArray) -> "Rows":
        return Rows(self.features[positions], self.target[positions])


@dataclass(frozen=True)
class SlicedRows:
    """Rows as an array, and the slice of each."""

    features: FloatArray
    names: list[str | None]  # None stands for no slice in particular
    codes: IntArray  # each row's position in `names`

    def row(self, position: int) -> "SlicedRows":
        name = self.names[self.codes[position]]
        return SlicedRows(self.features[[position]], [name], np.zeros(1, int))

    def groups(self) -> Iterator[tuple[str | None, IntArray]]:
        """Yield each slice with the positions of its rows."""
        for code, name in enumerate(self.names):
            yield name, np.flatnonzero(self.codes == code)
