"""What `epsilon` promises, checked on what really reaches the orchestrator."""

import math

import numpy as np
import pytest
from opacus.accountants import PRVAccountant

import fedslice
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.privacy import releases
from fedslice.federation.latency.privacy.fitting import MAX_NORM
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.stages.checkpoint import Checkpoint
from fedslice.federation.latency.synthetic import synthetic_amf

SLICES, EPSILON, ROUNDS = 4, 4, 60
TABLES = {f"slice-{seed}": synthetic_amf(3000, seed) for seed in range(SLICES)}


def train(**options):
    options = {"preset": "amf", "epsilon": EPSILON, "rounds": ROUNDS, "summaries": False} | options
    return fedslice.train_latency(TABLES, **options)


def ledger_in(folder):
    return Checkpoint(folder, resume=True).state.ledger


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A private run, and for each of its rounds what arrived beside the true statistics."""
    rounds, truths, noisy, attempt = [], [], releases._noisy, Federation.attempt

    def overheard(part, statistic, deviation, data):
        truths.append((part, statistic, data, statistic(getattr(data, part))))
        return noisy(part, lambda _: truths[-1][-1], deviation, data)

    def received(federation, *arguments):
        truths.clear()
        result = attempt(federation, *arguments)
        if federation.names != ["drawn"]:
            rounds.append((result, list(truths)))
        return result

    folder = tmp_path_factory.mktemp("private")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(releases, "_noisy", overheard)
        patch.setattr(Federation, "attempt", received)
        model = train(out=folder, summaries=True)
    return model, ledger_in(folder), rounds


def test_every_round_is_noisy_and_in_the_ledger_explanations_included(watched):
    model, ledger, rounds = watched
    assert fedslice.Explainer(model).findings.importance["shap"]["n"].rank == 1
    assert all(len(truths) == SLICES for _, truths in rounds)
    charged = [charge.part for charge in ledger.charges for _ in range(charge.count)]
    assert [truths[0][0] for _, truths in rounds] == charged
    assert all(entry.rows is entry.errors is None for entry in model.trust)


def test_the_noise_that_arrives_in_the_sums_is_at_least_the_accountants(watched):
    _, ledger, rounds = watched
    charges = [charge for charge in ledger.charges for _ in range(charge.count)]
    noise = [
        result.totals["sum"] - sum(truth for *_, truth in truths)
        for (result, truths), charge in zip(rounds, charges, strict=True)
        if charge.sample_rate < 1
    ]
    (training,) = (charge for charge in ledger.charges if charge.sample_rate < 1)
    # A quorum of three, less one slice that knows its own share, must still add all of it.
    expected = training.noise * MAX_NORM * math.sqrt(SLICES / 2)
    assert np.std(noise) == pytest.approx(expected, rel=0.02)
    assert abs(np.corrcoef(np.ravel(noise[:-1]), np.ravel(noise[1:]))[0, 1]) < 0.02


def test_no_row_moves_another_release_further_than_its_noise_allows(watched):
    _, ledger, rounds = watched
    charges = [charge for charge in ledger.charges for _ in range(charge.count)]
    for (result, truths), charge in zip(rounds, charges, strict=True):
        if charge.sample_rate < 1:
            continue
        part, statistic, data, truth = truths[0]
        rows = getattr(data, part)
        if "sum" in result.totals:
            noise = (result.totals["sum"] - sum(each for *_, each in truths)) / math.sqrt(2)
        else:
            noise = np.array([result.open[own.name] - each for _, _, own, each in truths])
        moves = []
        for factor in (1, 1e6):  # an ordinary row, and one with a wild target
            features, target = rows.features[:1], factor * rows.target[:1]
            more = Rows(np.vstack([rows.features, features]), np.append(rows.target, target))
            moves.append(np.linalg.norm(statistic(more) - truth))
        assert max(moves) > 0
        if noise.size > 100:
            chance = 5 / math.sqrt(2 * noise.size)
            assert noise.std() >= (1 - chance) * charge.noise * max(moves)


@pytest.mark.filterwarnings("ignore")  # of opacus's own arithmetic
def test_a_second_accountant_finds_no_more_spent_than_is_reported(watched):
    model, ledger, _ = watched
    assert (model.training.epsilon, model.training.delta) == (ledger.spent, 1e-6)
    assert 0.99 * EPSILON < ledger.spent <= EPSILON
    tighter = PRVAccountant()
    tighter.history = [
        (charge.noise, charge.sample_rate, charge.count)
        for charge in ledger.charges
        if charge.part == "training"
    ]
    assert 0.8 * ledger.spent < tighter.get_epsilon(1e-6, eps_error=0.05) <= ledger.spent


def test_each_rows_gradient_is_clipped_by_itself(model):
    rows = Rows(model.background(40), np.geomspace(0.1, 100, 40))
    each = np.array([model.regressor.gradient(rows.take([at])) for at in range(len(rows))])
    norms = np.linalg.norm(each, axis=1, keepdims=True)
    limit = float(np.median(norms))
    expected = (each * np.minimum(1, limit / norms)).sum(axis=0)
    np.testing.assert_allclose(model.regressor.clipped_gradient(rows, limit), expected, atol=1e-3)


def test_resuming_never_spends_more_than_the_budget(tmp_path):
    def interrupt(stage, done, total):
        if done == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path, progress=interrupt)
    before = ledger_in(tmp_path)
    model = train(out=tmp_path, resume=True)
    assert model.training.rounds == 45  # rounds 26 to 40 were paid for, and are not made up
    assert ledger_in(tmp_path).charges[:3] == before.charges[:3]
    assert before.spent < model.training.epsilon <= EPSILON
    assert train(out=tmp_path, resume=True).training.epsilon <= EPSILON
    with pytest.raises(UserError, match="different settings"):
        train(out=tmp_path, resume=True, epsilon=8)


def test_a_lost_round_is_charged(watched, tmp_path, monkeypatch):
    attempt = Federation.attempt

    def lose_two(federation, *arguments):
        result = attempt(federation, *arguments)
        return None if federation.rounds in (1, 30) else result

    monkeypatch.setattr(Federation, "attempt", lose_two)
    model = train(out=tmp_path)
    assert len(ledger_in(tmp_path).charges) == len(watched[1].charges) + 1
    assert (model.training.rounds, model.training.epsilon <= EPSILON) == (ROUNDS - 1, True)


def test_a_rows_slice_and_part_depend_on_no_other_row(slices_of):
    def places(table):
        data = Data(frames={"a": table}, preset="amf", split="iid")
        return {
            (own.name, part, target)
            for own in slices_of(data, method="row-by-row")
            for part in ("training", "validation", "test")
            for target in getattr(own, part).target
        }

    whole, fewer = places(TABLES["slice-0"][:900]), places(TABLES["slice-0"][1:900])
    assert len(whole ^ fewer) == 1
    assert len({place[:2] for place in whole}) == 10 * 3
    with pytest.raises(UserError, match="cannot take `split` load"):
        fedslice.train_latency(TABLES["slice-0"], preset="amf", split="load", epsilon=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": None, "target": "mean"}, "needs the columns named"),
        ({"strategy": "fedavg"}, "needs the default `strategy`"),
        ({"secure": False}, "the secure sum"),
        ({"time_column": "time"}, "cannot take a `time_column`"),
        ({"epsilon": 0}, "the limits are"),
        ({"epsilon": None, "delta": 1e-5}, "`delta` needs `epsilon`"),
    ],
)
def test_what_the_budget_could_not_cover_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        train(**options)
