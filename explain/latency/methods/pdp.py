"""Partial dependence: the mean prediction over real rows with one or two features set."""

from collections.abc import Mapping

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.methods.marginal import Embedded, Separable, marginal_means


def partial_dependence(
    model: Separable, rows: FloatArray, grids: Mapping[int, FloatArray]
) -> FloatArray:
    """Return the mean prediction over the rows at each point of a grid.

    `grids` maps a feature's position to the values it takes. The result has an axis for each.
    """
    mesh = np.meshgrid(*grids.values(), indexing="ij")
    points = np.tile(rows[0], (mesh[0].size, 1))
    points[:, list(grids)] = np.stack([axis.ravel() for axis in mesh], axis=1)
    known = np.isin(np.arange(rows.shape[1]), list(grids))
    means = marginal_means(model, Embedded(model, points), known, Embedded(model, rows))
    return means.reshape(mesh[0].shape)


def interaction_share(surface: FloatArray, weights: FloatArray) -> float:
    """Return the share of a surface's variance that no sum of two curves explains.

    This is Friedman and Popescu's H squared, with `weights` (the outer product of the two
    features' distributions) standing in for the rows.
    """
    centred = surface - np.average(surface, weights=weights)
    curves = sum(np.average(centred, axis, weights, keepdims=True) for axis in (0, 1))
    variance = np.average(centred**2, weights=weights)
    joint = np.average((centred - curves) ** 2, weights=weights)
    return float(joint / variance) if variance > 0 else 0.0
