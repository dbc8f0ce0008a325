import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedslice.common.errors import UserError
from fedslice.envs.candidates import UNSERVED
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.baselines.a3 import EventA3
from fedslice.policies.baselines.greedy import JointGreedy
from fedslice.policies.evaluation import play

EPISODES = episodes_for(Purpose.TEST, 3)


def simulator_of(**overrides):
    return Simulator(load_scenario("paper", {"slots": 15, **overrides}))


@given(
    seed=st.integers(0, 2**31),
    devices=st.integers(1, 200),
    grant=st.sampled_from(["minimum", "uniform"]),
    crowding=st.sampled_from([2, 5, 17]),
    burst_ms=st.sampled_from([0, 5, 40]),
)
def test_no_actions_can_break_a_capacity(seed, devices, grant, crowding, burst_ms):
    simulator = simulator_of(devices=devices, grant=grant, slots=6, traffic={"burst_ms": burst_ms})
    network, rng = simulator.network, np.random.default_rng(seed)
    simulator.reset(episodes_for(Purpose.TEST, 1, seed))
    while not simulator.finished:
        now = simulator.observation.conditions
        outcome = simulator.step(rng.integers(crowding, size=(1, devices)))
        (served,) = np.nonzero(outcome.served[0])
        slices, stations = outcome.slice[0, served], outcome.station[0, served]
        mhz = outcome.bandwidth_mhz[0, served]
        mbps = mhz * now.spectral_efficiency[0, served, stations]
        pools = np.zeros_like(network.bandwidth_mhz)
        np.add.at(pools, (slices, stations), mhz)
        assert (pools <= network.bandwidth_mhz + 1e-6).all()
        assert (np.bincount(slices, mbps, 5) <= network.core_mbps + 1e-6).all()
        assert (mbps >= now.demand_mbps[0, served] - 1e-9).all()


@pytest.mark.parametrize("grant", ["minimum", "uniform"])
def test_a_feasible_joint_scheme_is_admitted_whole(grant):
    simulator = simulator_of(devices=120, grant=grant)
    simulator.reset(EPISODES)
    while not simulator.finished:
        options, actions = (
            simulator.observation.candidates,
            JointGreedy().act(simulator.observation),
        )
        outcome = simulator.step(actions)
        for asked, got in ((options.slice, outcome.slice), (options.station, outcome.station)):
            np.testing.assert_array_equal(
                np.take_along_axis(asked, actions[..., None], -1)[..., 0], got
            )


def test_stayers_go_first_and_a_refused_mover_keeps_its_pair():
    simulator = simulator_of(
        devices=2,
        area_m=[20, 20],
        sites={"positions_m": [[10, 10]]},
        services=[{"name": "only", "demand_mbps": [5, 5], "delay_budget_ms": [50, 50]}],
        slices=[{"core_delay_ms": 10, "rate_mbps": 5, "core_mbps": 6}] * 2,  # room for one each
    )
    simulator.reset(episodes_for(Purpose.TEST, 20))
    simulator.step(np.tile([1, 2], (20, 1)))
    outcome = simulator.step(np.tile([1, 1], (20, 1)))
    np.testing.assert_array_equal(outcome.slice, np.tile([0, 1], (20, 1)))

    simulator.step(np.tile([UNSERVED, UNSERVED], (20, 1)))
    outcome = simulator.step(np.tile([2, UNSERVED], (20, 1)))
    np.testing.assert_allclose(outcome.efficiency, np.tile([7.4 - 0.5, 0], (20, 1)))


def test_an_episode_is_the_same_for_any_actions_and_in_any_batch():
    together = [step.seen.conditions for step in play(JointGreedy(), simulator_of(), EPISODES)]
    alone = [step.seen.conditions for step in play(EventA3(), simulator_of(), EPISODES[2:])]
    for batched, single in zip(together, alone, strict=True):
        for field in ("position_m", "sinr", "demand_mbps", "delay_budget_ms", "turn_order"):
            np.testing.assert_array_equal(getattr(batched, field)[2], getattr(single, field)[0])
    assert not np.array_equal(together[0].sinr[0], together[0].sinr[1])


def test_training_validation_and_test_episodes_differ():
    firsts = [simulator_of().reset(episodes_for(purpose, 1)).conditions for purpose in Purpose]
    assert len({first.position_m.tobytes() for first in firsts}) == 3


@pytest.mark.parametrize("model", ["paper", "uma", "umi"])
def test_a_device_at_rest_never_hands_over(model):
    simulator = simulator_of(
        mobility={"speed_mps": [0, 0]},
        traffic={"redraw_probability": 0},
        radio={"model": model},
        devices=10,
        **({} if model == "paper" else {"measurement": {"error_db": 0}}),
    )
    steps = list(play(EventA3(hysteresis_db=0), simulator, EPISODES))
    assert steps[-1].outcome.served.any()
    assert not any(step.outcome.handoff_kind.any() for step in steps)


@pytest.mark.parametrize("model", ["straight", "waypoints"])
def test_devices_stay_in_the_area_and_keep_to_their_speeds(model):
    simulator = simulator_of(mobility={"model": model, "speed_mps": [5, 20]}, slots=300, slot_s=2)
    slots = simulator.conditions(EPISODES)
    path = np.stack([next(slots).position_m for _ in range(300)])
    speed = np.linalg.norm(np.diff(path, axis=0), axis=-1) / 2
    assert 0 <= path.min() <= path.max() <= 1060
    assert speed.max() <= 20 + 1e-9
    assert np.mean(speed >= 5 - 1e-9) > 0.95  # a slot with a turn in it covers less ground


def test_the_last_station_stays_a_candidate_however_weak():
    simulator = Simulator(load_scenario("city", {"devices": 30, "slots": 60}))
    simulator.reset(EPISODES[:1])
    simulator.step(JointGreedy().act(simulator.observation))
    while not simulator.finished:
        simulator.step(np.full((1, 30), UNSERVED))
    seen = simulator.observation
    was_served = seen.attachment.station >= 0
    assert was_served.any()
    np.testing.assert_array_equal(seen.candidates.is_last.sum(axis=-1), was_served)
    np.testing.assert_array_equal(seen.candidates.station[..., 1], seen.conditions.sinr.argmax(-1))


def test_the_papers_observation_hides_channel_and_demand():
    seen = simulator_of(observation="paper").reset(EPISODES)
    options = seen.candidates
    same_pair = options.allowed & (options.slice == 0) & (options.station == 1)
    assert same_pair.sum() > 5
    assert len(np.unique(seen.features[same_pair], axis=0)) == 1


def test_a_shared_reward_is_the_whole_networks():
    simulator = simulator_of(reward="shared")
    outcome = simulator.step(JointGreedy().act(simulator.reset(EPISODES)))
    np.testing.assert_allclose(simulator.rewards[:, 7], outcome.efficiency.sum(1))


@pytest.mark.parametrize(
    "actions", [np.full((3, 50), 17), np.full((3, 50), -1), np.zeros((3, 50)), np.zeros(50, int)]
)
def test_actions_that_name_no_candidate_are_refused(actions):
    simulator = simulator_of()
    simulator.reset(EPISODES)
    with pytest.raises(UserError, match="action"):
        simulator.step(actions)
