"""How much of each slice's own traffic the model expects to break an SLA."""

from functools import partial

import numpy as np

from fedslice.explain.latency.axes import Axis
from fedslice.explain.latency.summaries.sampling import sample_rows
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

SLA_POINTS = 100
ROWS_PER_SLICE = 1000
MIN_ROWS = 20  # this curve leaves in the open, and must not describe a handful of rows


def _risk_curve(model: LatencyModel, slas: list[float], data: SliceData) -> Reply[list[float]]:
    held = len(data.training.features)
    if held < MIN_ROWS:
        return Reply(open=[])
    rows = sample_rows(data, ROWS_PER_SLICE / held, "risk")
    risks = model.violation_probability(rows, np.array(slas)[:, None], data.name)
    return Reply(open=risks.mean(axis=1).round(3).tolist())


def summarise_risks(
    model: LatencyModel, federation: Federation
) -> tuple[list[float], dict[str, list[float]]]:
    """SLAs across the target's range, and each large enough slice's risk at each."""
    cuts = Axis.of(model.target_histogram, SLA_POINTS).cuts
    slas: list[float] = np.union1d(cuts, model.target_histogram.span).tolist()
    curves = federation.run(partial(_risk_curve, model, slas)).open
    return slas, {name: curve for name, curve in curves.items() if curve}
