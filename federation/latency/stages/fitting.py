"""The loop of rounds that fits one network, keeping the weights that validate best.

What is validated is a running average of the weights. On a small table the best moment comes
early, while the steps are still large, and the average is free of their noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.strategies.base import SUM_LIMIT, Round, Strategy
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.tasks import Reply, SliceData

_VALIDATIONS = 40


@dataclass(frozen=True)
class FitState:
    """All that is needed to go on exactly as an unbroken run would."""

    adam: AdamState
    average_weights: FloatArray
    best_weights: FloatArray
    rounds_done: int = 0
    curve: tuple[tuple[int, float], ...] = ()  # (round, validation MAE)

    @classmethod
    def start(cls, regressor: Regressor) -> "FitState":
        return cls(AdamState.start(regressor.weights), regressor.weights, regressor.weights)


def fit_rounds(
    federation: Federation,
    strategy: Strategy,
    regressor: Regressor,
    rounds: int,
    state: FitState,
    slices: int | None = None,
) -> Iterator[FitState]:
    """Yield the state after each of the rounds that remain.

    Batches are sized for `slices` slices; by default, for those that take part.
    """
    newest_share = min(1.0, 2 * _VALIDATIONS / rounds)
    for number in range(state.rounds_done, rounds):
        current = replace(regressor, weights=state.adam.weights)
        this_round = Round(current, number, rounds, slices or len(federation.names))
        outcome = federation.run(partial(strategy.contribute, this_round), SUM_LIMIT)
        adam = strategy.combine(this_round, state.adam, outcome)
        adam = replace(adam, weights=regressor.with_weights(adam.weights).weights)
        average = (1 - newest_share) * state.average_weights + newest_share * adam.weights
        state = replace(state, adam=adam, average_weights=average, rounds_done=number + 1)
        if (rounds - state.rounds_done) % max(1, rounds // _VALIDATIONS) == 0:
            state = _validated(federation, regressor.with_weights(average), state)
        yield state


def _validated(federation: Federation, regressor: Regressor, state: FitState) -> FitState:
    totals = federation.run(partial(_validation_error, regressor), limit=1e14).totals
    if totals["rows"] == 0:
        return replace(state, best_weights=regressor.weights)
    mae = float(totals["error"] / totals["rows"] * _error_unit(regressor))
    if all(mae <= earlier for _, earlier in state.curve):
        state = replace(state, best_weights=regressor.weights)
    return replace(state, curve=(*state.curve, (state.rounds_done, mae)))


def _error_unit(regressor: Regressor) -> float:
    """A typical difference between targets, in which errors of any unit fit the secure sum."""
    return float(np.ptp(regressor.scale.decode(np.array([0.0, 1.0]))))


def _validation_error(regressor: Regressor, data: SliceData) -> Reply[None]:
    rows = data.validation
    errors = np.abs(regressor.predict(rows.features) - rows.target) / _error_unit(regressor)
    return Reply({"error": np.fmin(errors, 1e6).sum(), "rows": np.array(len(rows))})
