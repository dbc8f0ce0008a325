import itertools

import numpy as np
import pandas as pd
import pytest

from fedslice.explain.access.statistics import paired_differences, summarise


def results_of(**scores):
    rows = [
        (method, 50, seed, episode, table[seed][episode])
        for method, table in scores.items()
        for seed, episode in itertools.product(range(len(table)), range(len(table[0])))
    ]
    return pd.DataFrame(rows, columns=["method", "devices", "seed", "episode", "score"])


def test_the_interquartile_mean_ignores_outliers():
    (row,) = summarise(results_of(a=[[1, 2, 3, 4], [5, 6, 7, 1000]]), "score").itertuples()
    assert row.iqm == pytest.approx((3 + 4 + 5 + 6) / 4)


def test_pairing_uses_only_shared_episodes_and_cancels_their_luck():
    luck = np.array([100, 300, 150, 220, 180, 900])
    results = results_of(ours=[1.02 * luck] * 3, theirs=[luck[:5]])
    (row,) = paired_differences(results, "score", "ours").itertuples()
    assert [row.percent, row.low, row.high] == pytest.approx([2, 2, 2])
    assert summarise(results, "score")["method"].tolist() == ["ours"]


def test_too_few_episodes_give_no_interval():
    (row,) = summarise(results_of(a=[[1, 2]] * 9), "score").itertuples()
    assert np.isnan([row.low, row.high]).all()


def test_intervals_cover_the_truth_when_seeds_and_episodes_both_vary():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        scores = rng.normal(size=(8, 1)) + rng.normal(size=12)
        (row,) = summarise(results_of(a=scores), "score").itertuples()
        covered += row.low < 0 < row.high
    assert 50 <= covered < 60
