"""Rules such as `200 < n <= 300 and cpu_limit <= 1`, and the trees that suggest them."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray

MIN_ROWS_PER_RULE = 10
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
    """Return the rules that imodels extracts from small boosted trees, the most telling first.

    The trees see only which of the shared `cuts` each value lies between, so a threshold is
    always one of those, and never tells of a row.
    """
    # Only slices need these, and importing them takes seconds.
    from imodels.util.extract import extract_rulefit
    from sklearn.ensemble import GradientBoostingRegressor

    if len(rows) < 2 * MIN_ROWS_PER_RULE:
        return []
    bins = np.stack([np.searchsorted(*pair) for pair in zip(cuts, rows.T, strict=True)], axis=1)
    trees = GradientBoostingRegressor(
        n_estimators=TREES,
        max_depth=TREE_DEPTH,
        learning_rate=SHRINKAGE,
        min_samples_leaf=MIN_ROWS_PER_RULE,
        random_state=seed,
    )
    positions = [str(feature) for feature in range(len(cuts))]
    paths = extract_rulefit(
        bins, outcome, positions, tree_generator=trees, exp_rand_tree_size=False
    )
    rules = {rule for path in paths for rule in _along(path, cuts)}

    def explained(rule: Rule) -> float:
        covered = rule.covers(rows)
        return float(centred[covered].sum() ** 2 / (covered.sum() * (~covered).sum()))

    centred = outcome - outcome.mean()
    return sorted(sorted(rules), key=explained, reverse=True)


def _along(path: str, cuts: Sequence[FloatArray]) -> Iterator[Rule]:
    """Yield the rule at each node on the way to a leaf such as `4 <= 17.5 and 0 > 1.5`."""
    rule = Rule()
    for position, side, threshold in re.findall(r"(\d+) (<=|>) (\S+)", path):
        feature = int(position)
        cut = float(cuts[feature][int(float(threshold))])
        rule = rule.narrowed(Bound(feature, high=cut) if side == "<=" else Bound(feature, low=cut))
        yield rule
