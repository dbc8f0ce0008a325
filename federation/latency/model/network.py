"""A small quantile network on one flat vector of weights.

It is plain numpy because a batch of 64 rows costs less than torch's dispatch, and because slice
actors and `predict` then start without importing torch.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray

Layers = list[tuple[FloatArray, FloatArray]]  # each layer's matrix and bias


@dataclass(frozen=True)
class QuantileNetwork:
    """ReLU layers with a linear output for each quantile.

    A monotone network keeps its weights non-negative and makes half of each layer's units concave,
    so that it rises with every input yet can bend both ways (Runje and Shankaranarayana, 2023).
    """

    inputs: int
    hidden: tuple[int, ...]
    quantiles: tuple[float, ...]
    monotone: bool = False

    @cached_property
    def _shapes(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise((self.inputs, *self.hidden, len(self.quantiles))))

    @cached_property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in self._shapes)

    def blocks(self, weights: FloatArray) -> list[FloatArray]:
        """Return each layer's matrix with its bias as a last row, as views of the flat vector."""
        views, start = [], 0
        for inputs, outputs in self._shapes:
            views.append(weights[start : start + (inputs + 1) * outputs].reshape(-1, outputs))
            start += views[-1].size
        return views

    def layers(self, weights: FloatArray) -> Layers:
        """Return each layer's matrix and bias, as views of the flat vector."""
        return [(block[:-1], block[-1]) for block in self.blocks(weights)]

    @cached_property
    def bias_positions(self) -> IntArray:
        """Where the biases lie in the flat vector."""
        layers = self.layers(np.arange(self.size, dtype=float))
        return np.concatenate([bias for _, bias in layers]).astype(int)

    def initial_weights(self, rng: np.random.Generator) -> FloatArray:
        weights = np.empty(self.size, np.float32)
        for matrix, bias in self.layers(weights):
            limit = len(matrix) ** -0.5
            low, high = (0, 4 * limit**2) if self.monotone else (-limit, limit)
            matrix[:] = rng.uniform(low, high, matrix.shape)
            bias[:] = rng.uniform(-limit, limit, bias.shape)
        return weights

    def constrain(self, weights: FloatArray) -> FloatArray:
        """Project the weights, in place, on those that the network allows."""
        if self.monotone:
            for matrix, _ in self.layers(weights):
                np.maximum(matrix, 0, out=matrix)
        return weights

    def allowed_gradient(self, weights: FloatArray, gradient: FloatArray) -> FloatArray:
        """Return the gradient less its entries that push a weight against its constraint."""
        if not self.monotone:
            return gradient
        is_blocked = (weights <= 0) & (gradient > 0)
        is_blocked[self.bias_positions] = False
        return np.where(is_blocked, 0, gradient)

    def forward(self, layers: Layers, inputs: FloatArray) -> list[FloatArray]:
        """Return every layer's output. The last has shape (rows, quantiles), not yet sorted."""
        return self.forward_from(layers, inputs @ layers[0][0])

    def forward_from(self, layers: Layers, product: FloatArray) -> list[FloatArray]:
        """Return the same from the inputs times the first matrix, which it overwrites."""
        product += layers[0][1]
        outputs = [product]
        for matrix, bias in layers[1:]:
            product = self._activate(product) @ matrix
            product += bias
            outputs.append(product)
        return outputs

    def slopes(
        self, layers: Layers, outputs: list[FloatArray], last_slope: FloatArray
    ) -> list[FloatArray]:
        """Return a loss's slope with respect to every layer's output, given that of the last."""
        slopes = [last_slope]
        for (matrix, _), fed in zip(layers[:0:-1], outputs[-2::-1], strict=True):
            slope = slopes[0].dot(matrix.T)  # `@` is slow on a single column
            slope *= fed != 0
            slopes.insert(0, slope)
        return slopes

    def gradient(self, fed: list[FloatArray], slopes: list[FloatArray]) -> FloatArray:
        """Return the gradient summed over rows, from what each layer was fed and its slope."""
        ones, parts = np.ones(len(slopes[0]), np.float32), []
        for inputs, slope in zip(fed, slopes, strict=True):
            parts += [inputs.T.dot(slope), ones.dot(slope)]
        return np.concatenate(parts, axis=None, dtype=np.float32)

    def _activate(self, values: FloatArray) -> FloatArray:
        # numpy's clip is vectorised for scalar bounds, and its maximum is not.
        if not self.monotone:
            return values.clip(0, np.inf, out=values)
        convex, concave = np.s_[:, : values.shape[1] // 2], np.s_[:, values.shape[1] // 2 :]
        values[convex].clip(0, np.inf, out=values[convex])
        values[concave].clip(-np.inf, 0, out=values[concave])
        return values
