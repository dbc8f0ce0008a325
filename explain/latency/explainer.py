"""A trained model with all that it takes to explain it, read from its folder alone."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency import words
from fedslice.explain.latency.findings import Findings
from fedslice.explain.latency.methods.lime_fit import FeatureRanges, LocalFit, local_fit
from fedslice.explain.latency.methods.shap_values import (
    BACKGROUND_ROWS,
    Contributions,
    Progress,
    contributions,
)
from fedslice.federation.latency.model import LatencyModel, load_model
from fedslice.federation.latency.model.records import SliceTrust

NOTABLE_SHARE = 0.1  # of the largest contribution, for another to be worth a mention


@dataclass(frozen=True)
class RowExplanation:
    row: FloatArray
    prediction: float
    lower: float
    upper: float
    in_range: bool
    base: float
    shap: FloatArray
    lime: LocalFit
    sentence: str


@dataclass(frozen=True)
class Explainer:
    model: LatencyModel
    findings: Findings
    seed: int = 0

    @classmethod
    def load(cls, folder: Path, seed: int = 0) -> "Explainer":
        model = load_model(folder)
        return cls(model, Findings.of(model, folder), seed)

    @cached_property
    def background(self) -> FloatArray:
        """Drawn from the shared histograms, and the same that the slices' summaries used."""
        return self.model.background(BACKGROUND_ROWS)

    @cached_property
    def ranges(self) -> FeatureRanges:
        return FeatureRanges.of(self.model.histograms)

    @cached_property
    def usual_sla(self) -> float:
        """A round SLA that about three in four measurements meet, until the user names one."""
        return float(f"{self.model.target_histogram.quantile(np.array(0.75)):.1g}")

    @cached_property
    def example_row(self) -> FloatArray:
        """A made-up row like measured ones, whose prediction is near the usual SLA."""
        rows = self.model.background(2000)
        for column, histogram in zip(rows.T, self.model.histograms, strict=True):
            if (width := np.ptp(histogram.span)) > 0 and histogram.levels is None:
                column[:] = column.round(2 - int(np.floor(np.log10(width))))
        oddness = np.abs(rows - np.median(rows, axis=0)) / np.maximum(self.ranges.deviation, 1e-300)
        nearness = np.abs(self.model.predict(rows) - self.usual_sla).argsort().argsort() // 100
        best: FloatArray = rows[
            np.lexsort([oddness.sum(1), nearness, ~self.model.in_range(rows)])[0]
        ]
        return best

    def contributions(self, rows: FloatArray, progress: Progress | None = None) -> Contributions:
        return contributions(self.model, rows, self.background, self.seed, progress)

    def explain_row(self, row: FloatArray, slice_name: str | None = None) -> RowExplanation:
        interval = self.model.interval(row[None], slice_name)
        shap = self.contributions(row[None])
        prediction = float(interval.prediction[0])
        return RowExplanation(
            row=row,
            prediction=prediction,
            lower=float(interval.lower[0]),
            upper=float(interval.upper[0]),
            in_range=bool(self.model.in_range(row[None])[0]),
            base=shap.base,
            shap=shap.values[0],
            lime=local_fit(self.model.predict, row, self.ranges, self.seed),
            sentence=self._sentence(row, prediction, shap),
        )

    def _sentence(self, row: FloatArray, prediction: float, shap: Contributions) -> str:
        schema, values = self.model.schema, shap.values[0]
        opening = (
            f"The predicted {schema.target.label} is {words.amount(prediction, schema.target)}, "
            f"against {words.amount(shap.base, schema.target)} on average"
        )
        causes = [
            f"{words.setting(schema, {schema.feature_names[index]: row[index]}, 4)} "
            f"{'adds' if values[index] > 0 else 'saves'} "
            f"{words.amount(abs(values[index]), schema.target, 2)}"
            for index in np.argsort(-np.abs(values))[:3]
            if abs(values[index]) > NOTABLE_SHARE * np.abs(values).max()
        ]
        return f"{opening}: {words.listed(causes)}." if causes else f"{opening}."

    def risks(self, sla: float) -> dict[str, float]:
        """The share of each slice's traffic expected to break the SLA, the highest first."""
        slas, curves = self.findings.slas, self.findings.risks
        risks = {name: float(np.interp(sla, slas, curve)) for name, curve in curves.items()}
        return dict(sorted(risks.items(), key=lambda item: -item[1]))

    def slices_by_risk(self, sla: float) -> list[SliceTrust]:
        risks = self.risks(sla)
        return sorted(self.model.trust, key=lambda each: -risks.get(each.name, -1))
