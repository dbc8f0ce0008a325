from functools import partial

import numpy as np
import pytest
from scipy import stats

from fedslice.common.compiled import compiled
from fedslice.envs.loading import load_scenario
from fedslice.envs.radio.buildings import HEIGHTS_M, OUTDOORS, draw_surroundings, wall_losses_db
from fedslice.envs.radio.models import channel_of
from fedslice.envs.radio.path_loss import URBAN_MODELS
from fedslice.envs.radio.settings import Radio
from fedslice.envs.radio.shadowing import PathShadowing, ground_field, read_field
from fedslice.envs.radio.sinr import sinr_of
from fedslice.envs.randomness import Draws, Purpose, episodes_for
from fedslice.envs.sites.layout import lay_out

DISTANCES_M = np.array([10.0, 100, 500, 1000])

# TR 38.901 tables 7.4.1-1 and 7.4.2-1 at 3.5 GHz: in sight, blocked, and the chance of sight.
REFERENCE = {
    "uma": (
        [69.840, 83.138, 98.269, 109.412],
        [79.415, 103.038, 129.916, 141.666],
        [1, 0.3477, 0.0363, 0.0180],
    ),
    "umi": (
        [66.761, 85.314, 107.114, 119.153],
        [73.457, 104.644, 129.265, 139.889],
        [1, 0.2310, 0.0360, 0.0180],
    ),
}


@compiled
def field_at(field, places_m, sites):
    return read_field(field, places_m, sites)


def draws(seed=0):
    return Draws(episodes_for(Purpose.TEST, 1, seed))


def loss_at(places_m, settings, preset="streets", seed=0):
    """The loss from each station to a device at each place, without the devices' own variation."""
    places_m = np.array(places_m, dtype=float)
    settings = {"devices": len(places_m), "radio.own_variation_db": 0} | settings
    scenario = load_scenario(preset, settings)
    loss_db = channel_of(scenario, lay_out(scenario)).start(draws(seed))
    return loss_db(places_m[None], np.ones((1, len(places_m))))[0]


def sites_at(*positions_m):
    return {"sites.layout": "listed", "sites.positions_m": [list(p) for p in positions_m]}


