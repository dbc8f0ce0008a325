"""Rows that follow a slice's own, and of which none is one of them.

RuleFit sums products under nested rules, and two rules that differ by one row give that row away.
So it is fitted to rows in which every feature comes from another of a group of similar rows
(data swapping; Dalenius and Reiss, 1982).
"""

import numpy as np

from fedslice.common.arrays import FloatArray

MIN_GROUP_ROWS = 16
_MAX_CHANCE_COPIES = 0.1  # of the rows; with more, values are so few that a copy tells little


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


def without_copies(mixed: FloatArray, rows: FloatArray) -> FloatArray:
    """Return the swapped rows less the few that have come out equal to a real one."""
    real = set(map(tuple, rows.tolist()))
    is_copy = np.array([tuple(row) in real for row in mixed.tolist()])
    return mixed[~is_copy] if is_copy.mean() <= _MAX_CHANCE_COPIES else mixed
