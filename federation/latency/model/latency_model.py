"""A trained latency model. Using one needs neither Ray nor the slices' files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fedslice.common.arguments import as_path
from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.display import Displayable
from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.common.progress import note
from fedslice.common.table_like import TableLike, as_table, is_table
from fedslice.common.typed_table import Table
from fedslice.federation.latency.model import folder as stored
from fedslice.federation.latency.model.calibration import Calibration
from fedslice.federation.latency.model.forecaster import Forecaster
from fedslice.federation.latency.model.headroom import headroom
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.occupancy import PairGrids, feature_pairs
from fedslice.federation.latency.model.records import (
    Effort,
    Errors,
    SlicePart,
    SliceTrust,
    TrainingRecord,
)
from fedslice.federation.latency.model.regressor import Adjustment, Interval, Regressor
from fedslice.federation.latency.model.rows import SlicedRows
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.model.sizing import SizingModel

#: A table, matched by column name, or an array of shape (rows, features) in the model's units.
RowsLike: TypeAlias = "TableLike | ArrayLike | SlicedRows"

ALARMING_RISK = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class LatencyModel(Displayable):
    """A network that slices trained together, and a small part of its own for each.

    It holds no row of any slice. `train_latency` makes one, and `load_model` opens one.

    Methods take `rows` as a DataFrame, a path, one row as a Series or mapping, or an array of
    shape (rows, features). They answer for the slice `slice_name`; without one, for each row's
    own slice if the table has the model's slice column, and otherwise for a typical slice, with
    intervals wide enough for a row of any.

    Attributes
    ----------
    schema
        The target, the features and their units.
    errors
        The errors on all the slices' test rows.
    slices
        What is known of each slice, by name.
    training
        How the model was trained.
    """

    regressor: Regressor
    grids: PairGrids
    calibration: Calibration  # of rows whose slice is not known
    slice_calibration: Calibration  # of rows under their own slice's adjustment
    schema: Schema
    histograms: tuple[Histogram, ...]
    target_histogram: Histogram
    errors: Errors
    training: TrainingRecord
    sizing: SizingModel | None
    slices_differ: bool = False
    is_copy: bool = False  # made by `share`, so it may lack slices that the networks learnt from
    default_slice: str | None = None  # of a copy that was made for one slice
    effort: Effort | None = None  # of the run that has just returned it; it is not stored
    slices: dict[str, SlicePart] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)  # files that `explain` keeps here

    @property
    def synthetic(self) -> bool:
        """Whether the rows came from `latency synthesize`."""
        return self.schema.synthetic

    @property
    def trust(self) -> tuple[SliceTrust, ...]:
        """What each slice brought, and whether joining paid for it."""
        return tuple(part.trust for part in self.slices.values())

    def predict(self, rows: RowsLike, slice_name: str | None = None) -> FloatArray:
        """Predict the median of the target.

        Parameters
        ----------
        rows
            The rows to predict.
        slice_name
            The slice to answer for.

        Returns
        -------
        ndarray of shape (rows,)
            In the target's unit, with NaN for a row that has an empty cell.

        Raises
        ------
        UserError
            If the rows cannot be read, or the model has no such slice.
        """
        sliced = self.read(rows, slice_name)
        medians = np.empty(len(sliced.features))
        for name, own in sliced.groups():
            medians[own] = self.forecaster(name).regressor.predict(sliced.features[own])
        return medians

    def interval(self, rows: RowsLike, slice_name: str | None = None) -> Interval:
        """Predict the median and a 90% interval.

        Parameters
        ----------
        rows
            The rows to predict.
        slice_name
            The slice to answer for.

        Returns
        -------
        Interval
            The arrays `lower`, `prediction` and `upper`.

        Raises
        ------
        UserError
            If the rows cannot be read, or the model has no such slice.
        """
        return self._interval(self.read(rows, slice_name))

    def violation_probability(
        self, rows: RowsLike, sla: float | str | FloatArray, slice_name: str | None = None
    ) -> FloatArray:
        """Predict the probability that the target exceeds an SLA.

        Parameters
        ----------
        rows
            The rows to predict.
        sla
            A number in the target's unit, text such as `20ms`, or an array with one for each row.
        slice_name
            The slice to answer for.

        Returns
        -------
        ndarray of shape (rows,)
            For a row that is not in range it is NaN, unless a violation is the likelier outcome.

        Raises
        ------
        UserError
            If the rows or the SLA cannot be read, or the model has no such slice.
        """
        sliced = self.read(rows, slice_name)
        return self._risks(sliced, sla, self._gaps(sliced) == "")

    def headroom(
        self, rows: RowsLike, sla: float | str, slice_name: str | None = None
    ) -> FloatArray:
        """Predict how much more load each row's limits bear within an SLA, as `advise` would.

        Parameters
        ----------
        rows
            The rows, of which only the controls and the load count.
        sla
            The most that the 0.95 quantile may be: a number in the target's unit, or text.
        slice_name
            The slice to answer for. A row of no slice gets the least headroom of any; from a
            shared copy, which lacks some, it gets NaN if the slices differ.

        Returns
        -------
        ndarray of shape (rows,)
            In the load's unit, and negative where the SLA is at risk already. It counts only loads
            that were measured, and is NaN where those do not tell.

        Raises
        ------
        UserError
            If the rows or the SLA cannot be read, or the model has no controls and load.
        """
        if self.sizing is None:
            raise UserError("headroom needs `controls` and a `load` in training, and no `epsilon`")
        sliced, limit = self.read(rows, slice_name), self.schema.target.parse(sla, "`sla`")
        found = np.empty(len(sliced.features))
        for name, own in sliced.groups():
            is_unknown = self.is_copy if name is None else name not in self.served_slices
            points = sliced.features[own][:, self.schema.sizing_columns]
            slowest = self.sizing_adjustments(None if is_unknown else name).values()
            each = [headroom(self.sizing.adjusted(one), points, limit) for one in slowest]
            found[own] = np.nan if is_unknown and self.slices_differ else np.min(each, axis=0)
        return found

    def in_range(self, rows: RowsLike) -> BoolArray:
        """Tell whether rows like these were measured.

        Parameters
        ----------
        rows
            The rows to judge.

        Returns
        -------
        ndarray of shape (rows,)
            Where it is false, trust neither the prediction nor the interval.

        Raises
        ------
        UserError
            If the rows cannot be read.
        """
        return np.asarray(self.out_of_range(rows) == "")

    def out_of_range(self, rows: RowsLike) -> NDArray[np.object_]:
        """Name the column, or the two together, by which each row is unlike those measured.

        Parameters
        ----------
        rows
            The rows to judge.

        Returns
        -------
        ndarray of shape (rows,)
            Text such as `n` or `ram_limit and n`, which is empty for a row in range.

        Raises
        ------
        UserError
            If the rows cannot be read.
        """
        return self._gaps(self.read(rows))

    def predict_table(
        self, rows: TableLike, sla: float | str | None = None, slice_name: str | None = None
    ) -> pd.DataFrame:
        """Return a table with the model's answers beside each row.

        Parameters
        ----------
        rows
            A DataFrame or a path.
        sla
            A number in the target's unit, or text such as `20ms`.
        slice_name
            The slice to answer for.

        Returns
        -------
        DataFrame
            Every row and column, with `prediction`, `lower`, `upper`, `in_range`, with an `sla`
            also `violation_probability` and, given controls and a load, `headroom`; and
            `out_of_range`. A column that had one of these names gains the prefix `input_`.

        Raises
        ------
        UserError
            If the rows or the SLA cannot be read, or the model has no such slice.
        """
        table = as_table(rows)
        sliced = self.read(table, slice_name)
        interval, gaps = self._interval(sliced), self._gaps(sliced)
        added: dict[str, Any] = {
            "prediction": interval.prediction,
            "lower": interval.lower,
            "upper": interval.upper,
            "in_range": gaps == "",
        }
        if sla is not None:
            added["violation_probability"] = self._risks(sliced, sla, added["in_range"])
        if sla is not None and self.sizing:
            added["headroom"] = self.headroom(sliced, sla)
        added["out_of_range"] = gaps

        renamed = {name: f"input_{name}" for name in added}
        while clashes := [name for name, new in renamed.items() if new in table.columns]:
            renamed |= {name: f"input_{renamed[name]}" for name in clashes}
        numeric = (*self.schema.measured_features, self.schema.target)
        return (
            table.with_decimal_points(each.name for each in numeric)
            .rename(columns=renamed)
            .assign(**added)
        )

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the model to a folder.

        Parameters
        ----------
        folder
            Where to write it.
        force
            Replace a model that the folder already holds.

        Raises
        ------
        UserError
            If the folder is taken, or cannot be written.
        """
        stored.save(self, as_path("folder", folder), force=force)

    def share(self, slice_name: str | None = None) -> "LatencyModel":
        """Return a copy that describes no slice but the one named.

        Parameters
        ----------
        slice_name
            The slice that the copy is for, and then answers for by default.

        Returns
        -------
        LatencyModel
            With the shared networks and explanations, and only that slice's part.

        Raises
        ------
        UserError
            If the model has no such slice.
        """
        return replace(
            self,
            histograms=tuple(each.without_thin_bins() for each in self.histograms),
            target_histogram=self.target_histogram.without_thin_bins(),
            is_copy=True,
            default_slice=slice_name,
            slices={} if slice_name is None else {slice_name: self.part_of(slice_name)},
        )

    def part_of(self, slice_name: str) -> SlicePart:
        """Return a slice's part, or refuse a name that is not among `served_slices`."""
        if slice_name not in self.served_slices:
            known = ", ".join(self.served_slices) or "none"
            raise UserError(f"the model has no slice '{slice_name}'; it has {known}")
        return self.slices[slice_name]

    @property
    def served_slices(self) -> list[str]:
        """The slices that the model can answer for."""
        return [name for name, part in self.slices.items() if not part.trust.left_out]

    def forecaster(self, slice_name: str | None) -> Forecaster:
        """Return what predicts for one slice, or for a typical one if it is not known."""
        if slice_name not in self.served_slices:
            return Forecaster(self.regressor, self.grids, self.calibration)
        part = self.slices[str(slice_name)]
        calibration = replace(self.slice_calibration, own_bounds=part.score_bounds)
        return Forecaster(self.regressor.adjusted(part.adjustment), self.grids, calibration)

    def sizing_adjustments(self, slice_name: str | None) -> dict[str | None, Adjustment]:
        """Return a slice's part of the sizing model, or those of all that may be the slowest."""
        names = self.served_slices if slice_name is None else [slice_name]
        adjustments = {name: self.part_of(name).sizing_adjustment for name in names}
        # Of the slices that have only a level, none is ever slower than the highest.
        plain = [name for name, own in adjustments.items() if not own.biases]
        faster = sorted(plain, key=lambda name: -adjustments[name].level)[1:]
        slowest: dict[str | None, Adjustment] = {
            name: own for name, own in adjustments.items() if name not in faster
        }
        return slowest or {None: Adjustment()}

    def read(self, rows: RowsLike, slice_name: str | None = None) -> SlicedRows:
        """Return rows as an array, with the slice that each is to be answered for."""
        if isinstance(rows, SlicedRows):
            return rows
        if is_table(rows):
            rows = as_table(rows)
        features, column = self.schema.feature_array(rows), self.schema.slice_column
        if slice_name is not None:
            self.part_of(slice_name)
        elif column and isinstance(rows, Table) and match_column(column, rows.columns):
            codes, names = rows.text(column).factorize()
            return SlicedRows(features, [str(name) for name in names], codes)
        name = slice_name or self.default_slice
        if name is None and column and self.slices_differ and isinstance(rows, Table):
            note(f"The rows have no column '{column}', so they are answered for a typical slice.")
        return SlicedRows(features, [name], np.zeros(len(features), int))

    def background(self, rows: int = 100, seed: int = 0) -> FloatArray:
        """Return made-up rows that follow each feature's histogram, as a sample for explainers."""
        rng, shares = np.random.default_rng(seed), (np.arange(rows) + 0.5) / rows
        return np.column_stack([rng.permutation(each.quantile(shares)) for each in self.histograms])

    def trust_table(self) -> pd.DataFrame:
        """Return a row for each slice, with its level, its errors, and those that it has alone."""
        rows = {
            name: {
                "rows": part.trust.rows,
                "level": part.adjustment.level,
                "mae": part.trust.errors and part.trust.errors.mae,
                "mae_alone": part.trust.mae_alone,
                "coverage": part.trust.coverage,
                "distance": part.trust.distance,
            }
            for name, part in self.slices.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("slice")

    def _display(self) -> tuple[str, pd.DataFrame | None]:
        target, errors = self.schema.target, self.errors
        mae = f"{errors.mae:.3g} {target.unit}".strip()
        text = (
            f"A model of {target.name} from {', '.join(self.schema.feature_names)}.\n"
            f"Test MAE {mae}; its 90% intervals hold {errors.coverage:.0%}."
        )
        return text, self.trust_table() if self.slices else None

    def _interval(self, sliced: SlicedRows) -> Interval:
        bounds = np.empty((3, len(sliced.features)))
        for name, own in sliced.groups():
            found = self.forecaster(name).interval(sliced.features[own])
            bounds[:, own] = found.lower, found.prediction, found.upper
        return Interval(*bounds)

    def _risks(
        self, sliced: SlicedRows, sla: float | str | FloatArray, in_range: BoolArray
    ) -> FloatArray:
        if not isinstance(sla, np.ndarray):
            sla = np.full(len(in_range), self.schema.target.parse(sla, "`sla`"))
        if sla.shape != in_range.shape:
            raise UserError(f"`sla` has shape {sla.shape}, and there are {len(in_range)} rows")
        risks = np.empty(len(in_range))
        for name, own in sliced.groups():
            risks[own] = self.forecaster(name).share_above(sliced.features[own], sla[own])
        return np.where(in_range | (risks >= ALARMING_RISK), risks, np.nan)

    def _gaps(self, sliced: SlicedRows) -> NDArray[np.object_]:
        names = self.schema.feature_names
        pairs = (dict.fromkeys(pair) for pair in feature_pairs(len(names)))
        blamed = [" and ".join(names[feature] for feature in pair) for pair in pairs]
        gaps = np.array([*blamed, ""], dtype=object)[self.grids.gaps(sliced.features)]
        if self.slices_differ:
            for name, own in sliced.groups():
                if name is not None and name not in self.served_slices:
                    gaps[own] = self.schema.slice_column
        return gaps


def require_model(model: object) -> None:
    if not isinstance(model, LatencyModel):
        raise UserError(
            f"`model` must be a LatencyModel, not {type(model).__name__}; "
            "`load_model` opens a stored one"
        )


def load_model(folder: str | Path) -> LatencyModel:
    """Open a stored latency model.

    Parameters
    ----------
    folder
        What `LatencyModel.save` or `fedslice latency train` wrote, in this release or an earlier.

    Returns
    -------
    LatencyModel
        The model.

    Raises
    ------
    UserError
        If the folder holds no model, a damaged one, or one from a newer release.
    """
    return stored.load(LatencyModel, as_path("folder", folder))
