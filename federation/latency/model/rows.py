"""Measurements as arrays."""

from dataclasses import dataclass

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
