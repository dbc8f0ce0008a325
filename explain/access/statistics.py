"""Interquartile means and paired differences, with 95% bootstrap intervals.

Each resample draws training seeds and test episodes apart, since both vary and every seed plays
the same episodes (after Agarwal et al., NeurIPS 2021). `by` is the column of the swept key.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from fedslice.common.arrays import FloatArray, IntArray

_RESAMPLES = 2000
MIN_EPISODES = 5  # with fewer, such an interval holds far less than 95%, and is left out as NaN


def interquartile_mean(scores: FloatArray) -> FloatArray:
    """Average the middle half of the scores over the last two axes, seeds and episodes."""
    return np.asarray(stats.trim_mean(scores.reshape(*scores.shape[:-2], -1), 0.25, axis=-1))


def mean(scores: FloatArray) -> FloatArray:
    """Average the scores over the last two axes, seeds and episodes."""
    return np.asarray(scores.mean(axis=(-2, -1)))


def played_in_full(results: pd.DataFrame, by: str = "devices") -> pd.DataFrame:
    """Keep the rows of the methods that played every episode."""
    played = results.groupby(["method", by])["episode"].transform("nunique")
    return results[played == results["episode"].nunique()]


def played_by_all(results: pd.DataFrame, by: str = "devices") -> pd.DataFrame:
    """Keep the rows of the episodes that every method played."""
    players = results.groupby(["episode", by])["method"].transform("nunique")
    return results[players == results["method"].nunique()]


def summarise(
    results: pd.DataFrame,
    metric: str,
    by: str = "devices",
    average: Callable[[FloatArray], FloatArray] = interquartile_mean,
    name: str = "iqm",
) -> pd.DataFrame:
    """Return each method's `average`, in the columns method, `by`, `name`, low and high.

    A method that skipped episodes is left out, since episodes differ by more than methods do.
    """
    results = results if metric == "decision_ms" else played_in_full(results, by)
    rows = []
    for key, table in _tables(results, metric, by).items():
        scores, draws = table.to_numpy(), np.random.default_rng(0)
        resampled = _resample(scores, _drawn(scores.shape[1], draws), draws)
        rows.append((*key, float(average(scores)), *_interval(average(resampled), scores)))
    return pd.DataFrame(rows, columns=["method", by, name, "low", "high"])


def paired_differences(
    results: pd.DataFrame, metric: str, reference: str, by: str = "devices"
) -> pd.DataFrame:
    """Return the reference's lead over each other method in percent, on the episodes both played.

    Columns: method, `by`, percent, low, high.
    """
    tables, rows = _tables(results, metric, by), []
    for (method, point), table in tables.items():
        if method == reference or (reference, point) not in tables:
            continue
        ours, theirs = (
            each.to_numpy() for each in tables[reference, point].align(table, "inner", axis=1)
        )
        draws = np.random.default_rng(0)
        episodes = _drawn(ours.shape[1], draws)
        resampled = _percent(_resample(ours, episodes, draws), _resample(theirs, episodes, draws))
        rows.append((method, point, float(_percent(ours, theirs)), *_interval(resampled, ours)))
    return pd.DataFrame(rows, columns=["method", by, "percent", "low", "high"])


def _tables(results: pd.DataFrame, metric: str, by: str) -> dict[tuple[object, ...], pd.DataFrame]:
    """Return a table of seeds by episodes for each method and value of the swept key."""
    groups = results.dropna(subset=metric).groupby(["method", by], sort=False)
    return {key: rows.pivot(index="seed", columns="episode", values=metric) for key, rows in groups}


def _drawn(count: int, draws: np.random.Generator) -> IntArray:
    return draws.integers(count, size=(_RESAMPLES, count))


def _resample(scores: FloatArray, episodes: IntArray, draws: np.random.Generator) -> FloatArray:
    return scores[_drawn(len(scores), draws)[:, :, None], episodes[:, None, :]]


def _percent(ours: FloatArray, theirs: FloatArray) -> FloatArray:
    base = mean(theirs)
    return np.asarray(100 * (mean(ours) - base) / np.where(base, np.abs(base), np.nan))


def _interval(resampled: FloatArray, scores: FloatArray) -> list[float]:
    if scores.shape[1] < MIN_EPISODES:
        return [np.nan, np.nan]
    return list(np.percentile(resampled, [2.5, 97.5]))
