"""Benchmarks of training: devices in one world, and a batch-32 update per device and slot."""

import copy
import time
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from fedslice.common.cluster import start_ray
from fedslice.envs.loading import load_scenario
from fedslice.envs.rllib import ENV_NAME
from fedslice.envs.simulator import Simulator
from fedslice.envs.traffic import device_services
from fedslice.federation.access.exchange import WeightExchange
from fedslice.policies.ddqn.explorer import Explorer
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.loss import ddqn_losses
from fedslice.policies.ddqn.networks import NetworkShape, QNetworks
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.ddqn.replay import Replay
from fedslice.policies.ddqn.threads import threads_for
from fedslice.policies.rllib import FDRLConfig
from fedslice.scripts.bench.measure import Race, Work, rates_in_turn

HDRL = Hyperparameters(method="hdrl", num_envs_per_env_runner=1)
_STOCK_SLOTS_PER_TURN = 10


def races(repeats: int, devices: int = 50, settings: Hyperparameters = HDRL) -> list[Race]:
    """Race our algorithm against RLlib's own DQN, and against a plain torch loop."""
    start_ray()
    with threads_for(devices):
        works = [our_rounds(devices, settings, method) for method in ("hdrl", "fdrl")]
        works += [stock_dqn(devices, settings), plain_loop(devices, settings)]
        hdrl, fdrl, stock, plain = rates_in_turn(works, repeats, time.process_time)
    unit = "updates per CPU-second"
    return [
        Race("training hdrl", unit, "RLlib's DQN", hdrl, stock),
        Race("training fdrl", unit, "RLlib's DQN", fdrl, stock),
        Race("training hdrl", unit, "a plain torch loop", hdrl, plain),
    ]


def our_rounds(devices: int, settings: Hyperparameters, method: str) -> Work:
    """Build our algorithm, which counts its own updates."""
    config: Any = FDRLConfig().environment(env_config={"scenario": "paper", "devices": devices})
    algorithm = config.training(**settings.model_dump() | {"method": method}).build_algo()

    def two_rounds() -> float:
        before = algorithm.learner.device_updates
        algorithm.train()
        algorithm.train()
        return float(algorithm.learner.device_updates - before)

    return two_rounds


def stock_dqn(devices: int, settings: Hyperparameters) -> Work:
    """Build RLlib's DQN with a module for each device, sized and averaged as ours are."""
    agents, updates = [f"ue_{index}" for index in range(devices)], []

    def average(*, algorithm: Any, **_: Any) -> None:
        if algorithm.iteration % (settings.slots_per_round // _STOCK_SLOTS_PER_TURN) == 0:
            weights = algorithm.learner_group.get_weights()
            for alike in (agents[service::3] for service in range(3)):
                mean = {
                    key: np.mean([weights[a][key] for a in alike], 0) for key in weights[alike[0]]
                }
                weights |= dict.fromkeys(alike, mean)
            algorithm.learner_group.set_weights(weights)

    config: Any = DQNConfig()
    algorithm = (
        config.environment(ENV_NAME, env_config={"devices": devices})
        .multi_agent(policies=set(agents), policy_mapping_fn=lambda agent, *_, **__: agent)
        .env_runners(
            env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True),
            rollout_fragment_length=_STOCK_SLOTS_PER_TURN,
        )
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[25], head_fcnet_hiddens=[]))
        .training(
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 2000},
            train_batch_size_per_learner=settings.batch_size,
            training_intensity=settings.batch_size,
            num_steps_sampled_before_learning_starts=0,
            dueling=False,
        )
        .reporting(min_sample_timesteps_per_iteration=0, min_time_s_per_iteration=0)
        .callbacks(on_train_result=average)
        .build_algo()
    )
    update = algorithm.learner_group.update

    def counted(**arguments: Any) -> Any:
        results = update(**arguments)
        updates.append(len(results[0].keys() & set(agents)))
        return results

    algorithm.learner_group.update = counted

    def turn() -> float:
        updates.clear()
        algorithm.train()
        return float(sum(updates))

    return turn


def plain_loop(devices: int, hyperparameters: Hyperparameters) -> Work:
    """Build a round of hdrl on the same simulator, with no RLlib around it."""
    scenario, draws = load_scenario("paper", {"devices": devices}), np.random.default_rng(0)
    online = QNetworks(
        NetworkShape(devices, hyperparameters.hidden_units, immediate_gain=True, pays=False)
    )
    target, adam = (
        copy.deepcopy(online),
        torch.optim.Adam(online.parameters(), hyperparameters.lr, fused=True),
    )
    explorer = Explorer(
        Simulator(scenario), LearnedPolicy(online, hyperparameters, "full"), hyperparameters, 0, 0
    )
    replay = Replay(devices, hyperparameters.replay_capacity)
    exchange = WeightExchange(hyperparameters, device_services(scenario), online.rows(), 0)

    def one_round() -> float:
        for slot in range(hyperparameters.slots_per_round):
            if slot % hyperparameters.rollout_fragment_length == 0:
                fragment = explorer.play(hyperparameters.rollout_fragment_length)
                replay.add(fragment.rows, fragment.valid)
            if slot % hyperparameters.target_update_slots == 0:
                target.load_state_dict(online.state_dict())
            adam.zero_grad()
            batch = replay.sample(hyperparameters.batch_size, draws)
            ddqn_losses(online, target, batch, hyperparameters.gamma).sum().backward()
            adam.step()
        online.load_rows(exchange.run(0, online.rows(), replay.written)[0])
        return devices * hyperparameters.slots_per_round

    return one_round
