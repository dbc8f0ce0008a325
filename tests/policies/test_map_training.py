"""The radio map in training: pooled by the callback, stored, resumed, masked and counted."""

import itertools

import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.federation.access.radio_map import Grid, RadioMap
from fedslice.federation.secure_sum import Party
from fedslice.policies.assessment import evaluate_policy
from fedslice.policies.ddqn.stored import StoredPolicy
from fedslice.policies.evaluation import evaluate
from fedslice.policies.rllib import FDRLConfig

pytestmark = pytest.mark.usefixtures("ray_running")

SMALL = {"devices": 9, "slots": 10, "area_m": [200, 200], "sites.count": 3}
SCENARIO = load_scenario("streets", SMALL)
TILES, STATIONS = 25 * 25, 3


def configured(scenario=SCENARIO, **training):
    config = FDRLConfig().environment(env_config={"scenario": scenario.model_dump(mode="json")})
    return config.training(slots_per_round=10, map_every_slots=20, **training)


def trained(rounds, config=None, **training):
    algorithm = (config or configured(**training)).build_algo()
    for _ in range(rounds):
        algorithm.train()
    return algorithm


def measured_map(episodes, *, shared=True):
    """The map of the first training episodes, with no algorithm in between."""
    simulator = Simulator(SCENARIO)
    grid, pages = Grid(SCENARIO, simulator.layout), []
    for episode in episodes_for(Purpose.TRAINING, episodes):
        course = itertools.islice(simulator.course([episode]), SCENARIO.slots)
        pages += [grid.readings(measured, now.present) for now, measured in course]
    return RadioMap.empty(grid, shared=shared).with_readings(grid, pages)


def assert_same_map(found, expected):
    assert len(expected.keys) > 0
    np.testing.assert_equal(found.arrays(), expected.arrays())


@pytest.fixture(scope="module")
def four_rounds(ray_running):
    return trained(4)


def test_the_map_is_pooled_after_the_first_round_and_then_at_its_interval():
    algorithm = configured().build_algo()
    for episodes in (2, 4, 4, 8):
        algorithm.train()
        assert_same_map(algorithm.learner.radio_map, measured_map(episodes))
        assert_same_map(algorithm.env_runner.policy.map_reader.known, measured_map(episodes))


@pytest.mark.slow
def test_remote_runners_add_to_the_map_and_read_it():
    config = configured().env_runners(num_env_runners=1, num_cpus_per_env_runner=0)
    algorithm = trained(2, config)
    (theirs,) = algorithm.on_sampling_runners(lambda runner: runner.policy.map_reader.known)
    algorithm.stop()
    assert_same_map(theirs, algorithm.learner.radio_map)
    assert theirs.counts.sum() > 0.9 * 4 * 10 * 9 * STATIONS


def test_a_checkpoint_between_two_poolings_resumes_exactly(four_rounds, tmp_path):
    resumed = Algorithm.from_checkpoint(trained(3).save_to_path(tmp_path / "saved"))
    resumed.train()
    assert_same_map(resumed.learner.radio_map, four_rounds.learner.radio_map)
    np.testing.assert_array_equal(
        resumed.learner.stack.online.rows(), four_rounds.learner.stack.online.rows()
    )


def test_a_stored_policy_plays_with_its_map_as_the_runner_does(four_rounds, tmp_path):
    stored = evaluate_policy(four_rounds.save_to_path(tmp_path / "saved"), SCENARIO, 2).as_json()
    tests = episodes_for(Purpose.TEST, 2)
    live = evaluate(four_rounds.env_runner.policy, Simulator(SCENARIO), tests).means()
    assert (stored["reward"], stored["bytes_sent"]) == (live["reward"], live["bytes_sent"])


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ({"devices": 30, "radio.power_dbm": 30, "mobility.model": "waypoints"}, True),
        ({"sites.seed": 1}, False),
        ({"radio.carrier_ghz": 28}, False),
        ({"radio.model": "uma"}, False),
        ({"radio.redraw_place": True}, False),
    ],
)
def test_a_map_is_read_only_in_its_own_place(four_rounds, change, holds):
    scenario = load_scenario(SCENARIO, change)
    policy = four_rounds.stored_policy().for_scenario(scenario)
    assert (len(policy.map_reader.known.keys) > 0) == holds
    assert evaluate_policy(policy, scenario, 1).as_json()["served_share"] > 0.3


def test_no_map_is_made_of_a_place_that_every_episode_draws_anew():
    scenario = load_scenario(SCENARIO, {"radio.redraw_place": True})
    assert trained(1, configured(scenario)).stored_policy().radio_map is None


@pytest.mark.parametrize(
    ("share", "networks", "shared"),
    [(True, 3, True), ("weights", 3, False), ("map", 9, True), (False, 9, False)],
)
def test_devices_pool_and_pay_for_just_what_they_share(share, networks, shared):
    stored = trained(2, share=share).stored_policy()
    policy = stored.for_scenario(SCENARIO)
    assert len(np.unique(policy.networks.rows(), axis=0)) == networks
    assert_same_map(stored.radio_map, measured_map(4, shared=shared))

    reports = 57 * (1 + 1 / 20)  # one in each slot, and one for each vertical aggregation
    weights = 2 * 4 * (18 * 25 + 25 + 25 + 1) / 10
    tile = 4 + 2 * STATIONS
    radio_map = tile + tile * len(stored.radio_map.keys) / 20
    assert evaluate_policy(policy, SCENARIO, 1).as_json()["bytes_sent"] == pytest.approx(
        9 * (reports + (networks == 3) * weights + shared * radio_map)
    )


def test_an_exported_device_takes_only_its_own_map(tmp_path):
    stored = trained(2, share=False).stored_policy()
    stored.export(tmp_path / "one", device=4)
    exported, everyone = StoredPolicy.load(tmp_path / "one").radio_map, stored.radio_map
    own = everyone.keys // 2**32 == 4
    np.testing.assert_array_equal(exported.keys, everyone.keys[own] % 2**32)
    np.testing.assert_array_equal(exported.sums, everyone.sums[own])


def test_sealed_training_masks_every_entry_and_ends_with_the_same_map(four_rounds, monkeypatch):
    shapes, mask = [], Party.mask
    monkeypatch.setattr(
        Party,
        "mask",
        lambda own, words, number: shapes.append(words.shape) or mask(own, words, number),
    )
    sealed = trained(4, sealed=True)
    assert shapes.count((TILES, STATIONS)) == 3 * 9
    assert_same_map(sealed.learner.radio_map, four_rounds.learner.radio_map)
    costs = (each.env_runner.policy.bytes_per_slot for each in (sealed, four_rounds))
    assert np.subtract(*costs) == pytest.approx(8 * TILES * STATIONS / 20 - (4 + 2 * STATIONS))
