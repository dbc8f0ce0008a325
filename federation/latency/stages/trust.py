"""The trust table: what each slice brought, and whether joining paid for it."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fedslice.federation.latency.model.histograms import MIN_ROWS, Histogram
from fedslice.federation.latency.model.records import Errors, SliceTrust
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.stages.census import RowCounts, shared_histograms
from fedslice.federation.latency.stages.fitting import FitState, fit_rounds
from fedslice.federation.latency.strategies import SummedGradients
from fedslice.federation.latency.tasks import Reply, SliceData


def trust_table(
    federation: Federation,
    settings: Settings,
    counts: Mapping[str, RowCounts],
    histograms: Sequence[Histogram],
    errors: Mapping[str, Errors | None],
    anchor: int | None = None,
) -> tuple[SliceTrust, ...]:
    alone: dict[str, float | None] = {}
    if settings.train_alone:
        alone = federation.run(partial(_error_alone, settings, len(federation.names), anchor)).open
    distances = federation.run(partial(_distance, histograms)).open
    return tuple(
        SliceTrust(
            name=name,
            rows=rows.complete,
            incomplete_rows=rows.incomplete,
            left_out=federation.left_out.get(name),
            errors=errors.get(name),
            mae_alone=alone.get(name),
            distance=distances.get(name),
        )
        for name, rows in counts.items()
    )


def _error_alone(
    settings: Settings, slices: int, anchor: int | None, data: SliceData
) -> Reply[float | None]:
    """Train with the same network, batches, steps and early stopping, on this slice alone."""
    if len(data.test) < MIN_ROWS:
        return Reply(open=None)
    alone = Federation.in_process([data])
    features, target = shared_histograms(alone, data.training.features.shape[1])
    regressor = settings.architecture.untrained(features, target, settings.seed)
    regressor = replace(regressor, anchor=anchor)
    start, strategy = FitState.start(regressor), SummedGradients()
    states = fit_rounds(alone, strategy, regressor, settings.rounds_under(strategy), start, slices)
    fitted = regressor.with_weights(deque(states, maxlen=1).pop().best_weights)
    return Reply(open=float(np.abs(fitted.predict(data.test.features) - data.test.target).mean()))


def _distance(histograms: Sequence[Histogram], data: SliceData) -> Reply[float | None]:
    rows = len(data.training)
    if min(rows, histograms[0].rows - rows) < MIN_ROWS:
        return Reply(open=None)
    gaps = []
    for histogram, values in zip(histograms, data.training.features.T, strict=True):
        is_level = histogram.lows == histogram.highs
        ends = np.where(is_level, np.nextafter(histogram.highs, np.inf), histogram.highs)
        own = np.searchsorted(np.sort(values), ends)
        others = np.cumsum(histogram.counts) - own
        gaps.append(np.abs(own / rows - others / (histogram.rows - rows)).max())
    return Reply(open=round(min(float(max(gaps)), 1), 3))
