"""The orchestrator's plan, from the first count of rows to a finished model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.architecture import NETWORKS
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.latency_model import Forecaster, LatencyModel
from fedslice.federation.latency.model.occupancy import OccupancyGrid, PairGrids
from fedslice.federation.latency.model.records import TrainingRecord
from fedslice.federation.latency.model.regressor import Interval, Regressor
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.model.sizing import (
    SIZING_ARCHITECTURE,
    SizingModel,
    candidate_values,
    empty_grid,
    own_interval,
)
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.stages.calibrating import calibrate
from fedslice.federation.latency.stages.census import RowCounts, count_rows, shared_histograms
from fedslice.federation.latency.stages.checkpoint import Checkpoint
from fedslice.federation.latency.stages.errors import measure_errors
from fedslice.federation.latency.stages.fitting import FitState, fit_rounds
from fedslice.federation.latency.stages.screening import leave_out_wrong_units
from fedslice.federation.latency.stages.trust import trust_table
from fedslice.federation.latency.strategies import STRATEGIES, Strategy, TrimmedMean
from fedslice.federation.latency.tasks import Reply, SliceData

Progress = Callable[[str, int, int], None]  # the stage, the work done and the work in all
Grid = TypeVar("Grid", OccupancyGrid, PairGrids)

MIN_TRAINING_ROWS = 10


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The matrices are small: more threads only wait, and make results depend on their number."""
    with threadpool_limits(1, user_api="blas"):
        yield


@_one_blas_thread()
def train(
    federation: Federation,
    schema: Schema,
    settings: Settings,
    *,
    checkpoint: Checkpoint | None = None,
    progress: Progress | None = None,
) -> LatencyModel:
    """Train the latency model, and the sizing model if the schema names controls and a load."""
    counts = count_rows(federation)
    _check_rows(counts, federation)
    histograms, target = shared_histograms(federation, len(schema.features))
    if not settings.keep_all and leave_out_wrong_units(federation, histograms):
        histograms, target = shared_histograms(federation, len(schema.features))
    _report_constants(schema, histograms, federation)

    run = _Run(federation, settings, checkpoint or Checkpoint(), progress or (lambda *_: None))
    run.checkpoint.claim(
        {
            "columns": schema,
            "settings": (settings.strategy, settings.network, settings.seed),
            "slices or rows": (counts, histograms, target),
        }
    )
    strategy = STRATEGIES[settings.strategy]
    untrained = NETWORKS[settings.network].untrained(histograms, target, settings.seed)
    regressor, state = run.fit("latency model", strategy, untrained, settings.total_rounds)
    sizing = _train_sizing(run, schema, histograms, target) if schema.sizing_inputs else None

    grids = _filled(federation, PairGrids.empty(histograms), range(len(histograms)))
    forecaster = Forecaster(regressor, grids, calibrate(federation, regressor, grids))
    errors, slice_errors = measure_errors(federation, forecaster.interval, target)
    run.progress("each slice alone", 0, 1)
    trust = trust_table(federation, settings, counts, histograms, slice_errors)
    run.progress("each slice alone", 1, 1)
    secure = federation.secure and not isinstance(strategy, TrimmedMean)
    record = TrainingRecord(
        settings.strategy, settings.network, state.rounds_done, settings.seed, secure, state.curve
    )
    return LatencyModel(
        **vars(forecaster),
        schema=schema,
        histograms=histograms,
        target_histogram=target,
        errors=errors,
        trust=trust,
        training=record,
        sizing=sizing,
    )


@dataclass(frozen=True)
class _Run:
    federation: Federation
    settings: Settings
    checkpoint: Checkpoint
    progress: Progress

    def fit(
        self, name: str, strategy: Strategy, regressor: Regressor, rounds: int
    ) -> tuple[Regressor, FitState]:
        """Whatever ends the rounds, be it Ctrl-C or a lost quorum, the last whole one is saved."""
        state = start = self.checkpoint.get(name) or FitState.start(regressor)
        try:
            for state in fit_rounds(self.federation, strategy, regressor, rounds, start):
                self.checkpoint.record(name, state)
                self.progress(name, state.rounds_done, rounds)
        finally:
            self.checkpoint.save()
        return regressor.with_weights(state.best_weights), state


def _check_rows(counts: Mapping[str, RowCounts], federation: Federation) -> None:
    for name, rows in counts.items():
        if rows.incomplete:
            federation.notify(
                f"Slice '{name}': {rows.incomplete:,} of {rows.complete + rows.incomplete:,} rows "
                "have an empty cell and are not used."
            )
    training = sum(rows.training for rows in counts.values())
    if training < MIN_TRAINING_ROWS or not any(rows.validation for rows in counts.values()):
        raise UserError(
            f"{sum(rows.complete for rows in counts.values())} complete rows in {len(counts)} "
            "slices are too few to train, validate and test on; give more rows, or fewer slices"
        )


def _report_constants(
    schema: Schema, histograms: Sequence[Histogram], federation: Federation
) -> None:
    for feature, histogram in zip(schema.features, histograms, strict=True):
        if histogram.constant:
            federation.notify(f"'{feature.name}' is constant, so the model ignores it.")


def _train_sizing(
    run: _Run, schema: Schema, histograms: Sequence[Histogram], target: Histogram
) -> SizingModel:
    columns = [schema.feature_names.index(name) for name in schema.sizing_inputs]
    own = [histograms[column] for column in columns]
    directions = [-1] * len(schema.controls) + [1]
    untrained = SIZING_ARCHITECTURE.untrained(own, target, run.settings.seed, directions)
    # The slices' rows hold every feature, so while it trains the network picks its own from them.
    picking = replace(untrained.encoding, feature=np.take(columns, untrained.encoding.feature))
    strategy = STRATEGIES[run.settings.strategy]
    fitted, _ = run.fit(
        "sizing model",
        strategy if isinstance(strategy, TrimmedMean) else STRATEGIES["summed"],
        replace(untrained, encoding=picking),
        max(1, run.settings.gradient_rounds // 2),
    )
    errors, _ = measure_errors(run.federation, partial(_sizing_interval, fitted), target)
    grid = _filled(run.federation, empty_grid(own), columns)
    candidates = tuple(map(candidate_values, own, grid.edges))
    regressor = untrained.with_weights(fitted.weights)
    return SizingModel(schema.sizing_inputs, regressor, grid, candidates, errors)


def _sizing_interval(regressor: Regressor, features: FloatArray, _: str) -> Interval:
    return own_interval(regressor, features)


def _filled(federation: Federation, grid: Grid, columns: Sequence[int]) -> Grid:
    return grid.filled(federation.run(partial(_tally, grid, list(columns))).totals["counts"])


def _tally(grid: OccupancyGrid | PairGrids, columns: list[int], data: SliceData) -> Reply[None]:
    parts = data.training, data.validation, data.test
    return Reply({"counts": grid.tally(np.vstack([rows.features[:, columns] for rows in parts]))})
