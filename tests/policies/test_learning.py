"""The devices' learning, against each device worked out alone."""

import copy

import numpy as np
import pytest
import torch
from ray.rllib.policy.sample_batch import SampleBatch
from torch import nn

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.simulator import Simulator
from fedslice.policies.ddqn.explorer import Explorer
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import NetworkShape, QNetworks
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.ddqn.replay import Replay, row_length
from fedslice.policies.rllib import FDRLConfig


def lone_network(stack, device):
    network = nn.Sequential(nn.Linear(12, 25), nn.ReLU(), nn.Linear(25, 1))
    for layer, weight, bias in zip(
        network[::2], stack.layers.weights, stack.layers.biases, strict=True
    ):
        layer.load_state_dict({"weight": weight[device].T, "bias": bias[device, 0]})
    return network


def q_of(network, features):
    return 4 * (network(features)[..., 0] + features[..., 0])


def test_a_stacked_update_equals_updating_each_device_alone(ray_running):
    config = FDRLConfig().environment(env_config={"devices": 4})
    algorithm = config.training(
        gamma=0.7, lr=0.01, final_lr_share=1, target_update_slots=3
    ).build_algo()
    learner, rng, batches = algorithm.learner, np.random.default_rng(0), []
    learner.adopt_models(rng.normal(0, 0.3, learner.stack.online.rows().shape))
    alone = [lone_network(learner.stack.online, device) for device in range(4)]
    sample = learner.replay.sample
    learner.replay.sample = lambda *arguments: batches.append(sample(*arguments)) or batches[-1]
    rows = rng.normal(size=(50, 4, row_length(12))) * np.array([1, 30, 0.1, 1])[:, None]

    transitions = SampleBatch({"rows": rows, "valid": np.ones((50, 4), bool)}).as_multi_agent()
    algorithm.learner_group.update(batch=transitions, slots=8)

    for device, network in enumerate(alone):
        target, adam = copy.deepcopy(network), torch.optim.Adam(network.parameters(), 0.01)
        for step, batch in enumerate(batches, start=1):
            chosen, reward, following = (column[device] for column in batch[:3])
            best = q_of(network, following).argmax(dim=1)
            y = reward + 0.7 * q_of(target, following[torch.arange(32), best]).detach()
            adam.zero_grad()
            nn.functional.mse_loss(q_of(network, chosen), y).backward()
            adam.step()
            if step % 3 == 0:
                target = copy.deepcopy(network)
        stacked = lone_network(learner.stack.online, device)
        torch.testing.assert_close(stacked.state_dict(), network.state_dict(), atol=1e-5, rtol=1e-4)
    assert len(batches) == 8


def test_a_device_draws_only_its_own_latest_transitions():
    replay = Replay(devices=3, capacity=4)
    rows = (
        np.zeros((6, 3, row_length(12))) + (10 * np.arange(1, 4) + np.arange(6)[:, None])[..., None]
    )
    valid = np.array([[True] * 6, [False, True, False, True, False, False], [False] * 6]).T
    replay.add(rows[:3], valid[:3])
    replay.add(rows[3:], valid[3:])
    batch = replay.sample(200, np.random.default_rng(0))
    assert [set(own.tolist()) for own in batch.reward[:2]] == [{12, 13, 14, 15}, {21, 23}]
    assert batch.has_data.tolist() == [True, True, False]


@pytest.mark.parametrize("method", ["fdrl", "dac"])
def test_no_masked_pair_is_explored_or_remembered_and_the_last_target_is_real(method):
    scenario = load_scenario("paper", {"slots": 12, "devices": 30})
    hyperparameters = Hyperparameters(
        method=method, exploration_noise=50, epsilon=0.5, num_envs_per_env_runner=1
    )
    policy = LearnedPolicy(QNetworks(NetworkShape(30, 25, True, False)), hyperparameters, "full")
    explorer = Explorer(Simulator(scenario), policy, hyperparameters, seed=3, runner=0)
    rows = explorer.play(12).rows

    chosen, following = rows[..., :12], rows[..., 13:].reshape(12, 30, 3, 12)
    assert chosen.any(axis=-1).all()  # a masked pair's features are all zero
    assert following.any(axis=-1).all()
    slots = Simulator(scenario).conditions([Episode(Purpose.TRAINING, 3, 0)])
    after_the_end = [next(slots) for _ in range(13)][-1]
    np.testing.assert_allclose(following[-1, :, 0, 9], after_the_end.speed_mps[0] / 10, rtol=1e-6)


@pytest.mark.parametrize(("immediate_gain", "pays"), [(True, True), (True, False), (False, False)])
def test_plain_layers_compute_the_same_values(immediate_gain, pays):
    networks, rng = QNetworks(NetworkShape(3, 25, immediate_gain, pays)), np.random.default_rng(0)
    networks.load_rows(rng.normal(size=networks.rows().shape))
    networks.price_per_mhz[:] = torch.tensor([0.1, 0.7, 0.3])
    features = torch.tensor(rng.normal(size=(3, 40, 12)), dtype=torch.float32)
    torch.testing.assert_close(
        networks.sequential(1)(features[1])[:, 0], networks(features)[1], atol=1e-4, rtol=1e-5
    )
