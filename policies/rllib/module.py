"""Every device's network as one RLModule."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.torch import TorchRLModule

from fedslice.envs.features import FEATURES
from fedslice.envs.observation import features_of
from fedslice.envs.simulator import Simulator
from fedslice.federation.access.methods import METHODS
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import NetworkShape, QNetworks, feature_names

Q_VALUES = "q_values"


def stacked_spaces(
    simulator: Simulator, hyperparameters: Hyperparameters
) -> tuple[spaces.Dict, spaces.MultiDiscrete]:
    """Return the agents' observation and action spaces, with a first axis over the devices."""
    extra = features_of(simulator.scenario.observation).names
    features = len(
        feature_names(forecasts=hyperparameters.forecasts(simulator.scenario), extra=extra)
    )
    shape = (simulator.scenario.devices, simulator.candidate_count)
    observations = spaces.Dict(
        observation=spaces.Box(-np.inf, np.inf, (*shape, features), np.float32),
        action_mask=spaces.Box(0, 1, shape, np.int8),
    )
    return observations, spaces.MultiDiscrete(np.full(shape[0], shape[1]))


class StackedQModule(TorchRLModule, TargetNetworkAPI, InferenceOnlyAPI):
    """Takes observations of shape (worlds, devices, ...) and gives each device's own best action.

    The third party's selection comes after it, in `LearnedPolicy`.
    """

    def setup(self) -> None:
        settings: Any = self.model_config
        actions: Any = self.action_space
        hyperparameters = Hyperparameters.model_validate(settings["recipe"])
        method = METHODS[hyperparameters.method]
        owners = 1 if method.central else len(actions.nvec)
        observations: Any = self.observation_space
        extra = tuple(settings.get("extra_features", ()))
        shape = NetworkShape(
            owners,
            hyperparameters.hidden_units,
            hyperparameters.immediate_gain,
            method.pays,
            forecasts=observations["observation"].shape[-1] > len(FEATURES + extra),
            extra_features=extra,
            network=hyperparameters.network,
        )
        self.online = QNetworks(shape, settings["seed"] or 0)
        if not self.inference_only:
            self.make_target_networks()

    def make_target_networks(self) -> None:
        self.target = copy.deepcopy(self.online).requires_grad_(False)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        return [(self.online, self.target)]

    def get_non_inference_attributes(self) -> list[str]:
        return ["target"]

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return _best_actions(self.online, batch[Columns.OBS])

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        return _best_actions(self.target, batch[Columns.OBS])

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        # RLlib's arrays are views of the live weights, and would change with them.
        return {name: array.copy() for name, array in super().get_state(*args, **kwargs).items()}

    def set_state(self, state: dict[str, Any]) -> None:
        inputs = len(self.online.shape.features)
        is_built_in = self.online.shape.network == "mlp"
        first_layers = {name for name in state if is_built_in and name.endswith("layers.weights.0")}
        super().set_state(state | {name: widened(state[name], inputs, 1) for name in first_layers})


def widened(values: Any, inputs: int, axis: int) -> Any:
    """Return values by feature, with zeros for the forecasts that a format-1 checkpoint lacks."""
    padding = [(0, 0)] * values.ndim
    padding[axis] = (0, inputs - values.shape[axis])
    return np.pad(values, padding) if any(padding[axis]) else values


def _best_actions(networks: QNetworks, seen: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    q = networks(seen["observation"].transpose(0, 1)).transpose(0, 1)
    q = q.masked_fill(seen["action_mask"] == 0, -torch.inf)
    return {Q_VALUES: q, Columns.ACTIONS: q.argmax(dim=-1)}
