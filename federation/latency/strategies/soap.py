"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's recent gradients.

Neighbouring ramps of a feature have nearly the same gradient, which slows Adam down. SOAP undoes
that at the orchestrator, so it needs an eighth of the rounds and nothing more from the slices.
"""

from dataclasses import replace

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.network import QuantileNetwork
from fedslice.federation.latency.strategies.optimiser import AdamState, Preconditioner

_BETA_1, _BETA_2 = 0.9, 0.99
_WEIGHT_DECAY = 0.08
_RENEW_EVERY = 20  # steps


def soap_step(
    state: AdamState, network: QuantileNetwork, gradient: FloatArray, rate: float, damping: float
) -> AdamState:
    """Return the state after one step along the gradient of this network's weights.

    `damping` is a share of each layer's typical scale that is added to all its scales. Without
    it, the rarest directions move as fast as any, and fit the noise.
    """
    gradient, steps = gradient.astype(np.float32), state.steps + 1
    # The tiny terms keep a dead unit's moments from decaying into slow subnormal numbers.
    mean = _BETA_1 * state.mean + (1 - _BETA_1) * gradient + 1e-20
    square, direction = state.square.copy(), np.empty_like(gradient)
    flat: list[FloatArray] = [gradient, mean, square, direction]
    layers = zip(*map(network.blocks, flat), strict=True)
    preconditioners = []
    for index, (own_gradient, own_mean, own_square, own_direction) in enumerate(layers):
        old = state.preconditioners[index] if state.preconditioners else _identity(own_gradient)
        left, right = old.left_basis, old.right_basis
        own_square *= _BETA_2
        own_square += (1 - _BETA_2) * np.square(left.T @ own_gradient @ right) + 1e-30
        scale = np.sqrt(own_square / (1 - _BETA_2**steps)) + 1e-8
        scale += damping * np.sqrt(np.square(scale).mean())
        own_direction[:] = left @ (left.T @ own_mean @ right / scale) @ right.T

        new = replace(
            old,
            left=_BETA_2 * old.left + own_gradient @ own_gradient.T,
            right=_BETA_2 * old.right + own_gradient.T @ own_gradient,
        )
        if steps % _RENEW_EVERY == 0 or steps in (1, 4, 10):
            new = replace(new, left_basis=_basis(new.left), right_basis=_basis(new.right))
            # The second moments move to the new bases as variances do.
            to_left, to_right = new.left_basis.T @ left, right.T @ new.right_basis
            own_square[:] = np.square(to_left) @ own_square @ np.square(to_right)
        preconditioners.append(new)
    weights = (1 - rate * _WEIGHT_DECAY) * state.weights - rate / (1 - _BETA_1**steps) * direction
    return AdamState(weights, mean, square, steps, tuple(preconditioners))


def _identity(gradient: FloatArray) -> Preconditioner:
    left, right = (np.eye(size, dtype=np.float32) for size in gradient.shape)
    return Preconditioner(0 * left, 0 * right, left, right)


def _basis(moments: FloatArray) -> FloatArray:
    return np.ascontiguousarray(np.linalg.eigh(moments).eigenvectors)
