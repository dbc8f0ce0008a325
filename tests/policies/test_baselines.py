import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.baselines.a3 import EventA3, EventA3WithFloor
from fedslice.policies.baselines.gac import MostFreeBandwidth
from fedslice.policies.catalogue import open_policy, tune
from fedslice.policies.evaluation import play
from fedslice.policies.policy import Policy

EPISODES = episodes_for(Purpose.TEST, 2)


def test_gac_takes_the_pool_with_most_left_at_its_turn():
    for step in play(
        MostFreeBandwidth(), Simulator(load_scenario("paper", {"slots": 5})), EPISODES
    ):
        options, network = step.seen.candidates, step.seen.network
        pools, cores = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for device in range(50):
            j, k, mhz, mbps = (
                each[0, device]
                for each in (options.slice, options.station, options.need_mhz, options.need_mbps)
            )
            fits = options.allowed[0, device] & (j >= 0) & (mhz <= pools[j, k]) & (mbps <= cores[j])
            assert step.outcome.served[0, device] == fits.any()
            if fits.any():
                c = np.where(fits, pools[j, k], -1).argmax()
                assert (step.outcome.slice[0, device], step.outcome.station[0, device]) == (
                    j[c],
                    k[c],
                )
                pools[j[c], k[c]] -= mhz[c]
                cores[j[c]] -= mbps[c]


@pytest.mark.parametrize(("hysteresis_db", "trigger_slots"), [(0, 0), (6, 0), (3, 2)])
def test_a3_hands_over_exactly_when_outdone_for_the_time_to_trigger(hysteresis_db, trigger_slots):
    roomy = {
        "devices": 5,
        "radio.bandwidth_mhz": 1e12,
        "radio.noise_dbm_per_hz": -220,
        "radio.power_dbm": 90,
    }
    slices = [{"core_delay_ms": 1, "rate_mbps": 10}]
    simulator = Simulator(load_scenario("paper", roomy | {"slices": slices}))
    outdone_for, handoffs = np.zeros((2, 5)), 0
    for step in play(EventA3(hysteresis_db, trigger_slots), simulator, EPISODES):
        sinr_db, last = 10 * np.log10(step.seen.conditions.sinr), step.seen.attachment.station
        lead_db = sinr_db.max(-1) - np.take_along_axis(sinr_db, last[..., None], -1)[..., 0]
        outdone_for = (outdone_for + 1) * (lead_db > hysteresis_db)
        moves = (last < 0) | (outdone_for > trigger_slots)
        np.testing.assert_array_equal(
            step.outcome.station, np.where(moves, sinr_db.argmax(-1), last)
        )
        outdone_for[moves] = 0
        handoffs += (moves & (last >= 0)).sum()
    assert handoffs > 5


def test_tuning_picks_the_best_setting_and_never_sees_a_test_episode():
    positions = set()

    class Picky(Policy):
        grid = {"choice": (0, 1, 16)}  # noqa: RUF012

        def __init__(self, choice):
            self.choice = choice

        def act(self, observation):
            positions.update(world.tobytes() for world in observation.conditions.position_m)
            return np.full(observation.conditions.present.shape, self.choice)

    simulator = Simulator(load_scenario("paper", {"slots": 3}))
    shown = []
    assert tune(Picky, simulator, lambda *counts: shown.append(counts)).tuned == {"choice": 1}
    assert shown == [(1, 3), (2, 3), (3, 3)]
    tests = simulator.reset(episodes_for(Purpose.TEST, 16)).conditions.position_m
    assert positions.isdisjoint(world.tobytes() for world in tests)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fdrl", "trained first"),
        ("runs/none", "not a folder"),
        ("no_module:Thing", "cannot import"),
        ("json:JSONDecoder", "not a subclass"),
        ("fedslice.policies.policy:Policy", "needs a method act"),
        ("fedslice.policies.ddqn.policy:LearnedPolicy", "missing .*networks"),
        (".", "holds no fedslice policy"),
    ],
)
def test_a_name_that_is_no_policy_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        open_policy(name, Simulator(load_scenario("paper")))


def test_a_search_on_measurements_shows_progress_from_its_start():
    simulator, shown = Simulator(load_scenario("streets", {"devices": 10, "slots": 2})), []
    tuned = open_policy("a3", simulator, lambda *counts: shown.append(counts)).tuned
    assert shown[: len(tuned)] == [(searched, len(tuned)) for searched in range(len(tuned))]


def test_a_floor_keeps_a3_off_weak_stations():
    simulator = Simulator(load_scenario("paper", {"slots": 10}))
    for step in play(EventA3WithFloor(floor_db=6), simulator, EPISODES):
        sinr = np.take_along_axis(step.seen.conditions.sinr, step.outcome.station[..., None], -1)
        assert 6 <= 10 * np.log10(sinr[step.outcome.served].min()) < 9
