"""A network between its input encoding and its target scale: rows in, quantiles out."""

from dataclasses import dataclass, replace

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.encoding import InputEncoding, TargetScale
from fedslice.federation.latency.model.network import QuantileNetwork
from fedslice.federation.latency.model.rows import Rows

_CHUNK_ROWS = 1024  # so that every layer's activations stay in the processor's cache


@dataclass(frozen=True)
class Interval:
    """The 0.05, 0.5 and 0.95 quantiles of the target, each of shape (rows,)."""

    lower: FloatArray
    prediction: FloatArray
    upper: FloatArray


@dataclass(frozen=True)
class Regressor:
    encoding: InputEncoding
    scale: TargetScale
    network: QuantileNetwork
    weights: FloatArray

    def with_weights(self, weights: FloatArray) -> "Regressor":
        return replace(self, weights=self.network.constrain(weights.astype(np.float32)))

    def scaled_quantiles(self, features: FloatArray) -> FloatArray:
        """Shape (rows, quantiles), ascending along each row, on the network's own scale."""
        outputs = np.empty((len(features), len(self.network.quantiles)))
        for start in range(0, len(features), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            outputs[chunk] = self.network.forward(self.weights, self.encoding(features[chunk]))[-1]
        return np.sort(outputs, axis=1)

    def predict(self, features: FloatArray) -> FloatArray:
        """The median, in the target's unit."""
        return self.scale.decode_capped(_middle(self.scaled_quantiles(features)))

    def embed(self, features: FloatArray) -> FloatArray:
        """Each feature's share of the first layer's product, as (rows, features, width).

        `head(embed(x).sum(axis=1))` is `predict(x)`, so an explainer that mixes the features of
        many rows encodes each only once.
        """
        inputs, matrix = self.encoding(features), self.network.layers(self.weights)[0][0]
        owned = [self.encoding.feature == feature for feature in range(features.shape[1])]
        return np.stack([inputs[:, own] @ matrix[own] for own in owned], axis=1)

    def head(self, embedded: FloatArray) -> FloatArray:
        """The median from summed embeddings of shape (rows, width), which it overwrites."""
        return self.scale.decode_capped(
            _middle(self.network.forward_from(self.weights, embedded)[-1])
        )

    def gradient(self, batch: Rows) -> FloatArray:
        """The gradient of the batch's mean pinball loss, each row weighted by its emphasis."""
        inputs = self.encoding(batch.features)
        outputs = self.network.forward(self.weights, inputs)
        estimates = outputs[-1]
        # Each output is trained as the quantile that it stands for once they are sorted.
        levels = np.take(self.network.quantiles, estimates.argsort(axis=1).argsort(axis=1))
        above = estimates > self.scale.encode(batch.target)[:, None]
        slope = (above - levels) * self.scale.emphasis(_middle(estimates))[:, None] / len(batch)
        return self.network.backward(self.weights, inputs, outputs, slope.astype(np.float32))


def _middle(outputs: FloatArray) -> FloatArray:
    """The median of one output or of three, without a sort."""
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    first, second, third = outputs.T
    middle: FloatArray = np.clip(third, np.minimum(first, second), np.maximum(first, second))
    return middle
