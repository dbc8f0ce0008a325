"""JSON endpoints to predict, explain and advise."""

from dataclasses import asdict
from functools import cache, partial
from typing import Annotated, Any, TypeVar

import numpy as np
from flask import Blueprint, abort, request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.names import match_column
from fedslice.explain.console.folders import LATENCY_MODEL, Library, find_entry
from fedslice.explain.latency.advice import advise
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.questions import read_rows
from fedslice.explain.latency.report.writing import global_explanations, shap_json, with_nulls
from fedslice.federation.latency.model.rows import SlicedRows

MAX_REQUEST_BYTES = 2**21
MAX_ROWS_TO_PREDICT = 10_000
MAX_ROWS_TO_EXPLAIN = 100

Values = dict[str, float | str]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    model: str | None = None  # a folder's name; needed only when several models are served
    slice: str | None = None


class PredictQuestion(Question):
    rows: Annotated[list[Values], Field(min_length=1, max_length=MAX_ROWS_TO_PREDICT)]
    sla: float | str | None = None


class ExplainQuestion(Question):
    rows: Annotated[list[Values], Field(min_length=1, max_length=MAX_ROWS_TO_EXPLAIN)]


class AdviseQuestion(Question):
    given: Values
    sla: float | str
    prices: Values = {}


Asked = TypeVar("Asked", bound=Question)
LONGEST_ERROR = 500


def endpoints(library: Library) -> Blueprint:
    api = Blueprint("api", __name__, url_prefix="/api")

    def named(name: str | None) -> Explainer:
        models = [entry for entry in library.entries() if entry.kind is LATENCY_MODEL]
        entry = models[0] if name is None and len(models) == 1 else find_entry(models, name or "")
        if entry is None:
            served = ", ".join(each.name for each in models) or "none"
            raise UserError(f"model: name one of those served ({served})")
        explainer: Explainer = library.read(entry, lambda snapshot: snapshot.loaded)
        return explainer

    def asked(kind: type[Asked]) -> tuple[Asked, Explainer]:
        try:
            question = kind.model_validate_json(request.get_data())
        except ValidationError as error:
            raise UserError(describe_invalid(error)[:LONGEST_ERROR]) from error
        return question, named(question.model)

    @api.before_request
    def limit_size() -> None:
        # werkzeug silently cuts a chunked body off at its limit, so that is set one byte higher.
        request.max_content_length = MAX_REQUEST_BYTES + 1
        if len(request.get_data()) > MAX_REQUEST_BYTES:
            abort(413)

    @api.errorhandler(413)
    def refuse_size(_: Exception) -> tuple[dict[str, str], int]:
        return {"error": f"a request may hold at most {MAX_REQUEST_BYTES >> 20} MiB"}, 413

    @api.post("/predict")
    def predict() -> dict[str, Any]:
        question, explainer = asked(PredictQuestion)
        model, rows = explainer.model, _rows(question.rows, question.slice, explainer)
        gaps = model.out_of_range(rows)
        columns = {**vars(model.interval(rows)), "in_range": gaps == "", "out_of_range": gaps}
        answer = {name: values.tolist() for name, values in columns.items()}
        if question.sla is not None:
            answer["violation_probability"] = with_nulls(
                model.violation_probability(rows, question.sla)
            )
        return _about(explainer) | answer

    @api.post("/explain")
    def explain() -> dict[str, Any]:
        question, explainer = asked(ExplainQuestion)
        rows = _rows(question.rows, question.slice, explainer)
        found = [explainer.explain_row(rows.row(at)) for at in range(len(question.rows))]
        return _about(explainer) | {
            "sentences": [each.sentence for each in found],
            "in_range": [each.in_range for each in found],
            "shap": shap_json(explainer, explainer.contributions(rows), rows),
            "lime": {
                "effects": [each.lime.effects.tolist() for each in found],
                "r2": [each.lime.r2 for each in found],
            },
        }

    @api.get("/explain")
    def explain_model() -> dict[str, Any]:
        return global_explanations(named(request.args.get("model")))

    @api.post("/advise")
    def advice() -> dict[str, Any]:
        question, explainer = asked(AdviseQuestion)
        answer = advise(
            explainer.model, question.given, question.sla, question.prices, question.slice
        )
        return _about(explainer) | asdict(answer)

    @api.errorhandler(UserError)
    def refuse(error: UserError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    return api


def _rows(rows: list[Values], slice_name: str | None, explainer: Explainer) -> SlicedRows:
    """Read a request's rows. Each may name its own slice, under the model's slice column."""
    model, names = explainer.model, []
    if slice_name is not None:
        model.part_of(slice_name)
    slice_key = cache(partial(match_column, model.schema.slice_column or ""))
    for values in rows:
        key = slice_key(tuple(values))
        own = str(values.pop(key)) if key else model.default_slice
        names.append(slice_name or own)
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
    codes = np.array([code_of[name] for name in names])
    return SlicedRows(read_rows(rows, model.schema), list(code_of), codes)


def _about(explainer: Explainer) -> dict[str, Any]:
    return {"unit": explainer.model.schema.target.unit, "synthetic": explainer.model.synthetic}
