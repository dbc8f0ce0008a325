"""Links to the nearest sites alone, against links to all of them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from fedslice.common.errors import UserError
from fedslice.envs.causes import Cause
from fedslice.envs.loading import load_scenario
from fedslice.envs.parallel_env import AccessEnv
from fedslice.envs.radio.sinr import sinr_of
from fedslice.envs.randomness import Draws, Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.choices import SlotChoices
from fedslice.explain.access.reasons import find_reason
from fedslice.federation.access.outlook import MapReader
from fedslice.federation.access.radio_map import Grid, RadioMap
from fedslice.policies.assessment import evaluate_policy
from fedslice.policies.baselines.a3 import EventA3
from fedslice.policies.baselines.milp import SlotOptimum
from fedslice.policies.evaluation import play
from fedslice.policies.runs import plan_run
from fedslice.policies.training import train

EPISODE = episodes_for(Purpose.TEST, 1)
# With nothing drawn for each link, both kinds of network have the same devices and place.
EXACT = {"radio.own_variation_db": 0, "radio.shadowing_db": 0}
TOWN = {"devices": 400, "sites.count": 300, "area_m": [2500, 2500], "slots": 40} | EXACT
FAST = {"mobility.speed_mps": [30, 60]}


def simulators(preset, settings):
    return [
        Simulator(load_scenario(preset, settings | {"radio.linked_sites": sites}))
        for sites in (None, 2000)
    ]


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("city", {}),
        ("city", {"radio.model": "paper"}),
        ("city", {"radio.model": "uma", "sites.sectors": 3, "radio.indoor_share": 0.5}),
    ],
)
def test_far_sites_still_interfere(preset, settings):
    sparse, dense = simulators(preset, TOWN | FAST | settings)
    now = next(itertools.islice(sparse.conditions(EPISODE), 30, None))
    whole = dense.channel.start_links(Draws(EPISODE))(now.position_m, now.speed_mps)
    whole_sinr = sinr_of(whole.loss_db, whole.far_gain, dense.scenario.radio)
    assert now.station.shape[-1] == 64 * sparse.layout.sectors
    np.testing.assert_array_equal(np.take_along_axis(whole.loss_db, now.station, -1), now.loss_db)

    gain = 10 ** (-whole.loss_db.astype(float) / 10)
    np.put_along_axis(gain, now.station, 0, -1)
    assert np.mean(gain.sum(axis=-1) / now.far_gain) == pytest.approx(1, abs=0.15)

    def error_db(sinr):
        return np.mean(10 * np.log10(sinr.max(axis=-1) / whole_sinr.max(axis=-1)))

    without_far = sinr_of(now.loss_db, 0 * now.far_gain, sparse.scenario.radio)
    assert abs(error_db(now.sinr)) < error_db(without_far) / 3


def test_far_sites_count_with_their_shadowing_and_once_each_where_they_share_a_mast():
    masts_m = np.random.default_rng(0).uniform(0, 2500, (40, 2)).repeat(5, axis=0)
    settings = {"radio.model": "paper", "devices": 4000, "area_m": [2500, 2500]}
    settings |= {"sites.layout": "listed", "sites.positions_m": masts_m.tolist()}
    sparse, dense = simulators("city", settings)
    now = next(sparse.conditions(EPISODE))
    loss_db = dense.channel.start(Draws(EPISODE))(now.position_m, now.speed_mps)
    shadowed = 10 ** (-loss_db.astype(float) / 10)
    plain = 10**-3.4 * cdist(now.position_m[0], masts_m)[None].clip(10) ** -4
    for gain in (shadowed, plain):
        np.put_along_axis(gain, now.station, 0, -1)
    assert np.mean(shadowed.sum(axis=-1) / now.far_gain) == pytest.approx(1, abs=0.05)
    assert np.ptp(np.log(plain.sum(axis=-1) / now.far_gain)) < 0.1


def test_a_station_that_was_left_behind_is_not_said_to_be_down():
    settings = TOWN | FAST | {"slot_s": 3, "slots": 10, "radio.linked_sites": 16}
    policy, words = EventA3(), set()
    for step in play(policy, Simulator(load_scenario("city", settings)), EPISODE):
        assert (step.outcome.cause != Cause.STATION_DOWN).all()
        choices = SlotChoices(policy, step)
        for device in range(400):
            reason = find_reason(choices, device)
            assert "inf" not in reason.detail
            assert not (step.outcome.handoff_kind[0, device] and reason.kind == "best_pair")
            words.add(reason.words)
    assert "it had moved out of reach of its former station" in words


def test_the_state_names_each_links_station():
    env = AccessEnv(load_scenario("city", TOWN | {"devices": 3}))
    env.reset(seed=0)
    assert env.state() in env.state_space
    rows = env.state()[: 3 * (9 + 128)].reshape(3, -1)
    np.testing.assert_array_equal(rows[:, -64:], env.simulator.truth.station[0])


def test_links_follow_a_device_and_keep_their_places():
    simulator, _ = simulators("city", TOWN | FAST)
    slots = list(itertools.islice(simulator.conditions(EPISODE), 40))
    assert (slots[0].station != slots[-1].station).mean() > 0.3
    for before, now in itertools.pairwise(slots):
        ranked = cdist(now.position_m[0], simulator.layout.stations_m).argsort()
        for was, linked, nearest in zip(before.station[0], now.station[0], ranked, strict=True):
            assert len(set(linked)) == 64
            assert set(nearest[:16]) <= set(linked)
            assert not set(was[was != linked]) & set(linked)


def test_a_new_link_starts_its_filter_afresh():
    simulator, _ = simulators("city", TOWN | FAST | {"measurement.filter_k": 19})
    before, now = (
        step.seen for step in itertools.islice(play(EventA3(), simulator, EPISODE), 9, 11)
    )
    is_new = before.conditions.station != now.conditions.station
    is_raw = now.conditions.loss_db == now.measurement.loss_db
    assert is_new.any()
    assert is_raw[is_new].all()
    assert is_raw[~is_new].mean() < 0.01


@pytest.mark.parametrize("policy", ["a3-set1", "gac"])
def test_a_policy_fares_as_it_does_with_all_links(policy):
    settings = TOWN | {"devices": 2000, "slots": 20, "measurement.error_db": 0}
    sparse, dense = (
        evaluate_policy(policy, each.scenario, 1).evaluation.means()
        for each in simulators("city", settings)
    )
    for metric in ("reward", "served_share"):
        assert sparse[metric] == pytest.approx(dense[metric], rel=0.01)


def test_the_forecast_of_a_link_is_that_of_its_station():
    forecasts = []
    for simulator in simulators("city", TOWN | {"measurement.error_db": 0}):
        grid, seen = Grid(simulator.scenario, simulator.layout), simulator.reset(EPISODE)
        # Devices stand still in the first measurement, so their forecast is what they measure.
        pages = [grid.readings(seen.measurement, seen.conditions.present)]
        known = RadioMap.empty(grid, shared=True).with_readings(grid, pages)
        outlook = MapReader(grid, known, np.zeros(400, int)).outlook(seen)
        assert outlook.mapped.mean() > 0.2
        forecasts.append(outlook.efficiencies[0][0, :, 1])
    assert np.median(abs(forecasts[0] - forecasts[1])) < 0.05 < forecasts[1].std()


def test_a_trace_names_the_station_of_each_sinr(tmp_path):
    sparse, _ = simulators("city", TOWN | {"slots": 3})
    evaluate_policy("gac", sparse.scenario, 1, trace=tmp_path / "trace.parquet")
    served = pd.read_parquet(tmp_path / "trace.parquet").query("station >= 0")
    assert len(served) > 600
    for row in served.itertuples():
        sinr_db = row.sinr_db[list(row.linked_station).index(row.station)]
        rate_mbps = row.bandwidth_mhz * min(np.log2(1 + 10 ** (sinr_db / 10)), 7.4)
        radio_budget_ms = row.delay_budget_ms - sparse.network.core_delay_ms[row.slice]
        assert rate_mbps == pytest.approx(max(row.demand_mbps, row.burst_kbit / radio_budget_ms))


def test_too_many_links_are_refused():
    settings = {"devices": 100_000, "sites.count": 300, "sites.sectors": 6}
    with pytest.raises(UserError, match=r"384 stations.*20,000,000.*radio\.linked_sites"):
        Simulator(load_scenario("city", settings))


@pytest.mark.parametrize(
    ("devices", "method", "message"),
    [(50_001, "fdrl", "at most 50,000 train"), (20_000, "ppo", "lower slots_per_round")],
)
def test_a_training_that_would_not_fit_is_refused(devices, method, message, tmp_path):
    run = plan_run(load_scenario("paper", {"devices": devices}), {"method": method})
    with pytest.raises(UserError, match=message):
        train(run, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_milp_says_when_it_gives_up():
    steps = play(SlotOptimum(max_seconds=0.01), Simulator(load_scenario("city")), EPISODE)
    with pytest.raises(UserError, match="did not solve a slot of 2,000 devices"):
        next(steps)
