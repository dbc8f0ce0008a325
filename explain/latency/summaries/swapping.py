"""Rows that follow a slice's own, without being any of its rare ones.

RuleFit sums products under nested rules, and two rules that differ by one row give that row away.
So it is fitted to rows in which every feature comes from another of a group of similar rows
(data swapping; Dalenius and Reiss, 1982).
"""

from collections import Counter

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.federation.latency.model.histograms import MIN_ROWS

MIN_GROUP_ROWS = 16


def swapped(rows: FloatArray, predictions: FloatArray, random: np.random.Generator) -> FloatArray:
    """Return as many rows, with each column's values moved about within groups of similar rows.

    The groups are the leaves of a tree on the predictions, so that few of them straddle a cliff.
    """
    from sklearn.tree import DecisionTreeRegressor  # importing it takes a second

    tree = DecisionTreeRegressor(min_samples_leaf=MIN_GROUP_ROWS, random_state=0)
    leaves = tree.fit(rows, predictions).apply(rows)
    mixed, columns = np.empty_like(rows), np.arange(rows.shape[1])
    for leaf in np.unique(leaves):
        group = random.permutation(np.flatnonzero(leaves == leaf))
        shifts = np.resize(random.permutation(len(group)), len(columns))
        mixed[group] = rows[group[np.arange(len(group))[:, None] - shifts], columns]
    return random.permutation(mixed)


def is_rare_copy(mixed: FloatArray, rows: FloatArray) -> BoolArray:
    """Return the swapped rows that have come out equal to a real one, which few others equal."""
    alike = Counter(map(tuple, rows.tolist()))
    return np.array([0 < alike[tuple(row)] < MIN_ROWS for row in mixed.tolist()])
