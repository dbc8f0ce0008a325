"""The mean prediction when some features are known and the others come from background rows.

SHAP and partial dependence both spend all their time here.
"""

from typing import Protocol

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray

# Mixes go through the model in blocks whose activations stay in a core's own cache.
CHUNK_ROWS = 2048
CHUNK_OTHERS = 128


class Separable(Protocol):
    """A model of the form f(x) = head(sum over features j of embed_j(x_j)).

    A network's first layer is such a sum, so a mix of two rows costs one addition there.
    """

    def embed(self, features: FloatArray, /) -> FloatArray:
        """Map (rows, features) to (rows, features, width)."""

    def head(self, summed: FloatArray, /) -> FloatArray:
        """Map (rows, width) to (rows,). May overwrite its argument."""


class Embedded:
    """Rows as the model's first layer sees them."""

    def __init__(self, model: Separable, rows: FloatArray) -> None:
        self._rows = rows
        self._shares = model.embed(rows)
        self._groups: dict[tuple[int, ...], IntArray] = {(): np.zeros(len(rows), dtype=np.intp)}

    def distinct(self, columns: BoolArray) -> tuple[FloatArray, IntArray]:
        """Return the summed shares of these columns' distinct values, and which each row has."""
        which = self._group(tuple(np.flatnonzero(columns).tolist()))
        first = np.empty(which.max() + 1, dtype=np.intp)
        first[which] = np.arange(len(which))
        return columns.astype(self._shares.dtype) @ self._shares[first], which

    def _group(self, columns: tuple[int, ...]) -> IntArray:
        """Numbers from 0 up, equal for rows that are equal in these columns."""
        if columns not in self._groups:
            which = self._group(columns[1:])
            if which.max() + 1 < len(which):  # else every row already stands alone
                pairs = which + 1j * self._rows[:, columns[0]]
                which = np.unique(pairs, return_inverse=True)[1]
            self._groups[columns] = which
        return self._groups[columns]


def marginal_means(
    model: Separable, points: Embedded, known: BoolArray, background: Embedded
) -> FloatArray:
    """Return each point's mean of f(its `known` features, a background row's other features).

    Limits and loads take few values, so each distinct mix is evaluated only once.
    """
    given, point_of = points.distinct(known)
    others, row_of = background.distinct(~known)
    weights = np.bincount(row_of) / len(row_of)
    means = np.zeros(len(given))
    for first in range(0, len(others), CHUNK_OTHERS):
        some = slice(first, first + CHUNK_OTHERS)
        step = CHUNK_ROWS // len(weights[some])
        for start in range(0, len(given), step):
            mixes = given[start : start + step, None] + others[some]
            predictions = model.head(mixes.reshape(-1, mixes.shape[-1]))
            means[start : start + step] += predictions.reshape(len(mixes), -1) @ weights[some]
    return means[point_of]
