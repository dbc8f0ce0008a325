"""Naming, building and checking a user's own parts, and those that belong to the environment."""

import itertools
import pickle
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import fedslice
from fedslice import UserError
from fedslice.envs import parts
from fedslice.envs.loading import load_scenario, scenario_yaml
from fedslice.envs.randomness import Purpose, between, episodes_for
from fedslice.envs.simulator import Simulator

SMALL = {"devices": 5, "slots": 4}


@dataclass
class Scaled(fedslice.Reward):
    factor: object = 1

    def __call__(self, seen, outcome):
        return self.factor * outcome.reward


class Demand(fedslice.Features):
    names = ("demand",)

    def extra(self, seen):
        shape = (*seen.candidates.allowed.shape, 1)
        return np.broadcast_to(seen.conditions.demand_mbps[..., None, None], shape)


class Eastward(fedslice.Movement):
    def positions(self, draws):
        start_m = self.draw_places_m(draws)
        return (start_m + np.array([3 * slot, 0]) for slot in itertools.count())


class Rising(fedslice.TrafficModel):
    def requirements(self, draws):
        zeros = 0 * draws.uniform(self.scenario.devices)
        for slot in itertools.count():
            yield zeros + 1 + slot, between(self.delay_budget_ms, zeros)


@dataclass
class Flat(fedslice.Channel):
    loss_db: object = 100
    stations: int = 4

    def start(self, draws):
        return lambda _, moved_m: np.full((*moved_m.shape, self.stations), float(self.loss_db))


def test_each_part_of_the_environment_takes_effect_and_survives_yaml(tmp_path):
    own = {"mobility.model": Eastward, "traffic.model": Rising(), "radio.channel": Flat(90)}
    own |= {"reward": Scaled(np.float32(3)), "observation": Demand()}
    (tmp_path / "s.yaml").write_text(scenario_yaml(load_scenario("paper", SMALL | own)))
    assert "Scaled(factor=3.0)" in (tmp_path / "s.yaml").read_text()
    env = fedslice.parallel_env(tmp_path / "s.yaml")
    env.reset(seed=0)
    seen, rewards, *_, infos = env.step(dict.fromkeys(env.agents, 1))
    now, first = env.simulator.truth, seen["ue_0"]
    np.testing.assert_allclose(now.speed_mps, 3)
    np.testing.assert_array_equal(now.loss_db, 90)
    np.testing.assert_array_equal(first["observation"][:, 12], 2 * first["action_mask"])
    assert env.observation_space("ue_0").contains(first)
    assert sum(rewards.values()) == pytest.approx(3 * sum(i["efficiency"] for i in infos.values()))
    assert sum(rewards.values()) > 0


def test_draws_apart_leave_the_episode_as_it_was():
    class Noisy(fedslice.Channel):
        def start(self, draws):
            plain, own = self.built_in.start(draws), draws.apart()
            return lambda *where: plain(*where) + own.normal(5, 4)

    simulators = (
        Simulator(load_scenario("paper", SMALL | {"radio.channel": c})) for c in (None, Noisy)
    )
    plain, noisy = (
        next(itertools.islice(each.conditions(episodes_for(Purpose.TEST, 2)), 3, None))
        for each in simulators
    )
    np.testing.assert_array_equal(plain.demand_mbps, noisy.demand_mbps)
    assert 0.5 < np.std(noisy.loss_db - plain.loss_db) < 1.5


def test_a_pickled_name_brings_a_class_that_nothing_could_import(monkeypatch):
    class Local(Scaled):
        pass

    scenario = load_scenario("paper", {"reward": Local(2)})
    sent = pickle.dumps(scenario)
    monkeypatch.setattr(parts, "_known", {})
    with pytest.raises(UserError, match="Define it there again"):
        Simulator(scenario)
    assert parts.build(pickle.loads(sent).reward, fedslice.Reward).factor == 2


def closing_over(factor):
    class Made(Scaled):
        def __call__(self, seen, outcome):
            return factor

    return Made


def made_by_type(factor):
    return type("Made", (Scaled,), {"__call__": lambda *_: factor, "__module__": __name__})


@pytest.mark.parametrize("factory", [closing_over, made_by_type])
def test_each_class_from_one_factory_runs_as_itself(factory):
    names = [parts.name_of(factory(factor)()) for factor in (1, 2, 3, 2)]
    assert [parts.build(name, fedslice.Reward)(None, None) for name in names] == [1, 2, 3, 2]
    assert names[1] == names[3]


def test_an_attribute_that_was_changed_afterwards_is_refused():
    class Derived(Scaled):
        def __init__(self):
            self.scale, self.noise = np.ones(2), np.random.default_rng()

    part = Derived()
    parts.name_of(part)
    part.scale[1] = 5
    with pytest.raises(UserError, match="cannot be built again"):
        parts.name_of(part)


class Forgetful(fedslice.Reward):
    def __init__(self, factor):
        self.factor = 2 * factor

    __call__ = Scaled.__call__


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": "onw"}, "reward: expected own, shared, or a part"),
        ({"reward": "os:system(command='ls')"}, "belongs to Python"),
        ({"reward": "pip.__main__:Main"}, "is a program"),
        ({"reward": "pip.__main__.x:Main"}, "is a program"),
        ({"reward": "numpy:save(file='x')"}, "not a subclass of fedslice.Reward"),
        ({"reward": "mine:Mine(x=open('x'))"}, "write each argument as name=value"),
        ({"reward": "nowhere:Mine"}, "cannot import nowhere:Mine"),
        ({"reward": Flat()}, "not a subclass of fedslice.Reward"),
        ({"reward": fedslice.Reward}, "needs a method __call__"),
        ({"reward": "fedslice.envs.rewards:OwnReward(x=1)"}, "unexpected keyword argument 'x'"),
        ({"reward": Scaled(np.ones(3))}, "argument factor of Scaled must be"),
        ({"reward": Forgetful(1)}, "cannot be built again"),
        ({"radio.channel": Flat(stations=3)}, r"shape \(1, 5, 3\), not \(1, 5, 4\)"),
        ({"radio.channel": Flat("nan")}, "Flat gave NaN"),
        ({"radio.channel": Flat(-100)}, "is it a gain"),
    ],
)
def test_a_wrong_part_is_refused_with_its_cause(changes, message):
    with pytest.raises(UserError, match=message):
        fedslice.parallel_env("paper", overrides=SMALL | changes).reset()


def test_reading_a_name_imports_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loud_module.py").write_text("raise SystemExit")
    assert (
        load_scenario("paper", {"reward": "loud_module:R( a = 1 )"}).reward == "loud_module:R(a=1)"
    )
    assert "loud_module" not in sys.modules
