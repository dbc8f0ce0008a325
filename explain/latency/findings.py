"""What the summary stage keeps in the model folder. None of it is a row or a raw value."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.storage import check_format_version
from fedslice.federation.latency.model import LatencyModel

FORMAT_VERSION = 1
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
    format_version: int = FORMAT_VERSION
    importance: dict[str, dict[str, Rank]]  # method -> feature
    shap_base: float
    shap_mean_size: dict[str, float]  # the mean absolute SHAP value, in the target's unit
    shap_cells: dict[str, ShapCells]
    lime_median_r2: float
    rules: RuleTable
    unfiltered_rules: RuleTable
    curves: dict[str, Curve]
    surfaces: list[Surface]  # pairs of the most important features first
    slas: list[float]
    risks: dict[str, list[float]]  # slice -> the share of its traffic expected to break each SLA

    @classmethod
    def of(cls, model: LatencyModel, folder: Path = Path()) -> "Findings":
        source = folder / "summaries.json"
        if not model.summaries:
            raise UserError(
                f"{source} holds no summaries from the slices; "
                "finish the run with `fedslice latency train --resume`"
            )
        check_format_version(model.summaries.get("format_version"), FORMAT_VERSION, source)
        try:
            return cls.model_validate(model.summaries)
        except ValidationError as error:
            raise UserError(f"{source} is damaged: {describe_invalid(error)}") from error
