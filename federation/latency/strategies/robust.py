"""The coordinate-wise trimmed mean and median of gradients (Yin et al., ICML 2018).

They bear slices that are wrong in any way, at two prices: the orchestrator must see each slice's
gradient, and an honest slice that is unlike the others is outvoted too.
"""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.strategies.base import Round
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.strategies.summed import batch_gradient, descend
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult


@dataclass(frozen=True)
class TrimmedMean:
    """Drops `trimmed_share` of the slices at each end of each coordinate; 0.5 gives the median."""

    trimmed_share: float
    default_rounds: int = 4000

    def contribute(self, round: Round, data: SliceData) -> Reply[FloatArray]:
        return Reply(open=batch_gradient(round, data))

    def combine(self, round: Round, state: AdamState, outcome: TaskResult[FloatArray]) -> AdamState:
        finite = [gradient for gradient in outcome.open.values() if np.isfinite(gradient).all()]
        if not finite:
            return state
        return descend(round, state, trimmed_mean(np.stack(finite), self.trimmed_share))


def trimmed_mean(gradients: FloatArray, share: float) -> FloatArray:
    slices = len(gradients)
    dropped = min(int(np.ceil(share * slices)), (slices - 1) // 2)
    mean: FloatArray = np.sort(gradients, axis=0)[dropped : slices - dropped].mean(axis=0)
    return mean
