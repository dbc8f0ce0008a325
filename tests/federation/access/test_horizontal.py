import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.federation.access import horizontal
from fedslice.federation.access.aggregation import Aggregation
from fedslice.federation.access.exchange import WeightExchange, quantised
from fedslice.federation.access.horizontal import MaskedSum
from fedslice.policies.ddqn.hyperparameters import make_hyperparameters

SERVICES = np.array([0, 1, 0, 1, 2])
WEIGHTS = np.array([[1.0, 2], [10, 20], [5, 6], [30, 40], [7, 7]])


def exchange_of(services=SERVICES, size=2, **settings):
    start = np.zeros((len(services), size))
    return WeightExchange(make_hyperparameters(settings), services, start, 0)


@pytest.mark.parametrize("sealed", [False, True])
def test_the_mean_is_per_service_and_weighted_by_data(sealed):
    averaged, _ = exchange_of(sealed=sealed).run(1, WEIGHTS, np.array([1, 2, 3, 2, 0]))
    np.testing.assert_allclose(averaged, [[4, 5], [20, 30], [4, 5], [20, 30], [7, 7]])


@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30])
def test_a_diverged_device_is_mended_and_spoils_no_other(sealed, fault):
    weights = WEIGHTS.copy()
    weights[0, 1] = fault
    averaged, _ = exchange_of(sealed=sealed).run(1, weights, np.ones(5, int))
    np.testing.assert_allclose(averaged[[0, 2]], [[5, 6]] * 2)


def test_only_those_that_take_part_are_averaged_and_charged():
    weights = np.random.default_rng(0).normal(size=(40, 100))
    exchange, counts, seen = (
        exchange_of(np.arange(40) % 2, 100, participation=0.25),
        np.ones(40, int),
        [],
    )
    for number in (1, 2):
        after, answered = exchange.run(number, weights, counts)
        np.testing.assert_array_equal(after[~answered], weights[~answered])
        for service in (0, 1):
            own = answered & (np.arange(40) % 2 == service)
            np.testing.assert_allclose(after[own], [weights[own].mean(axis=0)] * 5)
        seen.append(answered)
    assert not np.array_equal(*seen)
    assert (exchange.ledger.uploads, exchange.ledger.bytes) == (20, 20 * 2 * 400)


class RoundsSent(Aggregation):
    def combine(self, updates):
        updates.memory["calls"] = updates.memory.get("calls", 0) + np.ones(1)
        return np.column_stack(
            [updates.weights[:, 0], updates.age, updates.memory["calls"].repeat(len(updates.age))]
        )


def test_a_stale_update_holds_the_weights_of_its_round_and_survives_a_checkpoint():
    def fresh():
        return exchange_of(np.zeros(30, int), 3, staleness=3, aggregation=RoundsSent())

    exchange, ages, answers = fresh(), set(), 0
    for number in range(1, 9):
        state, exchange = exchange.get_state(), fresh()
        exchange.set_state(state)
        after, answered = exchange.run(number, np.full((30, 3), float(number)), np.ones(30, int))
        sent_in, age, calls = after[answered].T
        np.testing.assert_array_equal(sent_in + age, number)
        assert set(calls) == {number}
        ages, answers = ages | set(age), answers + answered.sum()
    assert ages == {0, 1, 2, 3}
    assert answers < exchange.ledger.uploads < 8 * 30
    assert exchange.ledger.bytes == 12 * (exchange.ledger.uploads + answers)


@pytest.mark.parametrize("bits", [1, 4])
def test_quantised_weights_fit_their_bits_have_no_bias_and_cost_less(bits):
    row = np.random.default_rng(0).normal(size=100)
    sent = quantised(np.tile(row, (20_000, 1)), bits, np.random.default_rng(1))
    assert len(np.unique(sent.round(9))) <= 2**bits
    np.testing.assert_allclose(sent.mean(axis=0), row, atol=0.08 / bits)
    exchange = exchange_of(np.zeros(1, int), 100, weight_bits=bits)
    after, _ = exchange.run(1, row[None], np.ones(1, int))
    assert len(np.unique(after.round(9))) <= 2**bits
    assert exchange.ledger.bytes == 2 * (8 + {1: 13, 4: 50}[bits])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "dac", "participation": 0.5}, "participation has no effect"),
        ({"sealed": True, "aggregation": RoundsSent}, "aggregation must keep its default"),
        ({"aggregation": RoundsSent}, r"RoundsSent gave weights of shape \(2, 3\), not \(2, 2\)"),
    ],
)
def test_an_exchange_that_cannot_happen_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        exchange_of(**settings).run(1, WEIGHTS, np.ones(5, int))


def test_the_stations_see_only_masked_weights(monkeypatch):
    seen, add_words = [], horizontal.add_words
    monkeypatch.setattr(
        horizontal, "add_words", lambda messages: seen.extend(messages) or add_words(seen)
    )
    total = MaskedSum()(np.arange(4), np.zeros((4, 50)))
    np.testing.assert_array_equal(total, 0)
    assert np.count_nonzero(seen) == 200
