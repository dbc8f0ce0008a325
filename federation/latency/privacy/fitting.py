"""DP-SGD (Abadi et al., CCS 2016), with the noise shared among the slices and Adam on its sum."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.privacy.ledger import Charge
from fedslice.federation.latency.privacy.releases import Releases
from fedslice.federation.latency.stages.fitting import FitState
from fedslice.federation.latency.strategies.optimiser import scheduled_rate

MAX_NORM = 3.0  # of one row's gradient
ROWS_PER_ROUND = 2560

_LEARNING_RATE = 0.013
_ROUNDS_PER_CHARGE = 20  # paid ahead, so that the ledger need not be saved in every round


def fit_privately(
    releases: Releases, regressor: Regressor, rounds: int, rows: float, state: FitState
) -> Iterator[FitState]:
    """Yield the state after each round, until the budget is spent.

    A round that is lost, or was paid for by a run that was then killed, is not made up for.
    """
    ledger = releases.ledger
    if not any(charge.sample_rate < 1 for charge in ledger.charges):
        rate = min(ROWS_PER_ROUND / rows, 0.5)
        noise = ledger.least_noise("training", rate, rounds)
        ledger.charges.append(Charge("training", noise, rate, count=0))
    entry = next(at for at, charge in enumerate(ledger.charges) if charge.sample_rate < 1)

    for number in range(ledger.charges[entry].count, rounds):
        charge = ledger.charges[entry]
        if number == charge.count:
            ledger.charges[entry] = replace(charge, count=min(number + _ROUNDS_PER_CHARGE, rounds))
            releases.checkpoint.save()
        current = replace(regressor, weights=state.adam.weights)
        statistic = partial(_sampled_gradient, current, charge.sample_rate)
        by_slice = dict.fromkeys(releases.federation.names, statistic)
        if noisy := releases.attempt("training", by_slice.__getitem__, charge.noise * MAX_NORM):
            gradient = noisy.values / (charge.sample_rate * rows)
            adam = state.adam.step(gradient, scheduled_rate(_LEARNING_RATE, number, rounds))
            state = state.after(adam, rounds)
            yield state


def _sampled_gradient(regressor: Regressor, sample_rate: float, rows: Rows) -> FloatArray:
    sampled = np.random.default_rng().random(len(rows)) < sample_rate  # a secret, like the noise
    return regressor.clipped_gradient(rows.take(np.flatnonzero(sampled)), MAX_NORM)
