"""Many small networks of one shape, run as one batched matrix product per layer."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import nn


class StackedMLP(nn.Module):
    """`copies` independent ReLU networks with a linear output. No weight is shared between them.

    Every parameter's first axis runs over the copies.
    """

    def __init__(
        self, copies: int, sizes: Sequence[int], generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for inputs, outputs in itertools.pairwise(sizes):
            limit = 1 / math.sqrt(inputs)  # as torch.nn.Linear starts
            for parameters, rows in ((self.weights, inputs), (self.biases, 1)):
                values = torch.empty(copies, rows, outputs)
                parameters.append(values.uniform_(-limit, limit, generator=generator))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Map (copies, rows, inputs) to (copies, rows, outputs)."""
        *hidden, (last_weight, last_bias) = zip(self.weights, self.biases, strict=True)
        for weight, bias in hidden:
            inputs = torch.baddbmm(bias, inputs, weight).relu_()
        return torch.baddbmm(last_bias, inputs, last_weight)
