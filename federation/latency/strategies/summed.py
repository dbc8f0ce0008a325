"""Summed gradients: FedSGD (McMahan et al., 2017) with Adam at the orchestrator.

The sum is the gradient on a batch of the pooled rows, so it does not matter how unlike the slices
are.
"""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.strategies.base import BATCH_ROWS, Round, weighted_by_rows
from fedslice.federation.latency.strategies.optimiser import AdamState, scheduled_rate
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult

_PEAK_RATE = 0.007
_MONOTONE_PEAK_RATE = 0.02  # non-negative weights build a cliff slowly
_ROWS_A_ROUND = 640  # few slices take larger batches, so that their sum is no noisier


@dataclass(frozen=True)
class SummedGradients:
    default_rounds: int = 4000

    def contribute(self, round: Round, data: SliceData) -> Reply[None]:
        return weighted_by_rows(batch_gradient(round, data), data)

    def combine(self, round: Round, state: AdamState, outcome: TaskResult[None]) -> AdamState:
        return descend(round, state, outcome.totals["update"])


def batch_gradient(round: Round, data: SliceData) -> FloatArray:
    rows = max(BATCH_ROWS, _ROWS_A_ROUND // round.slices)
    positions = data.random(f"batch {round.number}").integers(len(data.training), size=rows)
    return round.regressor.gradient(data.training.take(positions))


def descend(round: Round, state: AdamState, gradient: FloatArray) -> AdamState:
    """An Adam step along the gradient's direction, so that one wild batch cannot throw it off."""
    length = float(np.square(gradient).sum()) ** 0.5  # BLAS would leave threads spinning
    if length == 0:
        return state
    peak = _MONOTONE_PEAK_RATE if round.regressor.network.monotone else _PEAK_RATE
    return state.step(gradient / length, scheduled_rate(peak, round.number, round.rounds))
