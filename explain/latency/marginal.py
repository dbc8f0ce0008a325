"""The mean prediction when some features are known and the others come from background rows.

SHAP and partial dependence both spend all their time here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray

Predict = Callable[[FloatArray], FloatArray]

CHUNK_ROWS = 1024  # a layer's activations then stay in a core's own cache


class Separable(Protocol):
    """A model of the form f(x) = head(sum over features j of embed_j(x_j)).

    A network's first layer is such a sum, so a mix of two rows costs one addition there.
    """

    def embed(self, features: FloatArray, /) -> FloatArray:
        """Map (rows, features) to (rows, features, width)."""

    def head(self, summed: FloatArray, /) -> FloatArray:
        """Map (rows, width) to (rows,). May overwrite its argument."""


@dataclass(frozen=True)
class BlackBox:
    """Any function from (rows, features) to (rows,), seen as a `Separable` model."""

    head: Predict

    def embed(self, features: FloatArray) -> FloatArray:
        return features[:, :, None] * np.eye(features.shape[1])


@dataclass(frozen=True)
class Embedded:
    """Rows as the model's first layer sees them."""

    shares: FloatArray  # (rows, features, width)
    codes: IntArray  # (rows, features); equal values of a feature have equal codes

    @classmethod
    def of(cls, model: Separable, rows: FloatArray) -> "Embedded":
        codes = [np.unique(column, return_inverse=True)[1] for column in rows.T]
        return cls(model.embed(rows), np.stack(codes, axis=1))

    def distinct(self, columns: BoolArray) -> tuple[FloatArray, IntArray]:
        """The summed shares of each distinct value of these columns, and which each row has."""
        which = np.zeros(len(self.codes), dtype=np.intp)
        for codes in self.codes.T[columns]:
            which = np.unique(which * len(codes) + codes, return_inverse=True)[1]
        first = np.empty(which.max() + 1, dtype=np.intp)
        first[which] = np.arange(len(which))
        return columns.astype(self.shares.dtype) @ self.shares[first], which


def marginal_means(
    model: Separable, points: Embedded, known: BoolArray, background: Embedded
) -> FloatArray:
    """For each point, the mean of f(its `known` features, a background row's other features).

    Limits and loads take few values, so each distinct mix is evaluated only once.
    """
    given, point_of = points.distinct(known)
    others, row_of = background.distinct(~known)
    weights = np.bincount(row_of) / len(row_of)
    step = max(1, CHUNK_ROWS // len(others))
    means = np.empty(len(given))
    for start in range(0, len(given), step):
        mixes = given[start : start + step, None] + others
        predictions = model.head(mixes.reshape(-1, mixes.shape[-1]))
        means[start : start + step] = predictions.reshape(-1, len(others)) @ weights
    return means[point_of]
