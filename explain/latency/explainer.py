"""A trained model with all that it takes to explain it, read from its folder alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray
from fedslice.common.display import Displayable
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.explain.latency import words
from fedslice.explain.latency.findings import FINDINGS_FILE, METHODS, Findings
from fedslice.explain.latency.methods.lime_fit import FeatureRanges, LocalFit, local_fit
from fedslice.explain.latency.methods.shap_values import (
    BACKGROUND_ROWS,
    Contributions,
    contributions,
)
from fedslice.explain.latency.typical import typical_row
from fedslice.federation.latency.model import LatencyModel, load_model
from fedslice.federation.latency.model.latency_model import RowsLike, require_model
from fedslice.federation.latency.model.records import SliceTrust

NOTABLE_SHARE = 0.1  # of the largest contribution, for another to be worth a mention


@dataclass(frozen=True, repr=False)
class RowExplanation(Displayable):
    """Why one row has its prediction. `base` plus the `shap` values is that prediction."""

    features: tuple[str, ...]
    row: FloatArray
    slice_name: str | None
    prediction: float
    lower: float
    upper: float
    out_of_range: str  # the columns by which the row is unlike those measured, if any
    base: float  # the mean prediction for drawn rows, in the row's slice if it has one
    shap: FloatArray
    lime: LocalFit
    sentence: str

    @property
    def in_range(self) -> bool:
        return not self.out_of_range

    def _display(self) -> tuple[str, pd.DataFrame]:
        doubt = "" if self.in_range else f"\nNothing like its {self.out_of_range} was measured."
        columns = {"shap": self.shap, "lime": self.lime.effects}
        return self.sentence + doubt, pd.DataFrame(columns, index=list(self.features))


@dataclass(frozen=True, repr=False)
class Explainer(Displayable):
    """Explains a latency model, with neither Ray nor the slices' tables.

    Parameters
    ----------
    model
        What `train_latency` or `load_model` returns.
    seed
        For LIME's neighbours, and for SHAP's orders where there are over eight features.

    Raises
    ------
    UserError
        If `model` is not a latency model.
    """

    model: LatencyModel
    seed: int = 0

    def __post_init__(self) -> None:
        require_model(self.model)

    @classmethod
    def load(cls, folder: str | Path, seed: int = 0) -> "Explainer":
        """Open a stored model to explain it.

        Parameters
        ----------
        folder
            The model's folder.
        seed
            As for `Explainer`.

        Returns
        -------
        Explainer
            For that model.

        Raises
        ------
        UserError
            If the folder holds no model, or a damaged one.
        """
        return cls(load_model(folder), seed)

    @cached_property
    def findings(self) -> Findings:
        """What the slices summed up of the shared network: importances, rules and curves."""
        return Findings.of(self.model)

    @cached_property
    def background(self) -> FloatArray:
        """Drawn from the shared histograms, and the same that the slices' summaries used."""
        return self.model.background(BACKGROUND_ROWS)

    @cached_property
    def ranges(self) -> FeatureRanges:
        return FeatureRanges.of(self.model)

    @cached_property
    def usual_sla(self) -> float:
        """A round SLA that about three in four measurements meet, until the user names one."""
        return float(f"{self.model.target_histogram.quantile(np.array(0.75)):.1g}")

    @cached_property
    def example_row(self) -> FloatArray:
        """A made-up row that is typical as a whole."""
        return typical_row(self.model)

    def contributions(
        self, rows: RowsLike, progress: Progress | None = None, *, slice_name: str | None = None
    ) -> Contributions:
        """Return every row's SHAP values.

        Parameters
        ----------
        rows
            A table, or an array of shape (rows, features).
        progress
            Called with the rows done and the rows in all.
        slice_name
            The slice to answer for. By default each row's own, as in `LatencyModel.predict`.

        Returns
        -------
        Contributions
            Whose `as_explanation` suits `shap.plots`.

        Raises
        ------
        UserError
            If the rows cannot be read, or the model has no such slice.
        """
        sliced, done = self.model.read(rows, slice_name), 0
        values, bases = np.empty(sliced.features.shape), np.empty(len(sliced.names))

        def advance(more: int, _: int) -> None:
            if progress:
                progress(done + more, len(values))

        for code, (name, own) in enumerate(sliced.groups()):
            regressor = self.model.forecaster(name).regressor
            found = contributions(
                regressor, sliced.features[own], self.background, self.seed, advance
            )
            values[own], bases[code], done = found.values, found.base, done + len(own)
        if len(set(bases)) == 1:
            return Contributions(sliced.features, float(bases[0]), values)
        typical = float(self.model.regressor.predict(self.background).mean())
        return Contributions(sliced.features, typical, values, bases[sliced.codes] - typical)

    def explain_row(self, row: RowsLike, slice_name: str | None = None) -> RowExplanation:
        """Explain one prediction in a sentence, and by SHAP and LIME.

        Parameters
        ----------
        row
            A Series, a mapping, a table of one row, or an array of the features.
        slice_name
            The slice to answer for. By default the row's own, as in `LatencyModel.predict`.

        Returns
        -------
        RowExplanation
            The prediction, its interval, and each feature's part in it.

        Raises
        ------
        UserError
            If it is not one whole row, or the model has no such slice.
        """
        if isinstance(row, np.ndarray | list | tuple):
            row = np.atleast_2d(row)
        sliced = self.model.read(row, slice_name)
        if len(sliced.features) != 1 or np.isnan(sliced.features).any():
            raise UserError("`row` must be one row, with a value for every feature")
        (values,), (name,) = sliced.features, sliced.names
        forecaster = self.model.forecaster(name)
        interval = forecaster.interval(sliced.features)
        shap = contributions(forecaster.regressor, sliced.features, self.background, self.seed)
        prediction = float(interval.prediction[0])
        name = name if name in self.model.served_slices else None
        return RowExplanation(
            features=self.model.schema.feature_names,
            row=values,
            slice_name=name,
            prediction=prediction,
            lower=float(interval.lower[0]),
            upper=float(interval.upper[0]),
            out_of_range=self.model.out_of_range(sliced)[0],
            base=shap.base,
            shap=shap.values[0],
            lime=local_fit(forecaster.regressor.predict, values, self.ranges, self.seed),
            sentence=self._sentence(values, prediction, shap, name),
        )

    def _sentence(
        self, row: FloatArray, prediction: float, shap: Contributions, slice_name: str | None
    ) -> str:
        schema, values = self.model.schema, shap.values[0]
        opening = (
            f"The predicted {schema.target.label} is {words.amount(prediction, schema.target)}, "
            f"against a baseline of {words.amount(shap.base, schema.target)}"
        )
        if self.model.slices_differ:
            opening += f" for {slice_name or 'a typical slice'}"
        causes = [
            f"{words.setting(schema, {schema.feature_names[index]: row[index]}, 4)} "
            f"{'adds' if values[index] > 0 else 'saves'} "
            f"{words.amount(abs(values[index]), schema.target, 2)}"
            for index in np.argsort(-np.abs(values))[:3]
            if abs(values[index]) > NOTABLE_SHARE * np.abs(values).max()
        ]
        return f"{opening}: {words.listed(causes)}." if causes else f"{opening}."

    def risks(self, sla: float) -> dict[str, float]:
        """Return the share of each slice's traffic expected to break the SLA, highest first."""
        curves = {name: part.risk for name, part in self.model.slices.items() if part.risk}
        risks = {name: float(np.interp(sla, at.slas, at.shares)) for name, at in curves.items()}
        return dict(sorted(risks.items(), key=lambda item: -item[1]))

    def slices_by_risk(self, sla: float) -> list[SliceTrust]:
        risks = self.risks(sla)
        return sorted(self.model.trust, key=lambda each: -risks.get(each.name, -1))

    def _display(self) -> tuple[str, pd.DataFrame | None]:
        text = f"Explains a model of {self.model.schema.target.name}."
        if FINDINGS_FILE not in self.model.attachments:
            return text, None
        shares = {
            METHODS[method]: {name: rank.share for name, rank in ranks.items()}
            for method, ranks in self.findings.importance.items()
        }
        table = pd.DataFrame(shares).sort_values("SHAP", ascending=False)
        return f"{text} Each feature's share of importance:", table
