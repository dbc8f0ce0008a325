"""A network between its input encoding and its target scale: rows in, quantiles out."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.archive import StoredArray
from fedslice.federation.latency.model.encoding import InputEncoding, TargetScale
from fedslice.federation.latency.model.network import Layers, QuantileNetwork
from fedslice.federation.latency.model.rows import Rows

_NOTABLE_LEVEL = 1.1
_ANCHOR_LIMIT = 10.0  # standard deviations; the logarithm of a zero lies far beyond
_DROPOUT = 0.5
_CHUNK_ROWS = 1024  # so that every layer's activations stay in the processor's cache


@dataclass(frozen=True)
class Interval:
    """The 0.05, 0.5 and 0.95 quantiles of the target, each of shape (rows,)."""

    lower: FloatArray
    prediction: FloatArray
    upper: FloatArray


@dataclass(frozen=True)
class Adjustment:
    """A slice's own part of a network: a factor on its targets, and additions to its biases."""

    level: float = 1.0
    biases: tuple[float, ...] = ()

    @property
    def is_notable(self) -> bool:
        """Whether the slice differs from a typical one by enough to tell the user."""
        return bool(self.biases) or not 1 / _NOTABLE_LEVEL <= self.level <= _NOTABLE_LEVEL


@dataclass(frozen=True)
class Regressor:
    """Takes features of shape (rows, features), in the units of the model's columns.

    A network that looks ahead has an `anchor`: the feature that is the target's present value.
    It predicts the change from that, so where it knows nothing it says "same as now".
    """

    encoding: InputEncoding
    scale: TargetScale
    network: QuantileNetwork
    weights: StoredArray
    anchor: int | None = None
    min_side: float = 0.0  # of the interval's width: the least that a score's unit may be

    def with_weights(self, weights: FloatArray) -> "Regressor":
        return replace(self, weights=self.network.constrain(weights.astype(np.float32)))

    def adjusted(self, adjustment: Adjustment) -> "Regressor":
        """Return the regressor of the slice that has this adjustment."""
        weights = self.weights
        if adjustment.biases:
            weights = weights.copy()
            weights[self.network.bias_positions] += adjustment.biases
        return replace(self, scale=self.scale.times(adjustment.level), weights=weights)

    def scaled_quantiles(self, features: FloatArray) -> FloatArray:
        """Shape (rows, quantiles), ascending along each row, on the network's own scale."""
        outputs, layers = np.empty((len(features), len(self.network.quantiles))), self._layers
        for start in range(0, len(features), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            outputs[chunk] = self.network.forward(layers, self.encoding(features[chunk]))[-1]
        return np.sort(outputs, axis=1) + self._anchors(features)

    def predict(self, features: FloatArray) -> FloatArray:
        """Return the median, in the target's unit."""
        return self.scale.decode_capped(_middle(self.scaled_quantiles(features)))

    def interval(self, features: FloatArray) -> Interval:
        """Return the network's own three quantiles, uncalibrated."""
        (lower, median, upper), scale = self.scaled_quantiles(features).T, self.scale
        return Interval(
            scale.decode_capped(lower), scale.decode_capped(median), scale.decode(upper)
        )

    def embed(self, features: FloatArray) -> FloatArray:
        """Return each feature's share of the first layer's product, as (rows, features, width).

        `head(embed(x).sum(axis=1))` is `predict(x)`, so an explainer that mixes the features of
        many rows encodes each only once.
        """
        inputs, matrix = self.encoding(features), self._layers[0][0]
        owned = [self.encoding.feature == feature for feature in range(features.shape[1])]
        shares = np.stack([inputs[:, own] @ matrix[own] for own in owned], axis=1)
        if self.anchor is None:
            return shares
        shares = np.pad(shares, [(0, 0), (0, 0), (0, 1)])  # the anchor goes around the network
        shares[:, self.anchor, -1:] = self._anchors(features)
        return shares

    def head(self, embedded: FloatArray) -> FloatArray:
        """Return the median from summed embeddings of shape (rows, width), which it overwrites."""
        product = embedded if self.anchor is None else embedded[:, :-1]
        medians = _middle(self.network.forward_from(self._layers, product)[-1])
        return self.scale.decode_capped(
            medians if self.anchor is None else medians + embedded[:, -1]
        )

    def gradient(self, batch: Rows) -> FloatArray:
        """Return the gradient of the batch's mean pinball loss, with rows weighted by emphasis."""
        return self.network.gradient(*self._backpropagate(batch)) / len(batch)

    def bias_gradient(self, batch: Rows) -> FloatArray:
        """Return the entries of `gradient` that belong to the biases, at half the cost."""
        return np.asarray(np.hstack(self._backpropagate(batch)[1]).mean(axis=0))

    def clipped_gradient(self, batch: Rows, max_norm: float) -> FloatArray:
        """Return the sum of the rows' gradients, each first shortened to at most `max_norm`.

        A row's gradient at a layer is an outer product, so its norm needs no gradient of its own
        (Goodfellow, 2015).
        """
        fed, slopes = self._backpropagate(batch)
        squares = sum(
            (np.square(inputs).sum(axis=1) + 1) * np.square(slope).sum(axis=1)
            for inputs, slope in zip(fed, slopes, strict=True)
        )
        shares = (max_norm / np.maximum(np.sqrt(squares), max_norm))[:, None]
        return self.network.gradient(fed, [shares * slope for slope in slopes])

    def losses(self, rows: Rows) -> FloatArray:
        """Return each row's pinball loss, summed over the quantiles, on the network's scale."""
        errors = self.scale.encode(rows.target)[:, None] - self.scaled_quantiles(rows.features)
        losses: FloatArray = (errors * (np.array(self.network.quantiles) - (errors < 0))).sum(1)
        return losses

    @property
    def _layers(self) -> Layers:
        return self.network.layers(self.weights)

    def _backpropagate(self, batch: Rows) -> tuple[list[FloatArray], list[FloatArray]]:
        """Return what each layer is fed, and the slope of each row's loss at its output."""
        inputs, layers = self.encoding(batch.features), self._layers
        if self.anchor is not None:
            inputs *= self._dropout(batch)
        outputs = self.network.forward(layers, inputs)
        estimates = outputs[-1] + self._anchors(batch.features)
        levels = np.array(self.network.quantiles)
        if len(levels) > 1:  # each output is trained as the quantile that it is once sorted
            levels = levels[estimates.argsort(axis=1).argsort(axis=1)]
        slope = (estimates > self.scale.encode(batch.target)[:, None]) - levels
        if self.anchor is None:
            slope *= self.scale.emphasis(_middle(estimates))[:, None]
        slopes = self.network.slopes(layers, outputs, slope.astype(np.float32))
        return [inputs, *outputs[:-1]], slopes

    def _anchors(self, features: FloatArray) -> FloatArray | float:
        """Return what is added to each row's outputs."""
        if self.anchor is None:
            return 0.0
        return self.scale.encode(features[:, [self.anchor]]).clip(-_ANCHOR_LIMIT, _ANCHOR_LIMIT)

    def _dropout(self, batch: Rows) -> FloatArray:
        """Return factors for the inputs that hide some of each row's features, but not the anchor.

        A series has far fewer episodes than rows, and a network that sees every feature learns to
        recognise the episodes. The draw follows from the batch, so runs are repeatable.
        """
        random = np.random.default_rng(zlib.crc32(batch.target.tobytes()))
        factors = (random.random(batch.features.shape) >= _DROPOUT) / (1 - _DROPOUT)
        factors[:, self.anchor] = 1
        return factors[:, self.encoding.feature]


def _middle(outputs: FloatArray) -> FloatArray:
    """Return the median of one output or of three, without a sort."""
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    first, second, third = outputs.T
    low, high = np.minimum(first, second), np.maximum(first, second)
    middle: FloatArray = np.maximum(low, np.minimum(high, third))
    return middle
