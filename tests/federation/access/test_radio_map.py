"""The radio map, its pooling and its forecast, against answers worked out apart."""

import itertools

import numpy as np
import pandas as pd
import pytest

from fedslice.envs.loading import load_scenario
from fedslice.envs.measurement import Measurement
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.federation.access.forecast import HORIZON, forecast_loss_db
from fedslice.federation.access.horizontal import MaskedSum
from fedslice.federation.access.map_pooling import pool
from fedslice.federation.access.radio_map import STEP_DB, Grid, RadioMap
from fedslice.federation.secure_sum import Party

SMALL = {"devices": 12, "area_m": [200, 200], "sites.count": 3, "measurement.position_error_m": 1}


def driven(changes, slots, purpose=Purpose.TRAINING):
    """The grid, and each slot's true conditions and measurement in two worlds."""
    simulator = Simulator(load_scenario("streets", SMALL | changes))
    course = simulator.course(episodes_for(purpose, 2))
    return Grid(simulator.scenario, simulator.layout), list(itertools.islice(course, slots))


def pages_of(grid, course):
    return [grid.readings(measured, now.present) for now, measured in course]


def entries(known, grid):
    """The map's count and mean loss, by owner, column, row and station."""
    at, place = np.nonzero(known.counts)
    owner, tile = np.divmod(known.keys[at], 2**32)
    index = [owner, tile % grid.columns, tile // grid.columns, grid.stations[tile, place]]
    counts = known.counts[at, place]
    figures = {"count": counts, "mean": STEP_DB * known.sums[at, place] / counts}
    return pd.DataFrame(figures, index).sort_index()


@pytest.mark.parametrize("shared", [True, False])
def test_an_entry_is_the_mean_of_what_present_devices_heard_on_its_tile(shared):
    outage = {"stations": [1], "start_slot": 5, "end_slot": 20}
    grid, course = driven({"traffic.arriving_share": 0.5, "outages": [outage]}, 40)
    pages, known = pages_of(grid, course), RadioMap.empty(grid, shared=shared)
    for part in (pages[25:], pages[:25]):
        known = pool(known, grid, part)

    heard = [
        (
            0 if shared else d,
            *np.clip(measured.position_m[w, d] // 8, 0, 24).astype(int),
            k,
            loss_db,
        )
        for now, measured in course
        for w, d in zip(*np.nonzero(now.present), strict=True)
        for k, loss_db in enumerate(measured.loss_db[w, d])
        if loss_db < np.inf
    ]
    expected = pd.DataFrame(heard).groupby([0, 1, 2, 3])[4].agg(["count", "mean"])
    found = entries(known, grid)
    assert len(heard) < 40 * 2 * 12 * 3
    assert found.index.tolist() == expected.index.tolist()
    assert found["count"].tolist() == expected["count"].tolist()
    np.testing.assert_allclose(found["mean"], expected["mean"], atol=STEP_DB / 2 + 1e-4)


def test_among_many_stations_a_tile_keeps_the_nearest():
    simulator = Simulator(load_scenario("streets", {"devices": 1, "sites.count": 100}))
    grid = Grid(simulator.scenario, simulator.layout)
    loss_db = 60.0 + np.arange(100)
    place_m = np.array([[[404.0, 804.0]]])  # a tile's centre
    readings = grid.readings(
        Measurement.of_all(loss_db[None, None], place_m, 0), np.ones((1, 1), bool)
    )
    found = entries(pool(RadioMap.empty(grid, shared=True), grid, [readings]), grid)
    distance_m = np.linalg.norm(simulator.layout.stations_m - place_m[0], axis=1)
    nearest = np.sort(distance_m.argsort()[:64])
    assert found.index.tolist() == [(0, 50, 100, k) for k in nearest]
    assert found["mean"].tolist() == loss_db[nearest].tolist()


def test_a_masked_message_shows_no_route_and_the_sum_is_the_plain_map(monkeypatch):
    grid, course = driven({}, 30)
    pages, nothing = pages_of(grid, course), RadioMap.empty(grid, shared=True)
    messages, mask = [], Party.mask

    def overheard(party, words, number):
        messages.append((words, mask(party, words, number)))
        return messages[-1][1]

    monkeypatch.setattr(Party, "mask", overheard)
    masked, plain = pool(nothing, grid, pages, MaskedSum()), pool(nothing, grid, pages)
    pd.testing.assert_frame_equal(entries(masked, grid), entries(plain, grid), check_exact=True)

    assert len(messages) == 12
    for device, (words, sent) in enumerate(messages):
        route = np.isin(np.arange(grid.tiles), [page.tile[:, device] for page in pages])
        assert words.any(axis=1).tolist() == route.tolist()  # which the mask has to hide
        for part in (sent[route], sent[~route]):
            bits = np.unpackbits(part.view(np.uint8))
            assert abs(bits.mean() - 0.5) < 6 * 0.5 / np.sqrt(len(bits))


def test_the_masked_sum_still_shows_the_route_of_a_device_that_is_alone():
    grid, course = driven({}, 30)
    alone = np.tile(np.arange(12) == 7, (2, 1))
    pages = [grid.readings(measured, alone) for _, measured in course]
    known = pool(RadioMap.empty(grid, shared=True), grid, pages, MaskedSum())
    assert set(known.keys) == {tile for page in pages for tile in page.tile[:, 7]}


def plane_db(position_m):
    """A loss that rises evenly to the east, to the north, and to both."""
    return 70 + position_m @ np.array([[0.25, 0, 0.125], [0, 0.25, 0.125]])


@pytest.fixture(scope="module")
def mapped_plane():
    grid, _ = driven({}, 0)
    centres_m = 4.0 + 8 * np.array(list(np.ndindex(25, 25)))[None]
    page = grid.readings(
        Measurement.of_all(plane_db(centres_m), centres_m, 0), np.ones((1, 625), bool)
    )
    return grid, pool(RadioMap.empty(grid, shared=True), grid, [page] * 1000)


def forecast_at(known, grid, velocity_mps, residual_db, filtered_db=0):
    """The forecast above the plane, for a device that measures `residual_db` above it."""
    start_m, velocity_mps = np.array([[[61.0, 143.0]]]), np.array([[velocity_mps]], dtype=float)
    measured = Measurement.of_all(plane_db(start_m) + residual_db, start_m, velocity_mps)
    filtered_db = plane_db(start_m) + filtered_db
    loss_db, trust = forecast_loss_db(known, grid, np.zeros(1, int), measured, filtered_db, 1)
    path_m = start_m[0] + np.arange(1, HORIZON + 1)[:, None] * velocity_mps[0]
    return loss_db[0, 0] - plane_db(path_m), trust.item()


def test_the_forecast_reads_the_map_along_the_path(mapped_plane):
    grid, known = mapped_plane
    above_db, trust = forecast_at(known, grid, (9, -12), 0)
    np.testing.assert_allclose(above_db, 0, atol=0.02)
    assert trust > 0.99


def test_a_walls_loss_lasts_and_one_stations_residual_fades(mapped_plane):
    grid, known = mapped_plane
    np.testing.assert_allclose(forecast_at(known, grid, (10, 0), 20, 20)[0], 20, atol=0.02)
    above_db, _ = forecast_at(known, grid, (10, 0), np.array([5, -5, 0]))
    assert 0.5 < above_db[0, 0] < 5
    assert (np.diff(above_db[:3, 0]) < 0).all()
    np.testing.assert_allclose(above_db[-1], 0, atol=0.02)


def test_a_device_that_stands_or_has_no_map_keeps_to_its_filter(mapped_plane):
    grid, known = mapped_plane
    filtered_db = np.array([4, -7, 1])
    above_db, _ = forecast_at(known, grid, (0, 0), np.array([9, 9, -9]), filtered_db)
    np.testing.assert_allclose(above_db, np.tile(filtered_db, (HORIZON, 1)), atol=1e-3)
    nothing = RadioMap.empty(grid, shared=True)
    above_db, trust = forecast_at(nothing, grid, (0, 12), filtered_db, filtered_db)
    np.testing.assert_allclose(above_db[:, 0], 4, atol=1e-3)
    assert trust == 0


@pytest.mark.parametrize("velocity_mps", [(0, 0), (15, 0), (-400, 400)])
def test_a_station_that_is_down_stays_unheard_and_spoils_no_other(mapped_plane, velocity_mps):
    grid, known = mapped_plane
    down_db = np.array([0, np.inf, 0])
    above_db, _ = forecast_at(known, grid, velocity_mps, down_db, down_db)
    assert (above_db[:, 1] == np.inf).all()
    assert np.isfinite(above_db[:, [0, 2]]).all()


def test_on_new_episodes_the_shared_map_forecasts_best_and_an_own_map_next():
    grid, training = driven({"devices": 40}, 100)
    _, course = driven({"devices": 40}, 40, Purpose.VALIDATION)
    pages, errors_db = pages_of(grid, training), []
    for shared, part in ((True, pages), (False, pages), (True, [])):
        known, misses_db = pool(RadioMap.empty(grid, shared=shared), grid, part), []
        for (_, measured), (later, _) in zip(course[1:], course[3:], strict=False):
            loss_db, _ = forecast_loss_db(
                known, grid, np.arange(40), measured, measured.loss_db, 0.5
            )
            misses_db.append(loss_db[:, :, 2] - later.loss_db)
        errors_db.append(np.sqrt(np.mean(np.square(misses_db))))
    assert errors_db[0] < errors_db[1] < errors_db[2]
