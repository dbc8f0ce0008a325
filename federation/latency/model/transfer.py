"""Carrying a trained network over to the input encoding and the target scale of newer rows."""

from dataclasses import replace

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.encoding import InputEncoding
from fedslice.federation.latency.model.regressor import Regressor


def transferred(old: Regressor, untrained: Regressor) -> Regressor:
    """Return a regressor with the encoding and the scale of `untrained` that predicts as `old`.

    The old encoding alone would not do: it is flat wherever the old rows did not reach. The first
    layer is a piecewise-linear function of each feature, and is drawn anew through the new knots.
    """
    encoding, (old_matrix, old_bias) = untrained.encoding, old.network.layers(old.weights)[0]
    features = np.unique(encoding.feature)
    matrix = np.vstack([_redrawn(old.encoding, old_matrix, encoding, each) for each in features])
    centre = encoding.origin[np.searchsorted(encoding.feature, features)][None]
    bias = old_bias + old.encoding(centre) @ old_matrix - encoding(centre) @ matrix

    network = replace(old.network, inputs=len(matrix))
    later = old.weights[old_matrix.size + old_bias.size :]
    weights = np.concatenate([matrix.ravel(), bias.ravel(), later])
    low, high = untrained.scale.encode(old.scale.decode(np.array([0.0, 1.0])))
    last_matrix, last_bias = network.layers(weights)[-1]
    last_matrix *= high - low
    last_bias[:] = (high - low) * last_bias + (low if old.anchor is None else 0)
    return replace(untrained, network=network).with_weights(weights)


def _redrawn(
    old: InputEncoding, old_matrix: FloatArray, new: InputEncoding, feature: int
) -> FloatArray:
    """Return the weights of a feature's new inputs: its z-score, and then its ramps."""
    (old_score, *old_ramps), (score, *ramps) = (
        np.flatnonzero(each.feature == feature) for each in (old, new)
    )
    stretch = old.slope[old_score] / new.slope[score] if new.slope[score] else 0

    def of_old_ramps(values: FloatArray) -> FloatArray:
        inputs = (values[:, None] - old.origin[old_ramps]) * old.slope[old_ramps]
        return np.asarray(inputs.clip(-0.5, 0.5) @ old_matrix[old_ramps])

    middles, halves = new.origin[ramps], 0.5 / new.slope[ramps]
    rises = of_old_ramps(middles + halves) - of_old_ramps(middles - halves)
    return np.vstack([stretch * old_matrix[old_score], rises])
