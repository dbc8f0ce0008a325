"""The loop of rounds that fits one network, keeping the weights that validate best.

What is validated is a running average of the weights. On a small table the best moment comes
early, while the steps are still large, and the average is free of their noise.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.stages.levels import next_level
from fedslice.federation.latency.strategies.base import SUM_LIMIT, Round, Strategy
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.tasks import Reply, SliceData, Task

VALIDATIONS = 40


@dataclass(frozen=True)
class FitState:
    """All that is needed to go on exactly as an unbroken run would. A missing level is 1."""

    adam: AdamState
    average_weights: StoredArray
    best_weights: StoredArray
    rounds_done: int = 0
    curve: tuple[tuple[int, float], ...] = ()  # (round, validation MAE)
    starting_levels: dict[str, float] = field(default_factory=dict)
    levels: dict[str, float] = field(default_factory=dict)
    updates_seen: bool = False  # whether a slice sent its work in the open

    @classmethod
    def start(cls, regressor: Regressor, levels: Mapping[str, float] | None = None) -> "FitState":
        weights, own = regressor.weights, dict(levels or {})
        return cls(AdamState.start(weights), weights, weights, starting_levels=own, levels=own)

    def after(self, adam: AdamState, rounds: int) -> "FitState":
        """Return the state after one more of so many rounds, which ended with `adam`."""
        # A longer average would lag, and the slices' levels would take up what it misses.
        newest_share = min(1.0, 2 * VALIDATIONS / rounds)
        average = (1 - newest_share) * self.average_weights + newest_share * adam.weights
        return replace(self, adam=adam, average_weights=average, rounds_done=self.rounds_done + 1)


def fit_rounds(
    federation: Federation,
    strategy: Strategy,
    regressor: Regressor,
    rounds: int,
    state: FitState,
    slices: int | None = None,
    validations: int = VALIDATIONS,
) -> Iterator[FitState]:
    """Yield the state after each of the rounds that remain.

    Batches are sized for `slices` slices; by default, for those that take part.
    """
    for number in range(state.rounds_done, rounds):
        current = replace(regressor, weights=state.adam.weights)
        this_round = Round(current, number, rounds, slices or len(federation.names))
        tasks = partial(_contribution, strategy, this_round, state.levels)
        result = federation.run_each(tasks, SUM_LIMIT)
        adam = strategy.combine(this_round, state.adam, result)
        adam = replace(adam, weights=regressor.with_weights(adam.weights).weights)
        state = state.after(adam, rounds)
        if not state.updates_seen and any(told is not None for told in result.open.values()):
            state = replace(state, updates_seen=True)
        if (rounds - state.rounds_done) % max(1, rounds // validations) == 0:
            average = regressor.with_weights(state.average_weights)
            state = _validated(federation, average, state, state.rounds_done / rounds)
        yield state


def _contribution(
    strategy: Strategy, round: Round, levels: Mapping[str, float], name: str
) -> Task[Any]:
    """Return a slice's task for one round.

    A slice is sent the network at its own level, so strategies need not know of levels.
    """
    if levels.get(name, 1) != 1:
        round = replace(round, regressor=round.regressor.adjusted(Adjustment(levels[name])))
    return partial(strategy.contribute, round)


def _validated(
    federation: Federation, regressor: Regressor, state: FitState, progress: float
) -> FitState:
    def task_for(name: str) -> Task[float]:
        start, level = state.starting_levels.get(name, 1.0), state.levels.get(name, 1.0)
        return partial(_validate, regressor, start, level, progress if several else None)

    several = len(federation.names) > 1
    result = federation.run_each(task_for, limit=1e14)
    state, totals = replace(state, levels=result.open), result.totals
    if totals["rows"] == 0:
        return replace(state, best_weights=regressor.weights)
    mae = float(totals["error"] / totals["rows"] * _error_unit(regressor))
    # A few stretches of a series are too noisy a guide, and dropout holds off overfitting there.
    if regressor.anchor is not None or all(mae <= earlier for _, earlier in state.curve):
        state = replace(state, best_weights=regressor.weights)
    return replace(state, curve=(*state.curve, (state.rounds_done, mae)))


def _error_unit(regressor: Regressor) -> float:
    """Return a typical difference between targets, so that errors fit the secure sum."""
    return float(np.ptp(regressor.scale.decode(np.array([0.0, 1.0]))))


def _validate(
    regressor: Regressor, start: float, level: float, progress: float | None, data: SliceData
) -> Reply[float]:
    """Renew the slice's level, unless it is alone, and sum its errors at that level."""
    if progress is not None:
        level = next_level(regressor, start, level, progress, data)
    rows, own = data.validation, regressor.adjusted(Adjustment(level))
    errors = np.abs(own.predict(rows.features) - rows.target) / (start * _error_unit(regressor))
    return Reply({"error": np.fmin(errors, 1e6).sum(), "rows": np.array(len(rows))}, level)
