"""Bringing a trained model up to date with new rows, in few rounds."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from threadpoolctl import threadpool_limits

from fedslice.common.progress import StageProgress
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.records import SlicePart, SliceTrust
from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.model.transfer import transferred
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.stages.adjusting import adjust_each
from fedslice.federation.latency.stages.calibrating import calibrate
from fedslice.federation.latency.stages.census import count_rows
from fedslice.federation.latency.stages.checkpoint import Checkpoint
from fedslice.federation.latency.stages.describing import describe, with_same_as_now
from fedslice.federation.latency.stages.errors import measure_errors
from fedslice.federation.latency.stages.levels import final_level
from fedslice.federation.latency.stages.risk import risk_curves
from fedslice.federation.latency.strategies import STRATEGIES, Strategy
from fedslice.federation.latency.tasks import Reply, SliceData
from fedslice.federation.latency.training import TrainingRun, check_rows, reading_all_features

_SHARE_OF_ROUNDS, _SHARE_OF_RATE = 0.2, 0.15  # of training from nothing
_VALIDATIONS = 10


def update_settings(old: LatencyModel, rounds: int | None, **others: object) -> Settings:
    """Return the settings of an update: the model's own strategy, for less long and more gently."""
    strategy: Strategy = STRATEGIES.get(old.training.strategy, STRATEGIES["summed"])
    return Settings(
        strategy=strategy.slowed(_SHARE_OF_RATE),
        network=old.training.network,
        rounds=round(_SHARE_OF_ROUNDS * strategy.default_rounds) if rounds is None else rounds,
        train_alone=False,  # from nothing, in so few rounds, it would be no fair comparison
        **others,  # type: ignore[arg-type]
    )


def update_all(
    old: LatencyModel, federation: Federation, settings: Settings, progress: StageProgress
) -> LatencyModel:
    """Train the shared networks on from their old weights, and renew all that follows from them."""
    run = _Update(federation, old.schema, settings, Checkpoint(), progress, _VALIDATIONS, old=old)
    with threadpool_limits(1, user_api="blas"):
        model = describe(run.train(), federation)
    strategy = old.training.strategy if old.training.strategy in STRATEGIES else "summed"
    secure, updates = old.training.secure and model.training.secure, old.training.updates + 1
    record = replace(model.training, strategy=strategy, secure=secure, updates=updates)
    return replace(model, training=record)


@dataclass(frozen=True, kw_only=True)
class _Update(TrainingRun):
    old: LatencyModel

    def first_network(self, untrained: Regressor, levels: Mapping[str, float]) -> Regressor:
        """Start from the old network, at the level that a typical slice has now."""
        old, sizing = self.old.regressor, self.old.sizing
        if sizing and untrained.network.monotone:
            old = sizing.regressor
        reading = reading_all_features(old, self.schema) if old.network.monotone else old
        told = self.federation.run(partial(_level, reading)).open
        change = statistics.median_low(own / levels.get(name, 1) for name, own in told.items())
        return transferred(old.adjusted(Adjustment(change)), untrained)


def _level(regressor: Regressor, data: SliceData) -> Reply[float]:
    return Reply(open=final_level(regressor, 1.0, data))


def update_parts(old: LatencyModel, federation: Federation) -> LatencyModel:
    """Renew or add the parts of the slices that are present, and leave all else as it is.

    Training the shared networks on some of the slices would make them forget the others.
    """
    counts, _ = count_rows(federation)
    check_rows(counts, federation, old.schema)
    with threadpool_limits(1, user_api="blas"):
        adjustments, sizing_adjustments = adjust_each(federation, old.regressor, {}), {}
        if old.sizing:
            sizing = reading_all_features(old.sizing.regressor, old.schema)
            sizing_adjustments = adjust_each(federation, sizing, {})
        bounds = calibrate(federation, old.regressor, old.grids, adjustments).slice_bounds
        parts = {
            name: SlicePart(
                SliceTrust(name, counts[name].complete, counts[name].incomplete),
                adjustments[name],
                sizing_adjustments.get(name, Adjustment()),
                own,
            )
            for name, own in bounds.items()
        }
        model = replace(old, slices=parts)
        _, errors = measure_errors(
            federation, lambda name: model.forecaster(name).interval, old.target_histogram
        )
        risks = risk_curves(
            federation, model, {name: own.level for name, own in adjustments.items()}
        )
    for name, part in parts.items():
        trust = replace(part.trust, errors=errors.get(name))
        parts[name] = replace(part, trust=trust, risk=risks.get(name))
    secure = old.training.secure and federation.hides_each_slice
    return replace(
        old,
        slices=dict(sorted((old.slices | with_same_as_now(model, federation).slices).items())),
        slices_differ=old.slices_differ or any(own.is_notable for own in adjustments.values()),
        training=replace(old.training, secure=secure, updates=old.training.updates + 1),
    )
