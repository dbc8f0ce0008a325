"""The layers of a device's Q-network, and how they are stacked over all the devices."""

import copy
from abc import ABC, abstractmethod

import torch
from torch import nn

from fedslice.common.errors import UserError
from fedslice.envs.parts import Part
from fedslice.policies.ddqn.stacked import StackedMLP


class QNetwork(Part, ABC):
    """The base of your own network, for the training setting `network`. It needs `layers`."""

    _catalogue = __name__

    @abstractmethod
    def layers(self, inputs: int, hidden_units: int) -> nn.Module:
        """Return one device's network, from a candidate's features (rows, inputs) to (rows, 1).

        Its whole state must be trainable parameters, and it must draw no random numbers.
        """

    def stacked(self, owners: int, inputs: int, hidden_units: int, seed: int) -> nn.Module:
        """Return equal copies of the layers, whose parameters' first axis runs over the owners."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            single = self.layers(inputs, hidden_units)
        name = type(self).__name__
        if list(single.buffers()) or not all(each.requires_grad for each in single.parameters()):
            raise UserError(f"{name} has buffers or frozen parameters, which are not federated")
        copies = StackedCopies(owners, single)
        try:
            shape = copies(torch.zeros(owners, 2, inputs)).shape[1:]
        except RuntimeError as error:
            raise UserError(f"{name} cannot run on rows of {inputs} features: {error}") from error
        if shape != (2, 1):
            raise UserError(f"{name} must map (rows, {inputs}) to (rows, 1)")
        return copies


class Perceptron(QNetwork):
    """The paper's one hidden layer. Its output starts at 0."""

    def layers(self, inputs: int, hidden_units: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, hidden_units), nn.ReLU(), nn.Linear(hidden_units, 1))

    def stacked(self, owners: int, inputs: int, hidden_units: int, seed: int) -> nn.Module:
        """Stack by hand, which is faster than `vmap`."""
        stack = StackedMLP(owners, (inputs, hidden_units, 1), torch.Generator().manual_seed(seed))
        with torch.no_grad():
            stack.weights[-1].zero_()
            for parameter in stack.parameters():
                parameter[1:] = parameter[:1]  # unrelated networks would average to nothing
        return stack


BUILT_IN = {"mlp": Perceptron}


class StackedCopies(nn.Module):
    """Independent copies of any module, run together by `torch.vmap`."""

    def __init__(self, copies: int, single: nn.Module) -> None:
        super().__init__()
        self._template = (single,)  # in a tuple, so that its parameters are not this module's
        self._names = [name for name, _ in single.named_parameters()]
        self.weights = nn.ParameterList(
            each.detach().expand(copies, *each.shape).clone() for each in single.parameters()
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Map (copies, rows, inputs) to (copies, rows, outputs)."""

        def run(weights: dict[str, torch.Tensor], rows: torch.Tensor) -> torch.Tensor:
            outputs: torch.Tensor = torch.func.functional_call(self._template[0], weights, (rows,))
            return outputs

        stacked: torch.Tensor = torch.vmap(run)(
            dict(zip(self._names, self.weights, strict=True)), inputs
        )
        return stacked

    def single(self, index: int) -> nn.Module:
        """Return one of the copies as the module that it was made from."""
        module = copy.deepcopy(self._template[0])
        for parameter, stacked in zip(module.parameters(), self.weights, strict=True):
            parameter.data.copy_(stacked[index])
        return module
