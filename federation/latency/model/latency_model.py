"""A trained latency model. Using one needs neither Ray nor the slices' files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.calibration import Calibration, ScoreScale
from fedslice.federation.latency.model.folder import read_folder, write_folder
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.occupancy import PairGrids
from fedslice.federation.latency.model.records import Errors, SliceTrust, TrainingRecord
from fedslice.federation.latency.model.regressor import Interval, Regressor
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.model.sizing import SizingModel


@dataclass(frozen=True)
class Forecaster:
    """The part of a model that turns rows into intervals and probabilities.

    Arrays of features have shape (rows, features). A row with a NaN gives NaN.
    """

    regressor: Regressor
    grids: PairGrids
    calibration: Calibration

    def predict(self, features: FloatArray) -> FloatArray:
        """The median, in the target's unit."""
        return self.regressor.predict(features)

    def embed(self, features: FloatArray) -> FloatArray:
        return self.regressor.embed(features)

    def head(self, embedded: FloatArray) -> FloatArray:
        return self.regressor.head(embedded)

    def interval(self, features: FloatArray, slice_name: str | None = None) -> Interval:
        """90% intervals, calibrated on one slice's rows if it is named, and else on everyone's."""
        self._check_slice(slice_name)
        spread, scale = ScoreScale.of(self.regressor, self.grids, features), self.regressor.scale
        low, high = self.calibration.bounds(slice_name)
        return Interval(
            lower=scale.decode_capped(spread.median + low * spread.below),
            prediction=scale.decode_capped(spread.median),
            upper=scale.decode(spread.median + high * spread.above),
        )

    def violation_probability(
        self, features: FloatArray, sla: float | FloatArray, slice_name: str | None = None
    ) -> FloatArray:
        """The probability that the target exceeds `sla`, which broadcasts against (rows,)."""
        self._check_slice(slice_name)
        spread = ScoreScale.of(self.regressor, self.grids, features)
        scores = spread.score(self.regressor.scale.encode(np.array(sla, float)))
        return self.calibration.share_above(scores, slice_name)

    def in_range(self, features: FloatArray) -> BoolArray:
        """Whether every pair of a row's values was measured together."""
        return self.grids.covers(features)

    def _check_slice(self, name: str | None) -> None:
        known = self.calibration.slice_bounds
        if name is not None and name not in known:
            raise UserError(f"the model has no slice '{name}'; it has {', '.join(known)}")


@dataclass(frozen=True)
class LatencyModel(Forecaster):
    """A forecaster with everything that explains it. It holds no row of any slice."""

    schema: Schema
    histograms: tuple[Histogram, ...]
    target_histogram: Histogram
    errors: Errors
    trust: tuple[SliceTrust, ...]
    training: TrainingRecord
    sizing: SizingModel | None
    summaries: dict[str, Any] = field(default_factory=dict)

    @property
    def synthetic(self) -> bool:
        return self.schema.synthetic

    def background(self, rows: int = 100, seed: int = 0) -> FloatArray:
        """Made-up rows that follow each feature's histogram, for explainers that need a sample."""
        rng, shares = np.random.default_rng(seed), (np.arange(rows) + 0.5) / rows
        return np.column_stack([rng.permutation(each.quantile(shares)) for each in self.histograms])


def save_model(model: LatencyModel, folder: Path) -> None:
    write_folder(model, folder)


def load_model(folder: Path) -> LatencyModel:
    return read_folder(LatencyModel, folder)
