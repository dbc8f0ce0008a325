"""The round in which each slice fits its own part of a finished network, on its own rows.

A level serves a slice that is faster or slower throughout. Biases of its own (Ben Zaken et al.,
2022) serve one whose curve has another shape. They are kept only if validation shows that they
help, since they know nothing of the rows that the slice has not seen.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.stages.levels import final_level
from fedslice.federation.latency.strategies.optimiser import AdamState, scheduled_rate
from fedslice.federation.latency.tasks import Reply, SliceData

_STEPS, _BATCH_ROWS, _LEARNING_RATE = 200, 128, 0.02
_MIN_VALIDATION_ROWS = 20
_MIN_GAIN = 0.05  # of the validation loss
_STANDARD_ERRORS = 2.5


def fit_adjustments(
    federation: Federation, regressor: Regressor, levels: Mapping[str, float]
) -> dict[str, Adjustment]:
    if len(federation.names) == 1:
        return {name: Adjustment(levels.get(name, 1.0)) for name in federation.names}
    return adjust_each(federation, regressor, levels)


def adjust_each(
    federation: Federation, regressor: Regressor, levels: Mapping[str, float]
) -> dict[str, Adjustment]:
    return federation.run_each(lambda name: partial(_adjust, regressor, levels.get(name, 1.0))).open


def _adjust(regressor: Regressor, level: float, data: SliceData) -> Reply[Adjustment]:
    plain = Adjustment(final_level(regressor, level, data))
    if len(data.validation) < _MIN_VALIDATION_ROWS:
        return Reply(open=plain)
    tuned = Adjustment(plain.level, _fit_biases(regressor.adjusted(plain), data))
    before, after = (regressor.adjusted(each).losses(data.validation) for each in (plain, tuned))
    gains = before - after
    chance = _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    return Reply(open=tuned if gains.mean() > max(_MIN_GAIN * before.mean(), chance) else plain)


def _fit_biases(regressor: Regressor, data: SliceData) -> tuple[float, ...]:
    positions, random = regressor.network.bias_positions, data.random("biases")
    state = AdamState.start(np.zeros(len(positions), np.float32))
    for step in range(_STEPS):
        batch = data.training.take(random.integers(len(data.training), size=_BATCH_ROWS))
        weights = regressor.weights.copy()
        weights[positions] += state.weights
        gradient = replace(regressor, weights=weights).bias_gradient(batch)
        state = state.step(gradient, scheduled_rate(_LEARNING_RATE, step, _STEPS))
    return tuple(state.weights.astype(float).round(4).tolist())
