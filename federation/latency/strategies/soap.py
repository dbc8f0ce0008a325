"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's recent gradients.

Neighbouring ramps of a feature have nearly the same gradient, which slows Adam down. SOAP undoes
that at the orchestrator, so it needs an eighth of the rounds and nothing more from the slices.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh  # numpy's works in double precision, and takes twice as long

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
    mean, square, direction = _BETA_1 * state.mean, _BETA_2 * state.square, np.empty_like(gradient)
    flat: list[FloatArray] = [gradient, mean, square, direction]
    layers = zip(*map(network.blocks, flat), strict=True)
    preconditioners = []
    for index, (own_gradient, own_mean, own_square, own_direction) in enumerate(layers):
        old = state.preconditioners[index] if state.preconditioners else _identity(own_gradient)
        left, right = old.left_basis, old.right_basis
        rotated = left.T @ own_gradient @ right
        # The tiny terms keep a dead unit's moments from decaying into slow subnormal numbers.
        own_mean += (1 - _BETA_1) * rotated + 1e-20
        own_square += (1 - _BETA_2) * np.square(rotated) + 1e-30
        variance = own_square / (1 - _BETA_2**steps)
        scale = np.sqrt(variance) + (damping * math.sqrt(variance.sum() / variance.size) + 1e-8)
        np.matmul(left @ (own_mean / scale), right.T, out=own_direction)

        new = replace(
            old,
            left=_BETA_2 * old.left + own_gradient @ own_gradient.T,
            right=_BETA_2 * old.right + own_gradient.T @ own_gradient,
        )
        if steps % _RENEW_EVERY == 0 or steps in (1, 4, 10):
            new = replace(new, left_basis=_basis(new.left), right_basis=_basis(new.right))
            # The moments are kept in the bases, and move to the new ones as means and variances do.
            to_left, to_right = new.left_basis.T @ left, right.T @ new.right_basis
            own_mean[:] = to_left @ own_mean @ to_right
            own_square[:] = np.square(to_left) @ own_square @ np.square(to_right)
        preconditioners.append(new)
    weights = (1 - rate * _WEIGHT_DECAY) * state.weights - rate / (1 - _BETA_1**steps) * direction
    return AdamState(weights, mean, square, steps, tuple(preconditioners))


def _identity(gradient: FloatArray) -> Preconditioner:
    left, right = (np.eye(size, dtype=np.float32) for size in gradient.shape)
    return Preconditioner(0 * left, 0 * right, left, right)


def _basis(moments: FloatArray) -> FloatArray:
    return np.ascontiguousarray(eigh(moments, driver="evd", check_finite=False)[1])
