"""SHAP: each feature's share of the gap between a prediction and the mean prediction."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.progress import Progress
from fedslice.common.shapley import coalitions, shapley_values
from fedslice.explain.latency.methods.marginal import Embedded, Separable, marginal_means

if TYPE_CHECKING:
    import shap

MAX_EXACT_FEATURES = 8
SAMPLED_COALITIONS = 2**MAX_EXACT_FEATURES
BACKGROUND_ROWS = 100
BLOCK_ROWS = 2048  # bounds the memory that embedded rows take
_THREADS = min(os.cpu_count() or 1, 8)
_ALL_CORES = threading.Lock()  # overlapping calls would restore BLAS's one setting wrongly
_FEW_ROWS = 3  # for which finding the distinct mixes takes longer than evaluating them all


@dataclass(frozen=True)
class Contributions:
    """`base + values.sum(axis=1)` is each row's prediction.

    For rows of slices that differ, `slice_values` is added too: how far the average of each row's
    slice lies above `base`.
    """

    rows: FloatArray  # (rows, features)
    base: float
    values: FloatArray  # (rows, features); NaN throughout a row that has an empty cell
    slice_values: FloatArray | None = None

    def as_explanation(self, feature_names: Sequence[str]) -> "shap.Explanation":
        """Return the values as a `shap.Explanation`, which `shap.plots` takes."""
        import shap

        bases = np.full(len(self.rows), self.base)
        if self.slice_values is not None:
            bases += self.slice_values
        return shap.Explanation(self.values, bases, self.rows, feature_names=list(feature_names))


def coalitions_per_row(features: int) -> int:
    """Return how often `contributions` averages over the background to explain one row."""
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
    """Interventional Shapley values: exact for few features, and sampled for more."""
    if not np.isfinite(background).all():
        raise ValueError("the background has empty cells, which would spoil every value")
    values = np.full(rows.shape, np.nan)
    complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
    blocks = [complete[start : start + BLOCK_ROWS] for start in range(0, len(complete), BLOCK_ROWS)]

    def explained(block: IntArray) -> FloatArray:
        if rows.shape[1] <= MAX_EXACT_FEATURES:
            return _enumerated(model, rows[block], background)
        return _sampled(model, rows[block], background, seed)

    with _mapping(several=len(blocks) > 1) as map_:
        for number, found in enumerate(map_(explained, blocks)):
            values[blocks[number]] = found
            if progress:
                progress(number * BLOCK_ROWS + len(found), len(complete))
    return Contributions(rows, float(_predict(model, background).mean(dtype=float)), values)


@contextmanager
def _mapping(*, several: bool) -> Iterator[Callable[..., Iterator[FloatArray]]]:
    """Give a `map` over blocks. A thread for each does better than BLAS's on small matrices."""
    if not several:
        yield map
        return
    with _ALL_CORES, threadpool_limits(1, user_api="blas"):
        pool = ThreadPoolExecutor(_THREADS)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)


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
    """Average each feature's marginal contribution over random orders and their reverses.

    All rows take the same orders, so that a row has the same values whichever rows come with it.
    """
    features, others = rows.shape[1], model.embed(background)
    pairs = coalitions_per_row(features) // (2 * features + 1)
    places = np.random.default_rng(seed).random((pairs, features)).argsort(axis=1)
    places = np.concatenate([places, features - 1 - places])  # of each feature, in each order
    joined = places[:, None, :] < np.arange(features + 1)[:, None]
    values = np.empty(rows.shape)
    for index, own in enumerate(model.embed(rows)):
        worth = _worth(model, own, others, joined.reshape(-1, features)).reshape(len(places), -1)
        values[index] = np.take_along_axis(np.diff(worth), places, axis=1).mean(axis=0)
    return values


def _worth(
    model: Separable, own: FloatArray, others: FloatArray, known: FloatArray | BoolArray
) -> FloatArray:
    """Return one row's mean prediction under each coalition, from embedded rows."""
    mask = known.astype(own.dtype)
    mixes = np.tensordot(1 - mask, others, (1, 1))
    mixes += (mask @ own)[:, None]
    predictions = model.head(mixes.reshape(-1, own.shape[-1]))
    return np.asarray(predictions.reshape(len(known), -1).mean(axis=1, dtype=float))


def _predict(model: Separable, rows: FloatArray) -> FloatArray:
    return model.head(model.embed(rows).sum(axis=1))
