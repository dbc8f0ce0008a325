"""Summed gradients: FedSGD (McMahan et al., 2017) with SOAP at the orchestrator.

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
from fedslice.federation.latency.strategies.soap import soap_step
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult

_DAMPING, _MAX_DAMPING = 0.13, 0.5  # for each weight per training row, and at most
_MIN_BATCHES = 10  # in a slice's rows; the noise of small batches holds off overfitting


@dataclass(frozen=True, kw_only=True)
class SummedGradients(Strategy):
    """Each slice sends a batch's gradient, and the orchestrator takes a SOAP step on their sum.

    Parameters
    ----------
    learning_rate
        The rate at its peak, after a short warm-up.
    rows_per_round
        The rows in all the slices' batches together. A slice takes at most a tenth of its
        own, and at least 64.
    """

    learning_rate: float = 0.045
    rows_per_round: int = 1440

    def __post_init__(self) -> None:
        require(self.learning_rate > 0, "`learning_rate` must be positive")
        require(self.rows_per_round >= 1, "`rows_per_round` must be at least 1")

    def contribute(self, round: Round, data: SliceData) -> Reply[Any]:
        return weighted_by_rows(self.batch_gradient(round, data), data)

    def combine(self, round: Round, state: AdamState, result: TaskResult[Any]) -> AdamState:
        return self.descend(round, state, result.totals["update"], float(result.totals["rows"]))

    def slowed(self, share: float) -> Strategy:
        return replace(self, learning_rate=share * self.learning_rate)

    def for_sizing(self) -> Strategy:
        """Take larger batches, since a cliff shows in few rows and the network is small."""
        return replace(self, rows_per_round=4 * self.rows_per_round // 3)

    def batch_gradient(self, round: Round, data: SliceData) -> FloatArray:
        rows = min(self.rows_per_round // round.slices, len(data.training) // _MIN_BATCHES)
        rows = max(rows, BATCH_ROWS)
        positions = data.random(f"batch {round.number}").integers(len(data.training), size=rows)
        return round.regressor.gradient(data.training.take(positions))

    def descend(
        self, round: Round, state: AdamState, gradient: FloatArray, rows: float
    ) -> AdamState:
        """Step along the gradient's direction, so that one wild batch cannot throw SOAP off."""
        network = round.regressor.network
        gradient = network.allowed_gradient(state.weights, gradient)
        length = float(np.square(gradient).sum()) ** 0.5  # BLAS would leave threads spinning
        if length == 0:
            return state
        rate = scheduled_rate(self.learning_rate, round.number, round.rounds)
        damping = min(_DAMPING * network.size / rows, _MAX_DAMPING)
        return soap_step(state, network, gradient / length, rate, damping)
