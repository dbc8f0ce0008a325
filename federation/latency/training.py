"""The orchestrator's plan, from the first count of rows to a finished model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from fedslice.common.errors import UserError
from fedslice.common.progress import StageProgress
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.architecture import SIZING_ARCHITECTURE
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.records import (
    Errors,
    SlicePart,
    SliceTrust,
    TrainingRecord,
    verdicts,
)
from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.model.sizing import SizingModel
from fedslice.federation.latency.privacy.training import train_privately
from fedslice.federation.latency.runtime.federation import Federation, Terms
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.stages import census
from fedslice.federation.latency.stages.adjusting import fit_adjustments
from fedslice.federation.latency.stages.calibrating import calibrate
from fedslice.federation.latency.stages.checkpoint import Checkpoint
from fedslice.federation.latency.stages.coverage import pair_grids, sizing_grid
from fedslice.federation.latency.stages.errors import measure_errors
from fedslice.federation.latency.stages.fitting import VALIDATIONS, FitState, fit_rounds
from fedslice.federation.latency.stages.levels import starting_levels, unit_warnings
from fedslice.federation.latency.stages.risk import risk_curves
from fedslice.federation.latency.stages.trust import trust_table
from fedslice.federation.latency.strategies import Strategy, SummedGradients
from fedslice.federation.latency.tasks import Division

MIN_TRAINING_ROWS = 5

_FORMAT_1_ROUNDS = 4000  # what such a checkpoint's count of rounds is a share of
_UNTESTED = Errors(np.nan, np.nan, None, 0, np.nan)


def train(
    federation: Federation,
    schema: Schema,
    settings: Settings,
    *,
    checkpoint: Checkpoint | None = None,
    progress: StageProgress | None = None,
) -> LatencyModel:
    """Train the latency model, and the sizing model if the schema names controls and a load.

    Parameters
    ----------
    federation, schema
        What `open_federation` yields.
    settings
        How to train.
    checkpoint
        Where to save the state of training, and to go on from.
    progress
        Called with each stage's name, its work done and its work in all.

    Returns
    -------
    LatencyModel
        Without the summaries that reports need, which `train_latency` adds.

    Raises
    ------
    UserError
        If there are too few rows or slices, or the checkpoint is another run's.
    """
    checkpoint, progress = checkpoint or Checkpoint(), progress or (lambda *_: None)
    identity: tuple[object, ...] = (settings.strategy_name, settings.network, settings.seed)
    if settings.epsilon is not None:
        identity += (float(settings.epsilon), settings.delta, settings.fitting_rounds)
    checkpoint.claim({"columns": schema, "settings": identity})
    if checkpoint.state.from_format_1 and isinstance(settings.chosen_strategy, SummedGradients):
        settings = replace(settings, rounds=settings.rounds or _FORMAT_1_ROUNDS)
    federation.agree_to(terms_of(settings, checkpoint))
    # The matrices are small: more threads only wait, and make results depend on their number.
    with threadpool_limits(1, user_api="blas"):
        if settings.epsilon is not None:
            return train_privately(federation, schema, settings, checkpoint, progress)
        return TrainingRun(federation, schema, settings, checkpoint, progress).train()


def terms_of(settings: Settings, checkpoint: Checkpoint) -> Terms:
    """Return the terms under which the slices take part in this run."""
    division = Division(settings.seed)
    if settings.epsilon is not None:
        division = Division(settings.seed, "row-by-row")
    elif checkpoint.state.from_format_1:
        division = Division(settings.seed, "public")
    return Terms(division, settings.secure, settings.quorum, settings.allow_few_slices)


@dataclass(frozen=True)
class _Census:
    """What the first rounds find. `levels` are those of the slices that lie plainly off."""

    counts: dict[str, census.RowCounts]
    held_out: str
    features: tuple[Histogram, ...]
    target: Histogram
    levels: dict[str, float]


@dataclass(frozen=True)
class _Fitted:
    regressor: Regressor
    adjustments: dict[str, Adjustment]
    state: FitState


@dataclass(frozen=True)
class TrainingRun:
    """The stages of a run without differential privacy."""

    federation: Federation
    schema: Schema
    settings: Settings
    checkpoint: Checkpoint
    progress: StageProgress
    validations: int = VALIDATIONS

    def first_network(self, untrained: Regressor, levels: Mapping[str, float]) -> Regressor:
        """Return the network that fitting starts from. An update has a better one."""
        return untrained

    def train(self) -> LatencyModel:
        federation, settings, found = self.federation, self.settings, self._take_census()
        untrained = settings.architecture.untrained(found.features, found.target, settings.seed)
        strategy, rounds = settings.chosen_strategy, settings.fitting_rounds
        start = self.first_network(replace(untrained, anchor=self.schema.anchor), found.levels)
        fitted = self._fit("latency model", strategy, start, rounds, found.levels)
        sizing, sizing_adjustments = self._train_sizing(found)

        grids = pair_grids(federation, found.features)
        calibrations = calibrate(federation, fitted.regressor, grids, fitted.adjustments)
        parts = {
            name: SlicePart(
                SliceTrust(name),
                fitted.adjustments[name],
                sizing_adjustments.get(name, Adjustment()),
                bounds,
            )
            for name, bounds in calibrations.slice_bounds.items()
        }
        record = TrainingRecord(
            strategy=settings.strategy_name,
            network=settings.network,
            rounds=fitted.state.rounds_done,
            seed=settings.seed,
            secure=not fitted.state.updates_seen,
            curve=fitted.state.curve,
            held_out=found.held_out,
        )
        model = LatencyModel(
            regressor=fitted.regressor,
            grids=grids,
            calibration=calibrations.unadjusted,
            slice_calibration=calibrations.adjusted,
            schema=self.schema,
            histograms=tuple(each.without_thin_bins() for each in found.features),
            target_histogram=found.target.without_thin_bins(),
            errors=_UNTESTED,
            training=record,
            sizing=sizing,
            slices_differ=any(part.adjustment.is_notable for part in parts.values()),
            slices=parts,
        )
        return self._tested(model, found)

    def _take_census(self) -> _Census:
        federation, is_format_1 = self.federation, self.checkpoint.state.from_format_1
        counts, held_out = census.count_rows(federation)
        check_rows(counts, federation, self.schema)
        features = census.feature_histograms(
            federation, len(self.schema.features), binary_levels=not is_format_1
        )
        if not is_format_1:  # whose networks were laid out on the thin bins too
            features = tuple(each.without_thin_bins() for each in features)
        levels = {} if is_format_1 else starting_levels(federation, features)
        target = census.target_histogram(federation, levels)
        if not is_format_1:
            target = target.without_thin_bins()
        self.checkpoint.claim({"slices or rows": (counts, features, target)})
        self.checkpoint.claim({"rows": census.fingerprint(federation)})

        for column, histogram in zip(self.schema.features, features, strict=True):
            if histogram.constant:
                federation.notify(f"'{column.name}' hardly ever varies, so the model ignores it.")
        if not self.settings.keep_all:
            for sentence in unit_warnings(levels):
                federation.notify(sentence)
        return _Census(counts, held_out, features, target, levels)

    def _fit(
        self,
        name: str,
        strategy: Strategy,
        regressor: Regressor,
        rounds: int,
        levels: Mapping[str, float],
    ) -> _Fitted:
        """Whatever ends the rounds, be it Ctrl-C or a lost quorum, the last whole one is saved."""
        state = start = self.checkpoint.get(name) or FitState.start(regressor, levels)
        try:
            for state in fit_rounds(
                self.federation, strategy, regressor, rounds, start, validations=self.validations
            ):
                self.checkpoint.record(name, state)
                self.progress(name, state.rounds_done, rounds)
        finally:
            if state is not start:
                self.checkpoint.save()
        regressor = regressor.with_weights(state.best_weights)
        return _Fitted(regressor, fit_adjustments(self.federation, regressor, state.levels), state)

    def _train_sizing(self, found: _Census) -> tuple[SizingModel | None, dict[str, Adjustment]]:
        schema, settings = self.schema, self.settings
        if not schema.sizing_inputs:
            return None, {}
        columns = schema.sizing_columns
        own = [found.features[column] for column in columns]
        directions = [-1] * len(schema.controls) + [1]
        untrained = SIZING_ARCHITECTURE.untrained(own, found.target, settings.seed, directions)
        untrained = self.first_network(untrained, found.levels)
        strategy = settings.chosen_strategy.for_sizing()
        rounds = settings.rounds_under(strategy)
        start = reading_all_features(untrained, schema)
        fitted = self._fit("sizing model", strategy, start, rounds, found.levels)

        errors, _ = measure_errors(
            self.federation,
            lambda name: fitted.regressor.adjusted(fitted.adjustments[name]).interval,
            found.target,
        )
        grid, candidates = sizing_grid(self.federation, found.features, columns)
        regressor = untrained.with_weights(fitted.regressor.weights)
        sizing = SizingModel(schema.sizing_inputs, regressor, grid, candidates, errors)
        return sizing, fitted.adjustments

    def _tested(self, model: LatencyModel, found: _Census) -> LatencyModel:
        """Return the model with its errors, and with each slice's trust and risk."""
        federation = self.federation
        errors, slice_errors = measure_errors(
            federation, lambda name: model.forecaster(name).interval, found.target
        )
        risks = risk_curves(federation, model, found.levels)
        self.progress("each slice alone", 0, 1)
        trust = trust_table(
            federation,
            self.settings,
            found.counts,
            found.features,
            slice_errors,
            self.schema.anchor,
        )
        self.progress("each slice alone", 1, 1)
        for sentence in verdicts(errors, trust):
            federation.notify(sentence)

        slices = {}
        for each in trust:
            part = model.slices.get(each.name, SlicePart(each))
            slices[each.name] = replace(part, trust=each, risk=risks.get(each.name))
        secure = model.training.secure and federation.hides_each_slice
        record = replace(model.training, secure=secure)
        return replace(model, errors=errors, slices=slices, training=record)


def reading_all_features(sizing: Regressor, schema: Schema) -> Regressor:
    """Return a sizing network that picks its own inputs from the slices' rows of every feature."""
    picked = np.take(schema.sizing_columns, sizing.encoding.feature)
    return replace(sizing, encoding=replace(sizing.encoding, feature=picked))


def check_rows(
    counts: Mapping[str, census.RowCounts], federation: Federation, schema: Schema
) -> None:
    or_outcome = ", or no row a horizon later," if schema.horizon_s else ""
    for name, rows in counts.items():
        if rows.incomplete:
            federation.notify(
                f"Slice '{name}': {rows.incomplete:,} of {rows.complete + rows.incomplete:,} rows "
                f"have an empty cell{or_outcome} and are not used."
            )
    training = sum(rows.training for rows in counts.values())
    if training < MIN_TRAINING_ROWS or not any(rows.validation for rows in counts.values()):
        raise UserError(
            f"{sum(rows.complete for rows in counts.values())} complete rows in {len(counts)} "
            "slices are too few to train, validate and test on; give more rows, or fewer slices"
        )
