"""Summed gradients: FedSGD (McMahan et al., 2017) with Adam at the orchestrator.

The sum is the gradient on a batch of the pooled rows, so it does not matter how unlike the slices
are.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.strategies.base import (
    BATCH_ROWS,
    Round,
    Strategy,
    require,
    weighted_by_rows,
)
from fedslice.federation.latency.strategies.optimiser import AdamState, scheduled_rate
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult

_SIZING_LEARNING_RATE = 0.02  # non-negative weights build a cliff slowly


@dataclass(frozen=True, kw_only=True)
class SummedGradients(Strategy):
    """Each slice sends a batch's gradient, and the orchestrator takes an Adam step on their sum.

    Parameters
    ----------
    learning_rate
        Adam's rate at its peak, after a short warm-up.
    rows_per_round
        The rows in all the slices' batches together. A slice takes at least 64.
    """

    learning_rate: float = 0.007
    rows_per_round: int = 640

    def __post_init__(self) -> None:
        require(self.learning_rate > 0, "`learning_rate` must be positive")
        require(self.rows_per_round >= 1, "`rows_per_round` must be at least 1")

    def contribute(self, round: Round, data: SliceData) -> Reply[Any]:
        return weighted_by_rows(self.batch_gradient(round, data), data)

    def combine(self, round: Round, state: AdamState, result: TaskResult[Any]) -> AdamState:
        return self.descend(round, state, result.totals["update"])

    def for_sizing(self) -> Strategy:
        return replace(self, learning_rate=_SIZING_LEARNING_RATE)

    def batch_gradient(self, round: Round, data: SliceData) -> FloatArray:
        rows = max(BATCH_ROWS, self.rows_per_round // round.slices)
        positions = data.random(f"batch {round.number}").integers(len(data.training), size=rows)
        return round.regressor.gradient(data.training.take(positions))

    def descend(self, round: Round, state: AdamState, gradient: FloatArray) -> AdamState:
        """Step along the gradient's direction, so that one wild batch cannot throw Adam off."""
        length = float(np.square(gradient).sum()) ** 0.5  # BLAS would leave threads spinning
        if length == 0:
            return state
        rate = scheduled_rate(self.learning_rate, round.number, round.rounds)
        return state.step(gradient / length, rate)
