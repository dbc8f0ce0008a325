"""SHAP: each feature's share of the gap between a prediction and the mean prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.shapley import coalitions, shapley_values
from fedslice.explain.latency.methods.marginal import Embedded, Separable, marginal_means

if TYPE_CHECKING:
    import shap

Progress = Callable[[int, int], None]  # given the work done and the work in all

MAX_EXACT_FEATURES = 8
SAMPLED_COALITIONS = 2**MAX_EXACT_FEATURES
BACKGROUND_ROWS = 100
BLOCK_ROWS = 4096  # bounds the memory that embedded rows take
_FEW_ROWS = 3  # for which finding the distinct mixes takes longer than evaluating them all


@dataclass(frozen=True)
class Contributions:
    """`base + values.sum(axis=1)` is each row's prediction."""

    rows: FloatArray  # (rows, features)
    base: float
    values: FloatArray  # (rows, features); NaN throughout a row that has an empty cell

    def as_explanation(self, feature_names: Sequence[str]) -> "shap.Explanation":
        """The same numbers for `shap.plots`. Importing shap takes seconds, so it waits till now."""
        import shap

        bases = np.full(len(self.rows), self.base)
        return shap.Explanation(self.values, bases, self.rows, feature_names=list(feature_names))


def coalitions_per_row(features: int) -> int:
    """How many times `contributions` averages over the background to explain one row."""
    if features <= MAX_EXACT_FEATURES:
        return 1 << features
    return max(SAMPLED_COALITIONS, 2 * features + 1)


def contributions(
    model: Separable,
    rows: FloatArray,
    background: FloatArray,
    seed: int = 0,
    progress: Progress | None = None,
) -> Contributions:
    """Interventional Shapley values: exact for few features, by shap's own sampler for more."""
    if not np.isfinite(background).all():
        raise ValueError("the background has empty cells, which would spoil every value")
    values = np.full(rows.shape, np.nan)
    complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
    for start in range(0, len(complete), BLOCK_ROWS):
        block = complete[start : start + BLOCK_ROWS]
        if rows.shape[1] <= MAX_EXACT_FEATURES:
            values[block] = _enumerated(model, rows[block], background)
        else:
            values[block] = _sampled(model, rows[block], background, seed)
        if progress:
            progress(start + len(block), len(complete))
    return Contributions(rows, float(_predict(model, background).mean(dtype=float)), values)


def _enumerated(model: Separable, rows: FloatArray, background: FloatArray) -> FloatArray:
    every = coalitions(rows.shape[1])
    if len(rows) <= _FEW_ROWS:
        others = model.embed(background)
        games = [_worth(model, own, others, every) for own in model.embed(rows)]
        return shapley_values(np.stack(games))
    points, shared = Embedded(model, rows), Embedded(model, background)
    worth = [marginal_means(model, points, known, shared) for known in every]
    return shapley_values(np.stack(worth, axis=1))


def _sampled(model: Separable, rows: FloatArray, background: FloatArray, seed: int) -> FloatArray:
    import shap

    features, others = rows.shape[1], model.embed(background)
    values = np.empty(rows.shape)
    for index, own in enumerate(model.embed(rows)):
        # shap plays the game on switches, one per feature. Seeding it for each row gives a
        # row the same values whichever rows come with it.
        worth = partial(_worth, model, own, others)
        sampler = shap.PermutationExplainer(worth, np.zeros((1, features)), seed=seed)
        game = sampler(np.ones((1, features)), max_evals=coalitions_per_row(features), silent=True)
        values[index] = game.values[0]
    return values


def _worth(
    model: Separable, own: FloatArray, others: FloatArray, known: FloatArray | BoolArray
) -> FloatArray:
    """One row's mean prediction under each coalition, from embedded rows."""
    mask = known.astype(own.dtype)
    mixes = np.tensordot(1 - mask, others, (1, 1))
    mixes += (mask @ own)[:, None]
    predictions = model.head(mixes.reshape(-1, own.shape[-1]))
    return np.asarray(predictions.reshape(len(known), -1).mean(axis=1, dtype=float))


def _predict(model: Separable, rows: FloatArray) -> FloatArray:
    return model.head(model.embed(rows).sum(axis=1))
