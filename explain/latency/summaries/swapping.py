"""Rows that follow a slice's own, and of which none is one of them.

RuleFit sums products under nested rules, and two rules that differ by one row give that row away.
So it is fitted to rows in which every feature comes from another of a group of similar rows
(data swapping; Dalenius and Reiss, 1982).
"""

from collections.abc import Iterator

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray

MIN_GROUP_ROWS = 16


def swapped(rows: FloatArray, random: np.random.Generator) -> FloatArray:
    """Return as many rows, with each column's values moved about within groups of similar rows."""
    mixed, ranks = np.empty_like(rows), rows.argsort(axis=0).argsort(axis=0)
    columns = np.arange(rows.shape[1])
    for group in _similar_groups(rows, ranks, np.arange(len(rows))):
        order = random.permutation(group)
        shifts = np.resize(random.permutation(len(group)), len(columns))
        mixed[order] = rows[order[np.arange(len(group))[:, None] - shifts], columns]
    return random.permutation(mixed)


def _similar_groups(rows: FloatArray, ranks: IntArray, group: IntArray) -> Iterator[IntArray]:
    """Halve a group along its widest feature, until the halves would be too small."""
    if len(group) < 2 * MIN_GROUP_ROWS:
        yield group
        return
    widths = np.ptp(ranks[group], axis=0) * (np.ptp(rows[group], axis=0) > 0)
    for half in np.array_split(group[ranks[group, widths.argmax()].argsort()], 2):
        yield from _similar_groups(rows, ranks, half)
