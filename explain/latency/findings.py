"""What the summary stage keeps in the model folder. None of it is a row or a named slice's."""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.federation.latency.model import LatencyModel

FINDINGS_FILE = "summaries.json"
METHODS = {"shap": "SHAP", "lime": "LIME", "rulefit": "RuleFit", "pdp": "PDP"}


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Rank(Stored):
    """One feature's place under one method. Rank 1 is the most important."""

    share: float
    rank: int
    certainty: float  # the share of bootstrap resamples that give the same rank


class Condition(Stored):
    feature: str
    above: float | None = None
    at_most: float | None = None
    among: list[str] | None = None  # in place of the bounds, for a column of text


class Term(Stored):
    """A row of the paper's RuleFit table. A linear term's one condition has no bounds."""

    type: Literal["linear", "rule"]
    conditions: list[Condition]
    coefficient: float
    support: float
    importance: float
    slices: int = 0  # how many suggested this rule or a near-duplicate of it
    merged: int = 0  # how many near-duplicates it stands for


class RuleTable(Stored):
    intercept: float
    terms: list[Term]  # the most important first
    fidelity: float | None  # R squared against the model, on rows that the fit did not see


class Curve(Stored):
    values: list[float]
    shares: list[float]  # of the rows, at each value
    predictions: list[float]


class Surface(Stored):
    features: tuple[str, str]
    values: tuple[list[float], list[float]]
    predictions: list[list[float]]  # first feature by second
    interaction: float


class ShapCells(Stored):
    """How many rows had about this value of a feature and about this SHAP value for it."""

    values: list[float]
    lows: list[float]
    highs: list[float]
    counts: list[int]


class Findings(Stored):
    importance: dict[str, dict[str, Rank]]  # method -> feature
    shap_base: float
    shap_mean_size: dict[str, float]  # the mean absolute SHAP value, in the target's unit
    shap_cells: dict[str, ShapCells]
    lime_median_r2: float
    rules: RuleTable
    unfiltered_rules: RuleTable
    curves: dict[str, Curve]
    surfaces: list[Surface]  # pairs of the most important features first

    @classmethod
    def of(cls, model: LatencyModel) -> "Findings":
        """Return the findings that are attached to a model."""
        if FINDINGS_FILE not in model.attachments:
            raise UserError(
                "the model holds no summaries from the slices; train it with `train_latency`, "
                "or finish its run by training again with `resume=True`"
            )
        try:
            return cls.model_validate_json(model.attachments[FINDINGS_FILE])
        except ValidationError as error:
            raise UserError(f"{FINDINGS_FILE} is damaged: {describe_invalid(error)}") from error

    def attached_to(self, model: LatencyModel) -> LatencyModel:
        """Return the model with these findings, which are then stored and shared with it."""
        content = self.model_dump_json().encode()
        return replace(model, attachments=model.attachments | {FINDINGS_FILE: content})
