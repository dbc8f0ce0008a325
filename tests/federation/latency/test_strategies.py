from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fedslice
from fedslice.federation.latency.model.architecture import NETWORKS
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.stages.census import shared_histograms
from fedslice.federation.latency.stages.fitting import FitState, fit_rounds
from fedslice.federation.latency.strategies import (
    STRATEGIES,
    FedAvg,
    FedProx,
    Round,
    Strategy,
    SummedGradients,
    TrimmedMean,
)
from fedslice.federation.latency.strategies.base import SUM_LIMIT
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.strategies.robust import trimmed_mean
from fedslice.federation.latency.tasks import Reply, SliceData
from fedslice.federation.latency.updating import update_settings


def rows(count, seed):
    features = np.random.default_rng(seed).uniform(0, 1, (count, 2))
    return Rows(features, 1 + 4 * features[:, 0] * features[:, 1])


def untrained(slices):
    return NETWORKS["paper"].untrained(*shared_histograms(Federation.in_process(slices), 2), seed=0)


def one_round(strategy, slices, regressor):
    first = Round(regressor, 0, 10, len(slices))
    outcome = Federation.in_process(slices).run(partial(strategy.contribute, first), SUM_LIMIT)
    return outcome, strategy.combine(first, AdamState.start(regressor.weights), outcome)


def error_after_training(name, slices):
    strategy, regressor = STRATEGIES[name], untrained(slices)
    federation, start = Federation.in_process(slices), FitState.start(regressor)
    rounds = 40 if isinstance(strategy, FedAvg) else 300  # each of FedAvg's is a whole epoch
    *_, last = fit_rounds(federation, strategy, regressor, rounds, start)
    test = rows(500, 99)
    predicted = regressor.with_weights(last.best_weights).predict(test.features)
    return np.abs(predicted - test.target).mean()


UNEQUAL = [SliceData("small", rows(70, 0)), SliceData("large", rows(210, 1))]


def test_the_papers_network_has_the_papers_shape():
    network = untrained(UNEQUAL).network
    assert (network.inputs, *network.hidden, len(network.quantiles)) == (2, 20, 20, 20, 20, 1)


def test_summed_gradients_are_the_gradient_on_the_pooled_rows():
    pooled = rows(2, 0).take(np.array([0, 1, 1, 1]))
    # Each slice repeats one row, so its batch is the same whatever it draws.
    slices = [
        SliceData("a", pooled.take(np.arange(1))),
        SliceData("b", pooled.take(np.arange(1, 4))),
    ]
    regressor = untrained(UNEQUAL)
    outcome, _ = one_round(STRATEGIES["summed"], slices, regressor)
    np.testing.assert_allclose(outcome.totals["update"] / 4, regressor.gradient(pooled), atol=1e-5)


def test_fedavg_weights_slices_by_their_rows():
    regressor = untrained(UNEQUAL)
    small, large = (one_round(FedAvg(), [data], regressor)[1].weights for data in UNEQUAL)
    assert np.abs(small - large).max() > 1e-3
    _, state = one_round(FedAvg(), UNEQUAL, regressor)
    np.testing.assert_allclose(state.weights, 0.25 * small + 0.75 * large, atol=1e-6)


def test_fedprox_holds_slices_nearer_the_shared_weights():
    slices = [SliceData("only", rows(2000, 0))]
    regressor = untrained(slices)
    free, nil, held = (
        np.linalg.norm(one_round(strategy, slices, regressor)[1].weights - regressor.weights)
        for strategy in (FedAvg(), FedProx(mu=0), FedProx(mu=1))
    )
    assert held < 0.5 * free
    assert nil == free


def test_trimming_matches_values_worked_out_by_hand():
    gradients = np.array([[1.0, 50], [2, 10], [3, 20], [10, -99], [99, 30]])
    assert trimmed_mean(gradients, 0.2).tolist() == [5, 20]
    assert trimmed_mean(gradients, 0.5).tolist() == [3, 20]
    assert trimmed_mean(gradients[:4], 0.5).tolist() == [2.5, 15]


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_strategy_learns(name):
    slices = [SliceData(str(index), rows(400, index)) for index in range(3)]
    assert error_after_training(name, slices) < 0.06  # guessing the median gives 0.69


def test_robust_strategies_bear_a_large_slice_that_is_wrong():
    wrong = rows(4000, 9)
    slices = [SliceData(str(index), rows(400, index)) for index in range(4)]
    slices.append(SliceData("wrong", replace(wrong, target=wrong.target[::-1])))
    assert error_after_training("summed", slices) > 0.2
    assert error_after_training("median", slices) < 0.1
    assert error_after_training("trimmed-mean", slices) < 0.1


@pytest.mark.parametrize("name", STRATEGIES)
def test_an_update_that_is_not_finite_leaves_the_model_sound(name):
    regressor = untrained(UNEQUAL)
    broken = SliceData("broken", Rows(np.full((9, 2), np.nan), np.ones(9)))
    _, with_others = one_round(STRATEGIES[name], [*UNEQUAL, broken], regressor)
    _, by_itself = one_round(STRATEGIES[name], [broken], regressor)
    assert np.isfinite(with_others.weights).all()
    assert (with_others.weights != regressor.weights).any()
    np.testing.assert_array_equal(by_itself.weights, regressor.weights)


@dataclass(frozen=True)
class SignVote(Strategy):
    """A user's own: each slice votes on the sign of every weight's step."""

    step: float

    def contribute(self, round, data):
        return Reply({"votes": np.sign(round.regressor.gradient(data.training))})

    def combine(self, round, state, result):
        rate = self.step * (1 - round.number / round.rounds)
        return replace(state, weights=state.weights - rate * np.sign(result.totals["votes"]))


def trained(**options):
    tables = {}
    for seed, name in enumerate("abc"):
        own = rows(300, seed)
        tables[name] = pd.DataFrame(own.features, columns=["x", "z"]).assign(y=own.target)
    options = {"rounds": 5, "summaries": False, "network": "paper"} | options
    return fedslice.train_latency(tables, target="y", **options)


def test_a_users_own_strategy_trains_and_is_recorded():
    model = trained(strategy=SignVote(step=0.01), rounds=150)
    assert model.errors.r2 > 0.95
    assert model.training.strategy == "SignVote(step=0.01)"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"strategy": FedProx(mu=0.1)}, {"strategy": FedProx(mu=1)}),
        ({"strategy": FedAvg()}, {"strategy": FedAvg(learning_rate=0.001)}),
        ({}, {"strategy": SummedGradients(learning_rate=0.01)}),
        ({"strategy": TrimmedMean(trimmed_share=0)}, {"strategy": TrimmedMean()}),
        ({}, {"seed": 1}),
        ({}, {"rounds": 6}),
    ],
)
def test_no_setting_is_ignored(one, other):
    first, again, second = (trained(**each).regressor.weights for each in (one, one, other))
    assert (first == again).all()
    assert (first != second).any()


def test_an_update_slows_a_named_strategy_and_needs_no_learning_rate(monkeypatch):
    monkeypatch.setitem(STRATEGIES, "vote", SignVote(0.01))

    def updating(name):
        old = SimpleNamespace(training=SimpleNamespace(strategy=name, network="quantile"))
        return update_settings(old, None).strategy

    assert updating("vote") == SignVote(0.01)
    for name in ("summed", "fedprox", "median"):
        assert updating(name).learning_rate < STRATEGIES[name].learning_rate
