import numpy as np
import pytest
import ray
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.registry import register_env

from fedslice.common.errors import UserError
from fedslice.envs.rllib import RLlibAccessEnv
from fedslice.policies.rllib import FDRLConfig
from fedslice.policies.rllib.algorithm import RunnersLostError

pytestmark = pytest.mark.usefixtures("ray_running")


def small(scenario=None, **training):
    env_config = {"devices": 7, "slots": 30, **(scenario or {})}
    return FDRLConfig().environment(env_config=env_config).training(slots_per_round=20, **training)


def weights_after(config, rounds):
    algorithm = config.build_algo()
    for _ in range(rounds):
        algorithm.train()
    return algorithm.learner.stack.online.rows()


@pytest.fixture(scope="module")
def with_runners(ray_running):
    config = small({"devices": 60, "traffic": {"arriving_share": 0.6}}, method="fdrl-priced")
    algorithm = config.env_runners(num_env_runners=2, num_cpus_per_env_runner=0).build_algo()
    yield algorithm
    algorithm.stop()


def test_the_average_and_the_prices_reach_every_runner(with_runners):
    algorithm = with_runners
    algorithm.train()
    result = algorithm.step()  # a round without the callback
    algorithm._iteration += 1
    weights, counts = algorithm.learner.local_models()
    assert len(set(counts)) > 3
    assert len(np.unique(weights[::3], axis=0)) > 3
    by_hand = [(counts[s::3] @ weights[s::3]) / counts[s::3].sum() for s in range(3)]

    algorithm.log_result(result)

    expected = np.array(by_hand)[np.arange(60) % 3]
    stack = algorithm.learner.stack
    copies = algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.module.online)
    assert len(copies) == 3
    for networks in (stack.online, stack.target, *copies):
        np.testing.assert_allclose(networks.rows(), expected, atol=1e-6)
        prices = [result["federation"][f"price_{device % 3}"] for device in range(60)]
        np.testing.assert_allclose(networks.price_per_mhz, prices)
    assert max(prices) > 0


def test_runners_play_different_episodes(with_runners):
    first, second = with_runners.on_sampling_runners(
        lambda runner: runner.simulator.observation.conditions.position_m
    )
    assert not np.array_equal(first, second)


def test_a_round_after_runners_die_still_learns(with_runners, caplog):
    algorithm = with_runners
    for actor in algorithm.env_runner_group._worker_manager.actors().values():
        ray.kill(actor, no_restart=False)
    steps, weights = algorithm.device_steps, algorithm.learner.stack.online.rows()
    algorithm.train()
    assert algorithm.device_steps > steps + 20 * 24
    assert not np.allclose(algorithm.learner.stack.online.rows(), weights)


@pytest.mark.slow
def test_a_round_with_no_runner_left_is_an_error():
    algorithm = small().env_runners(num_env_runners=1, num_cpus_per_env_runner=0).build_algo()
    ray.kill(algorithm.env_runner_group._worker_manager.actors()[1])
    with pytest.raises(RunnersLostError):
        algorithm.train()
    assert algorithm.iteration == 0


def test_the_callback_installs_the_joint_scheme_for_the_next_slot():
    algorithm = small(
        {"devices": 120}, method="fdrl-priced", exploration_noise=50, price_scale=0
    ).build_algo()
    algorithm.train()
    algorithm.train()
    explorer = algorithm.env_runner.explorer
    policy, seen = algorithm.env_runner.policy, explorer.simulator.observation
    values = policy.values(seen, seen.features)
    joint, alone = (policy.choose(seen, values, jointly=jointly) for jointly in (True, False))
    explorer.play(1)
    np.testing.assert_array_equal(explorer.get_state()["actions"][-1], joint)
    assert not np.array_equal(joint, alone)


