"""The plan of a private run. Whatever has no share of the budget here is not released."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.progress import StageProgress
from fedslice.federation.latency.data.holdout import RANDOM_ROWS
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.calibration import SCORE_EDGES, Calibration
from fedslice.federation.latency.model.forecaster import Forecaster
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.occupancy import PairGrids
from fedslice.federation.latency.model.records import (
    Errors,
    SlicePart,
    SliceTrust,
    TrainingRecord,
    verdicts,
)
from fedslice.federation.latency.model.regressor import Adjustment, Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.privacy.fitting import fit_privately
from fedslice.federation.latency.privacy.histograms import private_histograms
from fedslice.federation.latency.privacy.ledger import PrivacyLedger
from fedslice.federation.latency.privacy.releases import Noisy, Releases, Statistic
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import DEFAULT_DELTA, Settings
from fedslice.federation.latency.stages.calibrating import scores_of
from fedslice.federation.latency.stages.checkpoint import Checkpoint
from fedslice.federation.latency.stages.coverage import PairLayout
from fedslice.federation.latency.stages.fitting import FitState

_STAGE = "latency model"
# Of what each part has left. Some stays, for a round that is lost and for a run that is resumed.
_GRIDS_SHARE, _LEVELS_SHARE, _CALIBRATION_SHARE, _ERRORS_SHARE = 0.02, 0.3, 0.7, 0.8
_ROWS_PER_CELL = 300
_LOG_RATIO_EDGES = 0.1 * np.sinh(np.linspace(-5.5, 5.5, 46))
_COARSE_SCORE_EDGES = SCORE_EDGES[::10]
_DEVIATIONS = 2.5  # under which a noisy count is taken for none
_COUNT_WEIGHT = 0.15  # of the rows and the covered rows, beside the errors, which need it more


def train_privately(
    federation: Federation,
    schema: Schema,
    settings: Settings,
    checkpoint: Checkpoint,
    progress: StageProgress,
) -> LatencyModel:
    _refuse_text(schema)
    checkpoint.claim({"slices": federation.names})
    budget = PrivacyLedger(float(settings.epsilon or 0), settings.delta or DEFAULT_DELTA)
    ledger = checkpoint.state.ledger = checkpoint.state.ledger or budget
    releases = Releases(federation, checkpoint, ledger)

    *features, target = private_histograms(releases, schema)
    grids = _grids(releases, features)
    regressor = settings.architecture.untrained(features, target, settings.seed)
    state, rounds = checkpoint.get(_STAGE) or FitState.start(regressor), settings.fitting_rounds
    try:
        for state in fit_privately(releases, regressor, rounds, target.rows, state):  # noqa: B020
            checkpoint.record(_STAGE, state)
            progress(_STAGE, state.rounds_done, rounds)
    finally:
        checkpoint.save()
    regressor = regressor.with_weights(state.average_weights)

    adjustments = _levels(releases, regressor)
    unadjusted, adjusted = _calibrations(releases, regressor, grids, adjustments)
    forecasters = {
        name: Forecaster(regressor.adjusted(each), grids, adjusted)
        for name, each in adjustments.items()
    }
    errors = _errors(releases, forecasters, target)
    if schema.sizing_inputs:
        federation.notify("With `epsilon` no sizing model is trained, so there is no advice.")
    for sentence in verdicts(errors, ()):
        federation.notify(sentence)

    record = TrainingRecord(
        strategy=settings.strategy_name,
        network=settings.network,
        rounds=state.rounds_done,
        seed=settings.seed,
        secure=federation.hides_each_slice,
        curve=(),
        held_out=RANDOM_ROWS,
        epsilon=ledger.spent,
        delta=ledger.delta,
    )
    slices = {
        name: SlicePart(
            SliceTrust(name, left_out=federation.left_out.get(name)),
            adjustments.get(name, Adjustment()),
        )
        for name in sorted([*federation.names, *federation.left_out])
    }
    return LatencyModel(
        regressor=regressor,
        grids=grids,
        calibration=unadjusted,
        slice_calibration=adjusted,
        schema=replace(schema, time_column=None),
        histograms=tuple(features),
        target_histogram=target,
        errors=errors,
        training=record,
        sizing=None,
        slices_differ=any(each.is_notable for each in adjustments.values()),
        slices=slices,
    )


def _refuse_text(schema: Schema) -> None:
    for column in schema.features:
        if column.categories:
            raise UserError(
                f"`epsilon` cannot cover the text column '{column.name}', whose values are told "
                "in the open; give it as numbers, or leave it out of `features`"
            )


def _grids(releases: Releases, features: list[Histogram]) -> PairGrids:
    layout = PairLayout(features, _ROWS_PER_CELL)
    sensitivity = math.sqrt(len(layout.pairs))
    counts = releases.total_once("pairs", partial(_tally, layout), sensitivity, _GRIDS_SHARE)
    return layout.grids(_denoised(counts), min_rows=_DEVIATIONS * counts.deviation)


def _tally(layout: PairLayout, rows: Rows) -> IntArray:
    return layout.tally(rows.features)


def _denoised(counts: Noisy) -> FloatArray:
    return np.where(counts.values > _DEVIATIONS * counts.deviation, counts.values, 0)


def _levels(releases: Releases, regressor: Regressor) -> dict[str, Adjustment]:
    """Return each slice's level, from its noisy histogram of targets over predictions."""
    names = releases.federation.names
    if len(names) == 1 or regressor.scale.shift is None:
        return dict.fromkeys(names, Adjustment())
    told = releases.of_each_slice("validation", partial(_count_ratios, regressor), _LEVELS_SHARE)
    adjustments = {}
    for name, noisy in told.items():
        counts, own = _denoised(noisy), Adjustment()
        if counts.sum() > 4 * _DEVIATIONS * noisy.deviation:
            ratios = Histogram(_LOG_RATIO_EDGES[:-1], _LOG_RATIO_EDGES[1:], counts)
            own = Adjustment(float(f"{math.exp(ratios.quantile(np.array(0.5))):.3g}"))
        adjustments[name] = own if own.is_notable else Adjustment()
    return adjustments


