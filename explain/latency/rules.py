"""Rules such as `200 < n <= 300 and cpu_limit <= 1`, and the trees that suggest them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray

LEAST_ROWS_PER_RULE = 10
TREES = 12
TREE_DEPTH = 3
SHRINKAGE = 0.5


@dataclass(frozen=True, order=True)
class Bound:
    """low < the feature at this position <= high."""

    feature: int
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True, order=True)
class Rule:
    """Bounds that all hold. A feature has at most one, so equal rules compare equal."""

    bounds: tuple[Bound, ...] = ()

    def narrowed(self, bound: Bound) -> "Rule":
        others = {other.feature: other for other in self.bounds}
        old = others.pop(bound.feature, bound)
        merged = Bound(bound.feature, max(old.low, bound.low), min(old.high, bound.high))
        return Rule(tuple(sorted([*others.values(), merged])))

    def shorter(self) -> list["Rule"]:
        """This rule without each of its bounds in turn."""
        fewer = itertools.combinations(self.bounds, len(self.bounds) - 1)
        return [Rule(bounds) for bounds in fewer if bounds]

    def covers(self, rows: FloatArray) -> BoolArray:
        covered = np.ones(len(rows), dtype=bool)
        for bound in self.bounds:
            values = rows[:, bound.feature]
            covered &= (values > bound.low) & (values <= bound.high)
        return covered


def suggest_rules(
    rows: FloatArray, outcome: FloatArray, cuts: Sequence[FloatArray], seed: int
) -> list[Rule]:
    """The nodes of small boosted trees, those that explain most of `outcome` first.

    The trees see only which of the shared `cuts` each value lies between, so a threshold is
    always one of those, and never tells of a row.
    """
    from sklearn.ensemble import GradientBoostingRegressor  # only slices need its slow import

    if len(rows) < 2 * LEAST_ROWS_PER_RULE:
        return []
    bins = np.stack([np.searchsorted(*pair) for pair in zip(cuts, rows.T, strict=True)], axis=1)
    forest = GradientBoostingRegressor(
        n_estimators=TREES,
        max_depth=TREE_DEPTH,
        learning_rate=SHRINKAGE,
        min_samples_leaf=LEAST_ROWS_PER_RULE,
        random_state=seed,
    ).fit(bins, outcome)

    def below(stage: int, node: int, rule: Rule) -> Iterator[tuple[float, Rule]]:
        tree = forest.estimators_[stage, 0].tree_
        if (feature := int(tree.feature[node])) < 0:
            return
        cut = float(cuts[feature][int(tree.threshold[node])])
        for child, bound in (
            (tree.children_left[node], Bound(feature, high=cut)),
            (tree.children_right[node], Bound(feature, low=cut)),
        ):
            shift = (tree.value[child] - tree.value[node]).item()
            yield tree.n_node_samples[child] * shift**2, rule.narrowed(bound)
            yield from below(stage, child, rule.narrowed(bound))

    nodes = [node for stage in range(TREES) for node in below(stage, 0, Rule())]
    return list(dict.fromkeys(rule for _, rule in sorted(nodes, reverse=True)))
