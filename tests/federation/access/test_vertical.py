import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedslice.envs.network import Network
from fedslice.federation.access import vertical
from fedslice.federation.access.sealed import SealedThirdParty
from fedslice.federation.access.third_party import ThirdParty
from fedslice.federation.access.vertical import (
    Reports,
    scheme_scores,
    select_schemes,
    value_services,
)


def instance(seed, devices, offers=4, worlds=1):
    rng, shape = np.random.default_rng(seed), (worlds, devices, 4)
    pools, cores = rng.uniform(1, 4, (2, 2)), rng.uniform(4, 12, 2)
    network = Network(
        pools,
        cores,
        np.zeros(2),
        np.zeros(2),
        np.array([[0, 1], [0, 1]]),
        np.zeros(4),
        np.arange(2),
    )
    value = -np.sort(-rng.uniform(-1, 5, shape).clip(0)) * (np.arange(4) < offers)
    needs = rng.uniform(0.3, 2.5, shape), rng.uniform(1, 5, shape)
    return Reports(rng.integers(2, size=shape), rng.integers(2, size=shape), value, *needs), network


def worth(reports, network, scheme):
    """The scheme's value, or minus infinity if it breaks a capacity."""
    pools, cores, total = network.bandwidth_mhz.copy(), network.core_mbps.copy(), 0.0
    for device, offer in enumerate(scheme):
        if offer >= 0:
            j, k, value, mhz, mbps = (field[0, device, offer] for field in reports)
            pools[j, k] -= mhz
            cores[j] -= mbps
            total += value
    return total if min(pools.min(), cores.min()) >= -1e-9 else -np.inf


def best_worth(reports, network, taking_part):
    choices = [(-1, 0, 1) if takes_part else (-1,) for takes_part in taking_part]
    return max(worth(reports, network, scheme) for scheme in itertools.product(*choices))


@given(seed=st.integers(0, 2**31), devices=st.integers(1, 60), price=st.floats(0, 5))
def test_every_selected_scheme_is_feasible(seed, devices, price):
    reports, network = instance(seed, devices)
    (scheme,) = select_schemes(reports, network, np.full(devices, price), seed)
    assert worth(reports, network, scheme) >= 0
    assert (reports.value[0, scheme >= 0, scheme[scheme >= 0]] > 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_search_by_region_is_feasible_and_improves_on_its_start(seed, monkeypatch):
    reports, network = instance(seed, devices=600)
    network = network._replace(
        bandwidth_mhz=30 * network.bandwidth_mhz, core_mbps=40 * network.core_mbps
    )

    def found():
        return worth(reports, network, select_schemes(reports, network, np.zeros(600), 0)[0])

    whole = found()
    monkeypatch.setattr(vertical, "REGION_DEVICES", 100)
    by_region = found()
    monkeypatch.setattr(vertical, "_improve_by_region", lambda *_: None)
    assert by_region > found() > 0
    assert by_region > 0.99 * whole


def test_the_search_comes_close_to_enumeration():
    shares = []
    for seed in range(30):
        reports, network = instance(seed, devices=6, offers=2)
        (scheme,) = select_schemes(reports, network, np.zeros(6), 0)
        shares.append(worth(reports, network, scheme) / best_worth(reports, network, [True] * 6))
    assert np.mean(shares) > 0.99


def test_scheme_scores_follow_equations_10_and_11():
    totals = np.array([3.0, 9.0, 4.0, 8.0])
    phi = totals - totals.mean()
    expected = [np.mean([phi[f] - phi[g] for g in range(4) if g != f]) for f in range(4)]
    np.testing.assert_allclose(scheme_scores(totals), expected)


@pytest.mark.parametrize("seed", range(3))
def test_services_shapley_values_match_enumeration_and_sum_to_the_whole(seed):
    reports, network = instance(seed, devices=6, offers=2)
    services, expected = np.arange(6) % 3, np.zeros(3)
    for order in itertools.permutations(range(3)):
        worths = [best_worth(reports, network, np.isin(services, order[:n])) for n in range(4)]
        expected[list(order)] += np.diff(worths) / 6

    valuation = value_services(reports, network, services, 3)

    np.testing.assert_allclose(valuation.shapley, expected)
    assert valuation.shapley.sum() == pytest.approx(best_worth(reports, network, [True] * 6))
    assert valuation.price_per_mhz.max() > 0


def test_bandwidth_is_free_when_services_do_not_compete():
    reports, network = instance(0, devices=6)
    roomy = network._replace(bandwidth_mhz=np.full((2, 2), 99.0), core_mbps=np.full(2, 99.0))
    prices = value_services(reports, roomy, np.arange(6) % 3, 4).price_per_mhz  # one type is absent
    np.testing.assert_allclose(prices, 0, atol=1e-12)


def test_the_sealed_third_party_agrees_and_nothing_readable_travels(ray_running):
    reports, network = instance(1, devices=12, worlds=2)
    sealed, plain = SealedThirdParty(network, 12), ThirdParty(network)
    prices, services = np.full(12, 0.3), np.arange(12) % 3
    np.testing.assert_array_equal(
        sealed.select(reports, prices, 4), plain.select(reports, prices, 4)
    )
    np.testing.assert_array_equal(
        sealed.value(reports, services, 3).shapley, plain.value(reports, services, 3).shapley
    )

    first, second = sealed.seal(reports), sealed.seal(reports)
    assert set(first.boxes).isdisjoint(second.boxes)
    assert not any(need.tobytes() in b"".join(first.boxes) for need in reports.need_mhz.ravel())
