"""An orchestrator that knows which rows each batch held can rebuild them from the secure sum."""

from dataclasses import dataclass, field, replace

import numpy as np

from fedslice.federation.latency.model.architecture import NETWORKS
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.stages.census import shared_histograms
from fedslice.federation.latency.stages.fitting import FitState, fit_rounds
from fedslice.federation.latency.strategies import SummedGradients
from fedslice.federation.latency.strategies.base import BATCH_ROWS
from fedslice.federation.latency.tasks import SliceData

FEATURES, ROWS, ROUNDS = 2, 100, 1000


class PublicSchedule(SliceData):
    """The control: its batches follow from its name, which the orchestrator knows."""

    @property
    def _secret(self):
        return int.from_bytes(self.name.encode())


@dataclass(frozen=True, kw_only=True)
class Curious(SummedGradients):
    seen: list = field(default_factory=list)

    def combine(self, round, state, result):
        self.seen.append(round.regressor.network.blocks(result.totals["update"])[0])
        return super().combine(round, state, result)


def slices(kind):
    random = np.random.default_rng(0)
    tables = random.random((3, ROWS, FEATURES))
    return [
        kind(name, Rows(x, (1 + x.sum(axis=1)) * random.lognormal(0, 0.3, ROWS)))
        for name, x in zip("abc", tables, strict=True)
    ]


def replayed_batches(data):
    """How often each row is in each round's batch, if the schedule is the public one."""
    guess = PublicSchedule(data.name, data.training)
    draws = (guess.random(f"batch {at}").integers(ROWS, size=BATCH_ROWS) for at in range(ROUNDS))
    counts = np.array([np.bincount(each, minlength=ROWS) for each in draws])
    return counts - counts.mean(axis=0)


def share_of_values_rebuilt(held):
    federation, orchestrator = Federation.in_process(held), Curious(learning_rate=0.001)
    regressor = NETWORKS["quantile"].untrained(*shared_histograms(federation, FEATURES), seed=0)
    for _ in fit_rounds(federation, orchestrator, regressor, ROUNDS, FitState.start(regressor)):
        pass
    batches = np.hstack([replayed_batches(data) for data in held])
    truth, encoding = np.vstack([data.training.features for data in held]), regressor.encoding
    hits = []
    for feature in range(FEATURES):
        ramps = np.flatnonzero(encoding.feature == feature)[1:]
        # Only the rows between two ramps' middles tell their gradients apart.
        differences = np.diff(np.array(orchestrator.seen)[:, ramps], axis=1).swapaxes(0, 1)
        whitened = np.linalg.svd(differences, full_matrices=False).U[..., :4]
        strongest = np.square(batches.T @ whitened).sum(axis=2).argmax(axis=0)
        guessed = (encoding.origin[ramps][:-1] + encoding.origin[ramps][1:])[strongest] / 2
        hits.append(np.abs(guessed - truth[:, feature]) < 0.025)
    return np.mean(hits)


def test_rows_are_rebuilt_under_a_public_schedule_and_not_under_the_slices_own():
    chance = 0.05  # of a guess coming within 0.025 of a uniform value
    three_deviations = 3 * np.sqrt(chance * (1 - chance) / (3 * ROWS * FEATURES))
    assert share_of_values_rebuilt(slices(PublicSchedule)) > 10 * chance
    assert share_of_values_rebuilt(slices(SliceData)) < chance + three_deviations


def test_whoever_lacks_one_cell_cannot_replay_a_slices_draws():
    data = slices(SliceData)[0]
    target = data.training.target.copy()
    guessed = replace(data, training=replace(data.training, target=target))
    assert guessed.random("batch 0").random() == data.random("batch 0").random()
    target[-1] += 1e-9
    assert replace(guessed).random("batch 0").random() != data.random("batch 0").random()
