"""What a model said of each row, beside what was then measured."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.periods import are_unix_times, as_timestamps
from fedslice.common.typed_table import Table
from fedslice.federation.latency.data.listing import check_slice_count
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.rows import SlicedRows

#: One SLA for all, or one under each slice's name: a number in the target's unit, or text.
Slas = float | str | Mapping[str, float | str] | None

ANY_SLICE = ""  # of rows that name none


@dataclass(frozen=True)
class Outcomes:
    """A slice's rows, in order of time if they have one.

    `rows` has `slice`, `time`, `observed`, `prediction`, `lower`, `upper`, `in_range`, `sla` and
    `risk`. With a horizon, `observed` is what was measured that much later.
    """

    name: str
    sliced: SlicedRows
    rows: pd.DataFrame


def outcomes_in(
    model: LatencyModel, table: Table, slice_column: str | None, name: str, slas: Slas
) -> Iterator[Outcomes]:
    """Yield the outcomes of each slice in a table. Without a `slice_column`, all are `name`'s."""
    if slice_column is None:
        yield _outcomes(model, table, name, slas)
        return
    codes, names = table.text(slice_column).factorize(sort=True)
    check_slice_count(len(names))
    for code, each in enumerate(names):
        yield _outcomes(model, replace(table, frame=table.frame[codes == code]), str(each), slas)


def sla_of(model: LatencyModel, slas: Slas, name: str) -> float:
    """Return a slice's SLA in the target's unit, or NaN if it has none."""
    sla = slas.get(name) if isinstance(slas, Mapping) else slas
    return np.nan if sla is None else model.schema.target.parse(sla, "`sla`")


def _outcomes(model: LatencyModel, table: Table, name: str, slas: Slas) -> Outcomes:
    schema, times = model.schema, _times(model, table)
    order = np.argsort(times, kind="stable")
    features = schema.feature_array(table)[order]
    sliced = SlicedRows(features, [name or model.default_slice], np.zeros(len(table), int))
    interval, sla = model.interval(sliced), sla_of(model, slas, name)
    rows = {
        "slice": name,
        "time": as_timestamps(times[order] if are_unix_times(times) else times * np.nan),
        "observed": schema.outcomes(table)[order],
        "prediction": interval.prediction,
        "lower": interval.lower,
        "upper": interval.upper,
        "in_range": model.in_range(sliced),
        "sla": sla,
        "risk": np.nan if np.isnan(sla) else model.violation_probability(sliced, sla),
    }
    return Outcomes(name, sliced, pd.DataFrame(rows))


def _times(model: LatencyModel, table: Table) -> FloatArray:
    """Return the rows' times, or NaN. Only a horizon needs them, and it raises its own error."""
    try:
        return model.schema.seconds(table)
    except UserError:
        return np.full(len(table), np.nan)
