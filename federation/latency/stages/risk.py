"""How much of each slice's own traffic the model expects to break an SLA."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.forecaster import Forecaster
from fedslice.federation.latency.model.records import RiskCurve
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_SLA_POINTS = 100
_MAX_ROWS = 1000
_MIN_ROWS = 20  # the curve leaves in the open, and must not describe a handful of rows


def risk_curves(
    federation: Federation, model: LatencyModel, starting_levels: Mapping[str, float]
) -> dict[str, RiskCurve | None]:
    """Return each large enough slice's risk at SLAs across the target's range."""
    slas = model.target_histogram.spaced(_SLA_POINTS)
    return federation.run_each(
        lambda name: partial(_curve, model.forecaster(name), slas * starting_levels.get(name, 1))
    ).open


def _curve(forecaster: Forecaster, slas: FloatArray, data: SliceData) -> Reply[RiskCurve | None]:
    if len(data.training) < _MIN_ROWS:
        return Reply(open=None)
    rows = data.random("risk").permutation(data.training.features)[:_MAX_ROWS]
    shares = np.mean(forecaster.share_above(rows, slas[:, None]), axis=1).round(3)
    return Reply(open=RiskCurve(tuple(slas.tolist()), tuple(shares.tolist())))
