"""Adam (Kingma and Ba, 2015) on a flat vector of weights, as a pure function of its state."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.archive import StoredArray

_BETA_1, _BETA_2 = 0.9, 0.99
_WARM_UP_STEPS = 100


@dataclass(frozen=True)
class Preconditioner:
    """The running sums of G G' and G' G for a layer's gradient G, and their eigenvectors."""

    left: StoredArray
    right: StoredArray
    left_basis: StoredArray
    right_basis: StoredArray


@dataclass(frozen=True)
class AdamState:
    """The weights and their gradient's moments. SOAP adds a preconditioner for each layer."""

    weights: StoredArray
    mean: StoredArray
    square: StoredArray
    steps: int = 0
    preconditioners: tuple[Preconditioner, ...] = ()

    @classmethod
    def start(cls, weights: FloatArray) -> "AdamState":
        return cls(weights, np.zeros_like(weights), np.zeros_like(weights))

    def step(self, gradient: FloatArray, rate: float) -> "AdamState":
        gradient, steps = gradient.astype(self.weights.dtype), self.steps + 1
        # The tiny terms keep a dead unit's moments from decaying into slow subnormal numbers.
        mean = _BETA_1 * self.mean + (1 - _BETA_1) * gradient + 1e-30
        square = _BETA_2 * self.square + (1 - _BETA_2) * gradient**2 + 1e-30
        scale = np.sqrt(square / (1 - _BETA_2**steps)) + 1e-8
        weights = self.weights - rate / (1 - _BETA_1**steps) * mean / scale
        return AdamState(weights, mean, square, steps)


def scheduled_rate(peak: float, step: int, steps: int) -> float:
    """Return a step's learning rate: a short warm-up, then a linear decay to zero."""
    warm_up = min(_WARM_UP_STEPS, steps / 10)
    return peak * min((step + 1) / warm_up, 1) * (1 - step / steps)