def _count_ratios(regressor: Regressor, rows: Rows) -> IntArray:
    scale = regressor.scale
    residuals = scale.encode(rows.target) - scale.encode(regressor.predict(rows.features))
    ratios = np.clip(residuals * scale.spread, _LOG_RATIO_EDGES[0], _LOG_RATIO_EDGES[-1])
    return np.histogram(ratios, _LOG_RATIO_EDGES)[0]


def _calibrations(
    releases: Releases, regressor: Regressor, grids: PairGrids, adjustments: dict[str, Adjustment]
) -> list[Calibration]:
    """Return the calibrations without and with the slices' levels."""

    def statistic_for(name: str) -> Statistic:
        return partial(_count_scores, [regressor, regressor.adjusted(adjustments[name])], grids)

    noisy = releases.total("validation", statistic_for, math.sqrt(2), _CALIBRATION_SHARE)
    calibrations = []
    for counts in _denoised(noisy):
        below = np.interp(SCORE_EDGES, _COARSE_SCORE_EDGES, np.append(0, counts.cumsum()))
        calibrations.append(Calibration.of(np.diff(below)))
    return calibrations


def _count_scores(regressors: list[Regressor], grids: PairGrids, rows: Rows) -> IntArray:
    scores = (scores_of(regressor, grids, rows) for regressor in regressors)
    return np.array([np.histogram(each, _COARSE_SCORE_EDGES)[0] for each in scores])


def _errors(releases: Releases, forecasters: dict[str, Forecaster], target: Histogram) -> Errors:
    """Return the errors over all test rows, each counted as at most the target's range."""
    largest = float(target.highs[-1] - target.lows[0]) or 1.0
    weights = np.array([_COUNT_WEIGHT, _COUNT_WEIGHT, 1, 1])

    def statistic_for(name: str) -> Statistic:
        return partial(_sum_errors, forecasters[name], largest, weights)

    noisy = releases.total("test", statistic_for, float(np.linalg.norm(weights)), _ERRORS_SHARE)
    rows, covered, errors, squares = map(float, noisy.values / weights)
    rows = max(rows, 1)
    mae = max(errors, 0) / rows * largest
    mse = max(squares / rows * largest**2, mae**2)
    releases.federation.notify(
        "The errors are those of random rows, and carry noise: its standard deviation in the MAE "
        f"is {noisy.deviation / rows * largest:.2g}."
    )
    typical = target.quantile((np.arange(1000) + 0.5) / 1000)
    constant = float(np.abs(typical - np.median(typical)).mean())
    r2 = None if target.constant else 1 - mse / target.std**2
    return Errors(mae, mse**0.5, r2, round(rows), float(np.clip(covered / rows, 0, 1)), constant)


def _sum_errors(
    forecaster: Forecaster, largest: float, weights: FloatArray, rows: Rows
) -> FloatArray:
    interval = forecaster.interval(rows.features)
    covered = (interval.lower <= rows.target) & (rows.target <= interval.upper)
    errors = np.minimum(np.abs(interval.prediction - rows.target) / largest, 1)
    return np.asarray(weights * [len(rows), covered.sum(), errors.sum(), np.square(errors).sum()])
