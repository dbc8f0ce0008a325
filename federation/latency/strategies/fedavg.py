"""FedAvg (McMahan et al., 2017), the paper's: an epoch at each slice, then a mean over rows."""

from dataclasses import dataclass, replace

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.strategies.base import (
    BATCH_ROWS,
    Round,
    Strategy,
    require,
    weighted_by_rows,
)
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.strategies.summed import SummedGradients
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult


@dataclass(frozen=True, kw_only=True)
class FedAvg(Strategy):
    """Each slice trains for an epoch, and the weights are averaged by rows.

    Parameters
    ----------
    learning_rate
        Of Adam at the slices, in the first round. It falls in a line to zero.
    """

    default_rounds = 100

    learning_rate: float = 0.005

    def __post_init__(self) -> None:
        require(self.learning_rate > 0, "`learning_rate` must be positive")

    def slowed(self, share: float) -> Strategy:
        return replace(self, learning_rate=share * self.learning_rate)

    def for_sizing(self) -> Strategy:
        """Averaged weights build a monotone network's cliffs too slowly."""
        return SummedGradients().for_sizing()

    def contribute(self, round: Round, data: SliceData) -> Reply[None]:
        order = data.random(f"epoch {round.number}").permutation(len(data.training))
        rate = self.learning_rate * (1 - round.number / round.rounds)
        state = AdamState.start(round.regressor.weights)
        for start in range(0, len(order), BATCH_ROWS):
            batch = data.training.take(order[start : start + BATCH_ROWS])
            local = round.regressor.with_weights(state.weights)
            state = state.step(self.local_gradient(local, round.regressor, batch), rate)
        return weighted_by_rows(state.weights, data)

    def local_gradient(self, local: Regressor, shared: Regressor, batch: Rows) -> FloatArray:
        return local.gradient(batch)

    def combine(self, round: Round, state: AdamState, result: TaskResult[None]) -> AdamState:
        rows = result.totals["rows"]
        return replace(state, weights=result.totals["update"] / rows) if rows else state
