"""A user's table with the model's answers beside each row."""

import math

import numpy as np
import pandas as pd

from fedslice.common.errors import UserError
from fedslice.common.tables import Table
from fedslice.federation.latency.model.latency_model import LatencyModel


def predict_table(
    model: LatencyModel, table: Table, sla: float | None = None, slice_name: str | None = None
) -> pd.DataFrame:
    """Every row in its order, with `prediction`, `lower`, `upper` and `in_range` added.

    An `sla`, in the target's unit, adds `violation_probability`. A row with an empty feature gets
    empty answers. A column that already has one of these names gains the prefix `input_`.
    """
    if sla is not None and not math.isfinite(sla):
        raise UserError(f"--sla {sla}: it must be a finite number")
    features = model.schema.feature_array(table)
    incomplete = np.isnan(features).any(axis=1)
    interval = model.interval(features, slice_name)
    answers = {"prediction": interval.prediction, "lower": interval.lower, "upper": interval.upper}
    if sla is not None:
        answers["violation_probability"] = model.violation_probability(features, sla, slice_name)

    added = pd.DataFrame(answers, index=table.frame.index)
    added.loc[incomplete] = np.nan
    added.insert(3, "in_range", model.in_range(features))
    own = table.with_decimal_points().rename(columns={name: f"input_{name}" for name in added})
    return pd.concat([own, added], axis=1)
