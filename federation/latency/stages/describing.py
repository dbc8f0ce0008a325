"""The last rounds: the period of the rows, the error of "same as now", and where memory is full."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedslice.common import units
from fedslice.common.arrays import FloatArray
from fedslice.common.periods import HOUR_S, duration_text, time_text
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.histograms import MIN_ROWS
from fedslice.federation.latency.model.occupancy import cells_of
from fedslice.federation.latency.model.schema import Column, Schema
from fedslice.federation.latency.model.sizing import FULL_MEMORY, MEMORY_WORDS, MemoryUse
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_USAGE_WORDS = {"usage", "used", "use", "working", "rss"}


def describe(model: LatencyModel, federation: Federation) -> LatencyModel:
    """Return the model with all three. A private run has no budget for them, and is only dated."""
    model = replace(model, training=replace(model.training, trained_at=time_text(time.time())))
    if model.training.epsilon is not None:
        return model
    model = with_same_as_now(
        _with_memory_use(_with_period(model, federation), federation), federation
    )
    tested = [each.errors for each in model.trust if each.errors]
    if not (model.schema.horizon_s and tested):
        return model
    naive = [each.mae_same_as_now or 0 for each in tested]
    mae = float(np.average(naive, weights=[each.rows for each in tested]))
    errors = replace(model.errors, mae_same_as_now=mae)
    if errors.no_better_than_now:
        federation.notify(
            f"The past says little about {duration_text(model.schema.horizon_s)} ahead: the test "
            f'MAE is {errors.mae:.3g}, and "same as now" gives {mae:.3g}.'
        )
    return replace(model, errors=errors)


def _with_period(model: LatencyModel, federation: Federation) -> LatencyModel:
    told = [hours for hours in federation.run(_hours).open.values() if hours]
    if not told:
        return model
    period = time_text(min(map(min, told))), time_text(max(map(max, told)))
    return replace(model, training=replace(model.training, period=period))


def _hours(data: SliceData) -> Reply[tuple[float, float] | None]:
    """Tell the period in whole hours, since its exact ends are the times of two rows."""
    if data.period is None:
        return Reply(open=None)
    first, last = (moment / HOUR_S for moment in data.period)
    return Reply(open=(math.floor(first) * HOUR_S, (math.floor(last) + 1) * HOUR_S))


def with_same_as_now(model: LatencyModel, federation: Federation) -> LatencyModel:
    """Add to each slice's errors the one that predicting no change has on its test rows."""
    now, slices = model.schema.anchor, dict(model.slices)
    if now is None:
        return model
    for name, mae in federation.run(partial(_error_of_column, now)).open.items():
        if errors := (part := slices[name]).trust.errors:
            trust = replace(part.trust, errors=replace(errors, mae_same_as_now=mae))
            slices[name] = replace(part, trust=trust)
    return replace(model, slices=slices)


def _error_of_column(column: int, data: SliceData) -> Reply[float | None]:
    if len(data.test) < MIN_ROWS:
        return Reply(open=None)
    return Reply(open=float(np.abs(data.test.features[:, column] - data.test.target).mean()))


def _with_memory_use(model: LatencyModel, federation: Federation) -> LatencyModel:
    schema, sizing, found = model.schema, model.sizing, _memory_columns(model.schema)
    if sizing is None or found is None:
        return model
    limit, usage = found
    columns = [schema.feature_names.index(name) for name in (limit.name, schema.load, usage.name)]
    edges = sizing.grid.edges[sizing.inputs.index(limit.name)], sizing.grid.edges[-1]
    full_from = FULL_MEMORY * float(units.unit_ratio(limit.known_unit, usage.known_unit))
    rows, full = federation.run(partial(_tally_full, edges, columns, full_from)).totals["counts"]
    is_full = (rows >= MIN_ROWS) & (2 * full >= rows)
    for cell in range(1, is_full.shape[1]):  # with too few rows, go by the next lighter load
        is_full[:, cell] |= (rows[:, cell] < MIN_ROWS) & is_full[:, cell - 1]
    return replace(model, sizing=replace(sizing, memory=MemoryUse(limit.name, is_full)))


def _memory_columns(schema: Schema) -> tuple[Column, Column] | None:
    """Return the control that limits memory and the feature that measures it, by their names."""
    limit = usage = None
    for column in schema.measured_features:
        words = set(units.name_words(column.name))
        if words & MEMORY_WORDS and units.dimension_of(column.known_unit) == units.SIZE:
            if column.name in schema.controls and not words & {"request", "requests"}:
                limit = limit or column
            elif words & _USAGE_WORDS:
                usage = usage or column
    return (limit, usage) if limit and usage else None


def _tally_full(
    edges: Sequence[FloatArray], columns: list[int], full_from: float, data: SliceData
) -> Reply[None]:
    points = data.training.features[:, columns]
    cells, counts = cells_of(edges, points[:, :2]), np.zeros((2, *(len(e) - 1 for e in edges)))
    np.add.at(counts[0], cells, 1)
    np.add.at(counts[1], cells, points[:, 2] >= full_from * points[:, 0])
    return Reply({"counts": counts})
