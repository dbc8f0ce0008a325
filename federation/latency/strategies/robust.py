"""The coordinate-wise trimmed mean and median of gradients (Yin et al., ICML 2018).

They bear slices that are wrong in any way, at two prices: the orchestrator must see each slice's
gradient, and an honest slice that is unlike the others is outvoted too.
"""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.strategies.base import Round, require
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.strategies.summed import SummedGradients
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult


@dataclass(frozen=True, kw_only=True)
class TrimmedMean(SummedGradients):
    """Like `SummedGradients`, less the highest and lowest slices in each coordinate.

    Parameters
    ----------
    learning_rate, rows_per_round
        As in `SummedGradients`.
    trimmed_share
        The share of the slices that is dropped at each end. 0.5 gives the median.
    """

    trimmed_share: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.trimmed_share <= 0.5, "`trimmed_share` must be from 0 to 0.5")

    def contribute(self, round: Round, data: SliceData) -> Reply[FloatArray]:
        return Reply({"rows": np.array(len(data.training))}, self.batch_gradient(round, data))

    def combine(self, round: Round, state: AdamState, result: TaskResult[FloatArray]) -> AdamState:
        finite = [gradient for gradient in result.open.values() if np.isfinite(gradient).all()]
        if not finite:
            return state
        gradient = trimmed_mean(np.stack(finite), self.trimmed_share)
        return self.descend(round, state, gradient, float(result.totals["rows"]))


def trimmed_mean(gradients: FloatArray, share: float) -> FloatArray:
    slices = len(gradients)
    dropped = min(int(np.ceil(share * slices)), (slices - 1) // 2)
    mean: FloatArray = np.sort(gradients, axis=0)[dropped : slices - dropped].mean(axis=0)
    return mean