def circle(radius_m, degrees):
    angle = np.radians(degrees)
    return radius_m * np.column_stack([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize("name", REFERENCE)
def test_path_loss_matches_the_standard(name):
    model, (in_sight, blocked, chance) = URBAN_MODELS[name], REFERENCE[name]
    np.testing.assert_allclose(model.path_loss_db(DISTANCES_M, 3.5), (in_sight, blocked), atol=1e-3)
    np.testing.assert_allclose(model.sight_probability(DISTANCES_M), chance, atol=1e-4)


def test_the_papers_channel_has_its_mean_and_spread():
    loss_db = loss_at([[60, 80]] * 40_000, sites_at((0, 0)), "paper")
    assert loss_db.mean() == pytest.approx(34 + 80, abs=0.2)
    assert loss_db.std() == pytest.approx(8, rel=0.02)


def test_the_urban_channel_is_the_standards_mixture_of_sight_and_none():
    # Each of these sites has fields of its own.
    loss_db = loss_at(circle(100, np.arange(0, 360, 30)), sites_at(*[(0, 0)] * 2000))
    variance = 0.231 * 16 + 0.769 * 7.82**2 + 0.231 * 0.769 * 19.33**2
    assert loss_db.mean() == pytest.approx(0.231 * 85.314 + 0.769 * 104.644, abs=0.5)
    # The soft passage between the two takes a little off their spread.
    assert 0.9 * np.sqrt(variance) < loss_db.std() < np.sqrt(variance)


def test_a_place_has_one_channel_for_every_device_and_episode():
    places_m = np.random.default_rng(0).uniform(0, 1000, (500, 2))
    sites = sites_at((200, 300), (700, 600))
    loss_db = loss_at(places_m, sites)
    np.testing.assert_array_equal(loss_at(places_m[::-1], sites, seed=1)[::-1], loss_db)
    assert np.std(loss_at(places_m, sites | {"sites.seed": 1}) - loss_db) > 8
    own_db = loss_at(places_m, sites | {"radio.own_variation_db": 2}) - loss_db
    assert (own_db.mean(), own_db.std()) == pytest.approx((0, 2), abs=0.2)


@pytest.mark.parametrize(("smooth", "at_half"), [(False, np.exp(-0.5)), (True, np.exp(-0.25))])
def test_a_field_decorrelates_over_the_ground(smooth, at_half):
    rng = np.random.default_rng(0)
    field, places_m = ground_field(2, 20, rng, smooth), rng.uniform(-5000, 5000, (50_000, 2))
    both_sites = np.arange(2, dtype=np.int16).repeat(50_000).reshape(2, -1)
    here = field_at(field, places_m, both_sites).T
    assert (here.mean(), here.std()) == pytest.approx((0, 1), abs=0.02)
    assert abs(np.corrcoef(here.T)[0, 1]) < 0.06
    for step_m, expected in (((0, 10), at_half), ((12, 16), np.exp(-1))):
        found = np.corrcoef(here[:, 0], field_at(field, places_m + step_m, both_sites)[0])[0, 1]
        assert found == pytest.approx(expected, abs=0.07)


def test_sectors_share_their_sites_channel_and_differ_by_the_standards_pattern():
    towards_deg = np.arange(0, 360, 7.0)
    for distance_m in (40, 110, 600):
        places_m, site = circle(distance_m, towards_deg), sites_at((0, 0)) | {"radio.model": "uma"}
        gain_db = loss_at(places_m, site) - loss_at(places_m, site | {"sites.sectors": 3})

        zenith_deg = 90 + np.degrees(np.arctan(23.5 / distance_m))
        sideways_deg = (towards_deg[:, None] - [30, 150, 270] + 180) % 360 - 180
        attenuation_db = 12 * ((zenith_deg - 90) / 65) ** 2 + 12 * (sideways_deg / 65) ** 2
        phase = np.pi * (np.cos(np.radians(zenith_deg)) - np.cos(np.radians(102)))
        array_db = 10 * np.log10(abs(np.exp(1j * phase * np.arange(10)).sum()) ** 2 / 10)
        np.testing.assert_allclose(gain_db, 8 - attenuation_db.clip(0, 30) + array_db, atol=0.1)


def test_buildings_are_those_of_the_standard():
    radio = Radio(model="uma", carrier_ghz=6, indoor_share=0.8)
    floor, depth_m, penetration_db = draw_surroundings(radio, 100_000, draws())
    indoors = floor != OUTDOORS
    assert indoors.mean() == pytest.approx(0.8, abs=0.01)
    assert not penetration_db[~indoors].any()
    # Buildings have six floors on average, and the lesser of two draws averages a third.
    assert HEIGHTS_M[floor[indoors]].mean() == pytest.approx(1.5 + 3 * 2.5, abs=0.1)
    assert depth_m[indoors].mean() == pytest.approx(25 / 3, abs=0.1)
    assert wall_losses_db(6) == pytest.approx((13.40, 30.69), abs=0.01)
    assert penetration_db[indoors].mean() == pytest.approx((13.40 + 30.69) / 2 + 25 / 6, abs=0.2)


def test_a_redrawn_place_differs_between_episodes_and_not_between_devices():
    places_m = np.random.default_rng(0).uniform(0, 1000, (200, 2)).repeat(2, axis=0)
    first, second = (loss_at(places_m, {"radio.redraw_place": True}, seed=n) for n in (0, 1))
    np.testing.assert_array_equal(first[::2], first[1::2])
    assert np.std(first - second) > 8


def test_shadowing_decorrelates_with_distance():
    field = PathShadowing(50, partial(draws().coarse_normal, 40_000, 1))
    before = field.advance(np.zeros((1, 40_000)))
    for _ in range(5):
        after = field.advance(np.full((1, 40_000), 10.0))
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] == pytest.approx(np.exp(-1), abs=0.02)
    assert after.std() == pytest.approx(1, abs=0.02)


def test_sinr_counts_every_other_station_that_is_up():
    received_mw = 10 ** ((47 - np.array([120.0, 130.0])) / 10)
    noise_mw = 10 ** (-174 / 10) * 20e6
    far_mw = 10 ** ((47 - 125) / 10)
    found = sinr_of(np.array([[[120, 130, np.inf]]]), np.array([[10**-12.5]]), Radio())
    expected = [*(received_mw / (received_mw[::-1] + far_mw + noise_mw)), 0]
    np.testing.assert_allclose(found[0, 0], expected, rtol=1e-9)


def test_the_noise_of_links_is_normal_independent_and_the_same_in_any_batch():
    episodes = episodes_for(Purpose.TEST, 2)
    both, second = Draws(episodes), Draws(episodes[1:])
    first_slot, next_slot = both.coarse_normal(50_001), both.coarse_normal(50_001)
    assert stats.kstest(first_slot.ravel(), "norm").pvalue > 0.001
    series = [*first_slot, *next_slot, *(np.roll(first_slot[0], lag) for lag in (1, 4))]
    np.testing.assert_allclose(np.corrcoef(series), np.eye(6), atol=4 / np.sqrt(50_000))
    np.testing.assert_array_equal(second.coarse_normal(50_001), first_slot[1:])
