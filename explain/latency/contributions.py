"""SHAP: each feature's share of the gap between a prediction and the mean prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.shapley import coalitions, shapley_values
from fedslice.explain.latency.marginal import Embedded, Separable, marginal_means

if TYPE_CHECKING:
    import shap

Progress = Callable[[int, int], None]  # given the work done and the work in all

MOST_EXACT_FEATURES = 8
SAMPLED_COALITIONS = 2**MOST_EXACT_FEATURES
BACKGROUND_ROWS = 100
BLOCK_ROWS = 4096  # bounds the memory that embedded rows take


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
    if features <= MOST_EXACT_FEATURES:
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
        if rows.shape[1] <= MOST_EXACT_FEATURES:
            values[block] = _enumerated(model, rows[block], background)
        else:
            values[block] = _sampled(model, rows[block], background, seed)
        if progress:
            progress(start + len(block), len(complete))
    return Contributions(rows, float(_predict(model, background).mean(dtype=float)), values)


def _enumerated(model: Separable, rows: FloatArray, background: FloatArray) -> FloatArray:
    points, others = Embedded(model, rows), Embedded(model, background)
    worth = [marginal_means(model, points, known, others) for known in coalitions(rows.shape[1])]
    return shapley_values(np.stack(worth, axis=1))


def _sampled(model: Separable, rows: FloatArray, background: FloatArray, seed: int) -> FloatArray:
    import shap

    features = rows.shape[1]
    shares, others = model.embed(rows), model.embed(background)
    values = np.empty(rows.shape)
    for index, own in enumerate(shares):

        def worth(known: FloatArray, own: FloatArray = own) -> FloatArray:
            mask = known.astype(own.dtype)
            mixes = (mask @ own)[:, None] + np.tensordot(1 - mask, others, (1, 1))
            predictions = model.head(mixes.reshape(-1, own.shape[-1]))
            return np.asarray(predictions.reshape(len(known), -1).mean(axis=1, dtype=float))

        # shap plays the game on switches, one per feature. Seeding it for each row gives a
        # row the same values whichever rows come with it.
        sampler = shap.PermutationExplainer(worth, np.zeros((1, features)), seed=seed)
        game = sampler(np.ones((1, features)), max_evals=coalitions_per_row(features), silent=True)
        values[index] = game.values[0]
    return values


def _predict(model: Separable, rows: FloatArray) -> FloatArray:
    return model.head(model.embed(rows).sum(axis=1))
