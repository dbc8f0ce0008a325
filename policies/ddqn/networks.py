"""The devices' Q-networks."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import nn

from fedslice.common.arrays import FloatArray
from fedslice.envs.features import (
    BANDWIDTH_NEEDED,
    BANDWIDTH_UNIT_MHZ,
    FEATURES,
    GAIN_UNIT,
    IMMEDIATE_GAIN,
)
from fedslice.envs.parts import build, names_a_part
from fedslice.federation.access.outlook import FORECAST_FEATURES
from fedslice.policies.ddqn.architecture import QNetwork, StackedCopies
from fedslice.policies.ddqn.stacked import StackedMLP
from fedslice.policies.ddqn.threads import threads_for


def feature_names(*, forecasts: bool, extra: tuple[str, ...] = ()) -> tuple[str, ...]:
    return FEATURES + extra + (FORECAST_FEATURES if forecasts else ())


@dataclass(frozen=True)
class NetworkShape:
    owners: int  # one for each device, or a single one that serves them all
    hidden_units: int
    immediate_gain: bool  # Q is the slot's known gain plus the output, which learns only the future
    pays: bool  # that gain is net of the owner's price for the bandwidth needed
    forecasts: bool = False  # the radio map's features come last
    extra_features: tuple[str, ...] = ()  # a user's own, after the usual twelve
    network: Annotated[str, names_a_part("mlp")] = "mlp"

    @property
    def features(self) -> tuple[str, ...]:
        return feature_names(forecasts=self.forecasts, extra=self.extra_features)


class QNetworks(nn.Module):
    """A network for each owner, which scores one candidate at a time."""

    price_per_mhz: torch.Tensor

    def __init__(self, shape: NetworkShape, seed: int = 0) -> None:
        super().__init__()
        self.shape = shape
        architecture, inputs = build(shape.network, QNetwork), len(shape.features)
        self.layers = architecture.stacked(shape.owners, inputs, shape.hidden_units, seed)
        self.register_buffer("price_per_mhz", torch.zeros(shape.owners))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map (devices, ..., features) to Q, shape (devices, ...)."""
        rows = features.reshape(self.shape.owners, -1, features.shape[-1])
        q: torch.Tensor = GAIN_UNIT * self.layers(rows)[..., 0]
        if self.shape.immediate_gain:
            q = q.add(rows[..., IMMEDIATE_GAIN], alpha=GAIN_UNIT)
        if self.shape.pays:
            q = q - BANDWIDTH_UNIT_MHZ * self.price_per_mhz[:, None] * rows[..., BANDWIDTH_NEEDED]
        return q.view(features.shape[:-1])

    def score(self, features: FloatArray) -> FloatArray:
        """Return Q for the simulator's (worlds, devices, candidates, features)."""
        with torch.inference_mode(), threads_for(features.shape[0] * features.shape[1] // 4):
            q = self(torch.from_numpy(features).transpose(0, 1))
        return np.array(q.transpose(0, 1).numpy(), dtype=float, order="C")

    def prices(self, devices: int) -> FloatArray:
        return np.broadcast_to(self.price_per_mhz.numpy(), devices).astype(float)

    def rows(self) -> FloatArray:
        """Return a copy of each owner's weights, as one row."""
        return torch.cat(
            [each.detach().reshape(len(each), -1) for each in self.parameters()], dim=1
        ).numpy()

    def load_rows(self, rows: FloatArray) -> None:
        parts = torch.tensor(rows).split([each[0].numel() for each in self.parameters()], dim=1)
        for parameter, part in zip(self.parameters(), parts, strict=True):
            parameter.data.copy_(part.view_as(parameter))

    def module(self, owner: int) -> nn.Module:
        """Return one owner's Q as a plain torch module: features in, a value out."""
        if isinstance(self.layers, StackedCopies):
            return _WithLinearTerms(self.layers.single(owner), self._linear_terms(owner))
        return self.sequential(owner)

    def _linear_terms(self, owner: int) -> torch.Tensor:
        linear = torch.zeros(len(self.shape.features))
        linear[IMMEDIATE_GAIN] = GAIN_UNIT * self.shape.immediate_gain
        linear[BANDWIDTH_NEEDED] = -BANDWIDTH_UNIT_MHZ * self.price_per_mhz[owner] * self.shape.pays
        return linear

    def sequential(self, owner: int) -> nn.Sequential:
        """Return one owner's Q of the built-in network as two plain layers.

        Two more hidden units carry the linear terms, since x = relu(x) - relu(-x).
        """
        assert isinstance(self.layers, StackedMLP)
        (first, last), (first_bias, last_bias) = self.layers.weights, self.layers.biases
        linear = self._linear_terms(owner)
        width = self.shape.hidden_units + 2
        module = nn.Sequential(nn.Linear(len(linear), width), nn.ReLU(), nn.Linear(width, 1))
        module.load_state_dict(
            {
                "0.weight": torch.vstack([first[owner].T, linear, -linear]),
                "0.bias": torch.cat([first_bias[owner, 0], torch.zeros(2)]),
                "2.weight": torch.hstack([GAIN_UNIT * last[owner].T, torch.tensor([[1.0, -1.0]])]),
                "2.bias": GAIN_UNIT * last_bias[owner, 0],
            }
        )
        return module


class _WithLinearTerms(nn.Module):
    def __init__(self, layers: nn.Module, linear: torch.Tensor) -> None:
        super().__init__()
        self.layers, self.linear = layers, nn.Parameter(linear)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        rows = features.reshape(-1, features.shape[-1])
        q: torch.Tensor = GAIN_UNIT * self.layers(rows) + rows @ self.linear[:, None]
        return q.view(*features.shape[:-1], 1)
