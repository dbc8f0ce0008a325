"""A made-up state that is typical as a whole, for pages and reports that have no row to show.

Each feature's own median will not do, since the features depend on each other. The model holds no
row, but it knows which pairs of values were measured, and what latency a setting usually gives.
"""

from collections.abc import Mapping

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model import LatencyModel

_DRAWN_ROWS = 4000
_AGREEING_SHARE = 0.1  # of the drawn rows in range: those whose prediction is nearest the usual one


def typical_row(model: LatencyModel, given: Mapping[str, float] | None = None) -> FloatArray:
    """Return a row with the `given` features, and the others as they would usually be."""
    names, given = model.schema.feature_names, dict(given or {})
    rows = _rounded(model, model.background(_DRAWN_ROWS))
    for name, value in given.items():
        rows[:, names.index(name)] = value
    usual = float(model.target_histogram.quantile(np.array(0.5)))
    if sizing := model.sizing:
        inputs = model.schema.sizing_columns
        settings = rows[:, inputs]
        rows[:, inputs] = setting = _central(_preferring(settings, sizing.covers(settings)))
        usual = float(sizing.predict(setting[None])[0])
    rows = _preferring(rows, model.grids.covers(rows))
    misfit = np.abs(model.regressor.predict(rows) - usual)
    return _central(rows[misfit <= np.quantile(misfit, _AGREEING_SHARE)])


def _rounded(model: LatencyModel, rows: FloatArray) -> FloatArray:
    for column, histogram in zip(rows.T, model.histograms, strict=True):
        column[:] = histogram.rounded(column)
    return rows


def _preferring(rows: FloatArray, measured: np.ndarray) -> FloatArray:
    return rows[measured] if measured.any() else rows


def _central(rows: FloatArray) -> FloatArray:
    """Return the row nearest to the rows' medians."""
    spread = np.where(rows.std(axis=0) > 0, rows.std(axis=0), 1)
    central: FloatArray = rows[(np.abs(rows - np.median(rows, axis=0)) / spread).sum(1).argmin()]
    return central
