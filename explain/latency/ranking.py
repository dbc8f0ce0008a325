"""Features in order of importance, and how sure that order is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.explain.latency.findings import Findings, Rank

RESAMPLES = 200
SURE = 0.9


def ranked(
    features: Sequence[str], folds: FloatArray, importance: Callable[[FloatArray], FloatArray]
) -> dict[str, Rank]:
    """Rank by `importance(folds.sum(axis=0))`, and bootstrap over the folds.

    A fold holds sums over a random part of the rows, so resampling folds resamples rows.
    """
    folds = folds[folds.reshape(len(folds), -1).any(axis=1)] if folds.any() else folds
    values = importance(folds.sum(axis=0))
    ranks = _ranks(values)
    picks = np.random.default_rng(0).integers(len(folds), size=(RESAMPLES, len(folds)))
    again = [_ranks(importance(folds[pick].sum(axis=0))) for pick in picks]
    certainty = np.mean(np.equal(again, ranks), axis=0) * (len(folds) > 1 and values.any())
    shares = values / (values.sum() or 1)
    return {
        name: Rank(share=shares[index], rank=int(ranks[index]), certainty=certainty[index])
        for index, name in enumerate(features)
    }


def _ranks(values: FloatArray) -> IntArray:
    return np.argsort(np.argsort(-values, kind="stable")) + 1


@dataclass(frozen=True)
class Standing:
    """One feature under all the methods."""

    feature: str
    ranks: dict[str, Rank]  # by method

    @property
    def share(self) -> float:
        return float(np.mean([rank.share for rank in self.ranks.values()]))

    @property
    def best(self) -> int:
        return min(rank.rank for rank in self.ranks.values())

    @property
    def worst(self) -> int:
        return max(rank.rank for rank in self.ranks.values())

    @property
    def agreed(self) -> bool:
        return self.best == self.worst

    @property
    def sure(self) -> bool:
        """The methods agree, and each would say the same on other rows."""
        return self.agreed and all(rank.certainty >= SURE for rank in self.ranks.values())


def standings(findings: Findings) -> list[Standing]:
    """Every feature, by its mean share over the methods."""
    found = [
        Standing(name, {method: ranks[name] for method, ranks in findings.importance.items()})
        for name in findings.curves
    ]
    return sorted(found, key=lambda standing: -standing.share)