def test_reruns_match_and_seeds_differ():
    first, again, other = (weights_after(small().debugging(seed=seed), 2) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_sealed_training_agrees_with_the_plain_path():
    np.testing.assert_allclose(
        weights_after(small(sealed=True), 3), weights_after(small(), 3), atol=1e-5
    )


@pytest.mark.parametrize(
    ("method", "distinct"), [("fdrl", 2), ("fdrl-priced", 2), ("hdrl", 2), ("dac", 7), ("cac", 1)]
)
def test_each_method_trains_on_a_scenario_with_other_numbers_of_everything(method, distinct):
    scenario = {
        "sites": {"layout": "hexagonal", "count": 7},
        "radio.model": "uma",
        "candidate_stations": 3,
        "services": [
            {"name": name, "demand_mbps": [1, 3], "delay_budget_ms": [20, 40]} for name in "ab"
        ],
        "slices": [{"core_delay_ms": 5, "rate_mbps": 4}] * 2,
        "traffic": {"leaving_share": 0.3},
    }
    weights = weights_after(small(scenario, method=method, num_envs_per_env_runner=3), 2)
    assert np.isfinite(weights).all()
    assert len(np.unique(weights, axis=0)) == distinct


def test_evaluating_does_not_disturb_training():
    algorithm = small().build_algo()
    algorithm.train()
    assert algorithm.evaluate()["env_runners"]["episode_return_mean"] > 0
    algorithm.train()
    np.testing.assert_array_equal(algorithm.learner.stack.online.rows(), weights_after(small(), 2))


def test_a_snapshot_survives_further_training():
    algorithm = small().build_algo()
    algorithm.train()
    snapshot = algorithm.get_state()
    algorithm.train()
    algorithm.train()
    expected = algorithm.learner.stack.online.rows()
    for _ in range(2):
        algorithm.set_state(snapshot)
        algorithm.train()
        algorithm.train()
        np.testing.assert_array_equal(algorithm.learner.stack.online.rows(), expected)


def test_a_users_callback_does_not_displace_the_federation():
    class Mine(RLlibCallback):
        def on_train_result(self, *, result, **_):
            result["mine"] = "weight_spread" in result["federation"]

    assert small().callbacks(Mine).build_algo().train()["mine"]


def test_a_users_own_averaging_is_charged():
    class Averages(RLlibCallback):
        def on_train_result(self, *, algorithm, **_):
            weights, _ = algorithm.learner.local_models()
            algorithm.learner.adopt_models(np.tile(weights.mean(axis=0), (len(weights), 1)))

    costs = []
    for config in (
        small(method="dac").callbacks(Averages),
        small(method="hdrl"),
        small(method="dac"),
    ):
        algorithm = config.build_algo()
        algorithm.train()
        algorithm.train()
        policy = algorithm.stored_policy().for_scenario(algorithm.scenario)
        costs.append((policy.bytes_per_slot, policy.rounds_per_slot))
    by_hand = (2 * 4 * (12 * 25 + 25 + 25 + 1) / 20, 1 / 20)
    assert costs == [by_hand, by_hand, (0, 0)]


def test_assigning_callbacks_without_the_federation_is_refused():
    config = small()
    config.callbacks_class = RLlibCallback
    with pytest.raises(UserError, match="lacks FederationCallback"):
        config.validate()
    config.callbacks(RLlibCallback).validate()


class CountsSteps(RLlibCallback):
    def on_episode_step(self, **_):
        raise AssertionError


def test_a_wrapper_that_the_runner_would_bypass_is_refused():
    class Doubled(RLlibAccessEnv):
        pass

    register_env("doubled", Doubled)
    with pytest.raises(UserError, match="bypass"):
        FDRLConfig().environment("doubled").build_algo()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.training(gama=0.5), "no training setting 'gama'"),
        (lambda config: config.training(gamma=1.5), "gamma"),
        (lambda config: config.rl_module(model_config={"use_lstm": True}), "model_config .give"),
        (lambda config: config.env_runners(env_to_module_connector=list), "env_to_module_conn"),
        (lambda config: config.callbacks(on_episode_end=print), "on_episode_end"),
        (lambda config: config.callbacks(CountsSteps), "CountsSteps.on_episode_step"),
        (lambda config: config.multi_agent(policies={"a", "b"}), "policies"),
        (lambda config: config.learners(num_learners=1), "num_learners"),
        (lambda config: config.reporting(min_time_s_per_iteration=9), "min_time_s_per_iteration"),
        (lambda config: config.evaluation(evaluation_config={"explore": True}), "config.explore"),
        (lambda config: config.update_from_dict({"gama": 0.5}), "honour gama"),
        (lambda config: config.update_from_dict({"model": {"use_lstm": True}}), "honour model"),
        (lambda config: config.env_runners(num_env_runners=4096), "'CPU'"),
        (
            lambda config: config.env_runners(
                num_env_runners=1, custom_resources_per_env_runner={"edge": 1}
            ),
            "'edge'",
        ),
    ],
)
def test_a_bad_configuration_is_refused(change, message):
    with pytest.raises(UserError, match=message):
        change(small()).build_algo()


def test_prices_see_the_load_of_devices_that_arrive_late():
    crowd = {"devices": 200, "slots": 40, "traffic": {"arriving_share": 1}}
    algorithm = small(crowd, method="fdrl-priced").build_algo()
    for _ in range(
        6
    ):  # each vertical step falls on an episode's first slot, when one device is there
        result = algorithm.train()
    assert result["federation"]["price_1"] > 0.2
