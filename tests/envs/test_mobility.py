import itertools

import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.mobility.movement import BUILT_IN, movement_of
from fedslice.envs.randomness import Draws, Purpose, episodes_for
from fedslice.envs.sites.layout import lay_out
from fedslice.envs.traffic import device_services


def paths_m(settings, slots=60, worlds=1, preset="streets"):
    """Positions in the first world, shape (slots, devices, 2)."""
    scenario = load_scenario(preset, settings)
    movement = movement_of(scenario, lay_out(scenario))
    positions = movement.positions(Draws(episodes_for(Purpose.TEST, worlds)))
    return np.array(list(itertools.islice(positions, slots)))[:, 0]


@pytest.mark.parametrize("slot_s", [0.5, 30])
def test_devices_keep_to_the_streets(slot_s):
    path_m = paths_m({"slot_s": slot_s})
    assert (path_m % 100 == 0).any(axis=-1).all()
    assert (path_m.min(), path_m.max()) == (0, 1000)


def test_on_streets_devices_keep_their_speed_and_turn_at_half_the_crossings():
    steps_m = np.diff(paths_m({"area_m": [20_000, 20_000]}, slots=400), axis=0)
    driven_m = np.abs(steps_m).sum(axis=-1)
    assert np.ptp(driven_m, axis=0).max() < 1e-6
    assert 2.5 <= driven_m.min() < driven_m.max() <= 7.5
    turns = (np.abs(steps_m) > 1e-9).all(axis=-1).sum()
    assert turns / (driven_m.sum() / 100) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("model", BUILT_IN)
def test_a_hotspot_holds_its_share_in_any_batch(model):
    hotspot = {"centre_m": [900, 300], "width_m": 400, "share": 0.3}
    settings = {"mobility": {"model": model, "hotspots": [hotspot]}, "slot_s": 5}
    path_m = paths_m(settings)
    inside = ((path_m >= (700, 100)) & (path_m <= (1000, 500))).all(axis=-1)
    assert inside[:, :90].all()
    assert inside[:, 90:].mean() < 0.25
    np.testing.assert_array_equal(paths_m(settings, worlds=3), path_m)


def test_each_service_has_its_share_and_its_speeds():
    settings = {"services.0.share": 4, "services.0.speed_mps": [0, 0], "services.2.share": 5}
    services = device_services(load_scenario("streets", settings))
    assert np.bincount(services).tolist() == [120, 30, 150]
    assert np.bincount(services[:10]).tolist() == [4, 1, 5]
    stands = np.ptp(paths_m(settings), axis=0).max(axis=-1) == 0
    np.testing.assert_array_equal(stands, services == 0)
    np.testing.assert_array_equal(device_services(load_scenario("paper")), np.arange(50) % 3)


def test_dropped_devices_keep_clear_of_the_sites():
    sites_m = lay_out(load_scenario("3gpp-uma")).sites_m
    places_m = paths_m({"devices": 5000}, slots=1, preset="3gpp-uma")[0]
    assert 35 <= np.linalg.norm(places_m[:, None] - sites_m, axis=-1).min() < 37


@pytest.mark.parametrize(
    ("mobility", "message"),
    [
        ({"block_m": 2000}, "must hold a whole block"),
        ({"speed_mps": [1e9, 1e9]}, "crossings in a slot"),
        ({"model": "still", "clearance_m": 900}, "too little ground"),
        ({"hotspots": [{"centre_m": [5, 1001], "width_m": 500, "share": 1}]}, "outside the area"),
        ({"hotspots": [{"centre_m": [5, 5], "width_m": 500, "share": 0.6}] * 2}, "more than 1"),
    ],
)
def test_impossible_movement_is_refused(mobility, message):
    with pytest.raises(UserError, match=message):
        paths_m({"mobility": mobility})
