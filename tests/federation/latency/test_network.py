import numpy as np
import pytest
import torch

from fedslice.federation.latency.model.encoding import InputEncoding, TargetScale
from fedslice.federation.latency.model.network import QuantileNetwork
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.strategies.optimiser import AdamState, scheduled_rate
from fedslice.federation.latency.strategies.soap import soap_step


@pytest.mark.parametrize("monotone", [False, True])
@pytest.mark.parametrize("quantiles", [(0.5,), (0.05, 0.5, 0.95)])
def test_the_gradient_equals_torchs(monotone, quantiles):
    rng = np.random.default_rng(0)
    network = QuantileNetwork(3, (8, 6), quantiles, monotone)
    identity = InputEncoding(np.arange(3), np.zeros(3), np.ones(3), np.full(3, -9), np.full(3, 9))
    scale = TargetScale(shift=0.0, centre=0.2, spread=1.5, ceiling=np.inf)
    regressor = Regressor(identity, scale, network, network.initial_weights(rng))
    batch = Rows(rng.normal(size=(50, 3)), rng.lognormal(size=50))

    weights = torch.tensor(regressor.weights, dtype=torch.float64, requires_grad=True)
    values, start = torch.tensor(batch.features), 0
    for depth, width in enumerate([8, 6, len(quantiles)]):
        if depth:
            convex, concave = values.chunk(2, dim=1)
            values = (
                torch.cat([convex.relu(), -(-concave).relu()], 1) if monotone else values.relu()
            )
        block = weights[start : start + (values.shape[1] + 1) * width].reshape(-1, width)
        values, start = values @ block[:-1] + block[-1], start + block.numel()
    values, levels = values.sort(dim=1).values, torch.tensor(quantiles)
    error = (torch.tensor(batch.target).log()[:, None] - 0.2) / 1.5 - values
    root_of_prediction = (1.5 * values.median(dim=1).values.detach()).exp().sqrt()
    pinball = torch.maximum(levels * error, (levels - 1) * error).sum(dim=1)
    (root_of_prediction * pinball).mean().backward()

    np.testing.assert_allclose(regressor.gradient(batch), weights.grad, atol=1e-5)
    of_biases = weights.grad.numpy()[network.bias_positions]
    np.testing.assert_allclose(regressor.bias_gradient(batch), of_biases, atol=1e-5)


def test_adam_equals_torchs():
    rng = np.random.default_rng(1)
    state = AdamState.start(rng.normal(size=5))
    weights = torch.tensor(state.weights, requires_grad=True)
    optimiser = torch.optim.Adam([weights], lr=0.01, betas=(0.9, 0.99))
    for gradient in rng.normal(size=(20, 5)):
        state, weights.grad = state.step(gradient, 0.01), torch.tensor(gradient)
        optimiser.step()
    np.testing.assert_allclose(state.weights, weights.detach(), atol=1e-9)


def test_soap_undoes_the_correlation_of_inputs_that_slows_adam_down():
    """On least squares with ramps as inputs, whose answer numpy knows."""
    rng = np.random.default_rng(0)
    ramps = np.clip(30 * rng.random((2000, 1)) - np.arange(30), 0, 1)
    design = np.column_stack([ramps, np.ones(len(ramps))])
    targets = design @ rng.normal(size=(31, 3)) + rng.normal(0, 0.1, (2000, 3))
    least, network = np.linalg.lstsq(design, targets)[1].sum(), QuantileNetwork(30, (), (0, 0, 0))

    def excess_loss(step):
        state = AdamState.start(np.zeros(network.size, np.float32))
        for number in range(300):
            gradient = design.T @ (design @ state.weights.reshape(31, 3) - targets)
            rate = scheduled_rate(0.2, number, 300)
            state = step(state, gradient.ravel() / np.linalg.norm(gradient), rate)
        return np.square(design @ state.weights.reshape(31, 3) - targets).sum() - least

    with_soap = excess_loss(lambda state, *rest: soap_step(state, network, *rest, 0.1))
    assert with_soap < 0.5 * excess_loss(AdamState.step)
