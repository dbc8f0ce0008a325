"""The console's pages for a latency model."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import urlencode

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.console.pages import Context, Fields, Page, ResultFolder
from fedslice.explain.latency.advice import advise, measured_options, sizing_of, unit_prices
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.questions import read_number, read_row, read_values
from fedslice.explain.latency.report.sections import section_context
from fedslice.explain.latency.words import with_unit


def latency_source(name: str, explainer: Explainer) -> ResultFolder:
    model, schema = explainer.model, explainer.model.schema
    sla = {"sla": _typed(explainer.usual_sla)}
    example = dict(zip(schema.feature_names, explainer.example_row, strict=True))
    slices = {each.name: each.name for each in model.trust if not each.left_out}
    pages = [
        Page("slices", "Slices", "latency/slices_page.html", _sla, sla),
        Page(
            "prediction",
            "Prediction",
            "latency/prediction_page.html",
            partial(_prediction, explainer),
            {**_as_fields(example), "slice": "", **sla},
            {"slice_options": {"": "any", **slices}},
        ),
        *([_what_if_page(explainer, example, sla)] if model.sizing else []),
        Page(
            "explanations",
            "Explanations",
            "latency/explanations_page.html",
            context={"supplied": None},
        ),
    ]
    shared = {
        "sla_label": with_unit("SLA", schema.target),
        "sla_steps": _rounded(model.target_histogram.spaced(80), 2),
    }
    return ResultFolder(name, "latency model", pages, section_context(explainer) | shared)


def _what_if_page(explainer: Explainer, example: Mapping[str, float], sla: Fields) -> Page:
    sizing = sizing_of(explainer.model)
    steps = dict(zip(sizing.inputs, (_rounded(each, 6) for each in sizing.settings), strict=True))
    start = _as_fields({name: example[name] for name in sizing.inputs})
    prices = {f"price.{name}": "" for name in sizing.inputs[:-1]}
    return Page(
        "what-if",
        "What if",
        "latency/what_if_page.html",
        partial(_what_if, explainer),
        {**start, **sla, **prices},
        {"steps": steps, "advice_prices": unit_prices(explainer.model, {}, {})},
    )


def _sla(fields: Fields) -> dict[str, float]:
    return {"sla": read_number(fields["sla"], "SLA")}


def _prediction(explainer: Explainer, fields: Fields) -> Context:
    model, slice_name = explainer.model, fields["slice"] or None
    row = read_row(_under("x.", fields), model.schema)
    risk = model.violation_probability(row[None], _sla(fields)["sla"], slice_name)
    return {"found": explainer.explain_row(row, slice_name), "risk": float(risk[0])}


def _what_if(explainer: Explainer, fields: Fields) -> Context:
    model, sizing, sla = explainer.model, sizing_of(explainer.model), _sla(fields)["sla"]
    setting = read_values(_under("x.", fields).items(), model.schema, sizing.inputs)
    *controls, load = sizing.inputs
    prices = {name: text for name, text in _under("price.", fields).items() if text.strip()}
    advice = advise(model, {load: setting[load]}, sla, prices)
    outcome = measured_options(sizing, setting)
    return {
        "sla": sla,
        "setting": setting,
        "outcome": outcome if len(outcome.settings) else None,
        "capacity": advise(model, {name: setting[name] for name in controls}, sla),
        "advice": advice,
        "advised_query": urlencode({**fields, **_as_fields(advice.recommendation or {})}),
    }


def _under(prefix: str, fields: Fields) -> dict[str, str]:
    """Columns have a prefix, since a user's may well be called `sla` or `slice`."""
    return {
        key.removeprefix(prefix): text for key, text in fields.items() if key.startswith(prefix)
    }


def _as_fields(values: Mapping[str, float]) -> dict[str, str]:
    return {f"x.{name}": _typed(value) for name, value in values.items()}


def _typed(value: float) -> str:
    return np.format_float_positional(value, 12, fractional=False, trim="-")


def _rounded(values: FloatArray, digits: int) -> list[float]:
    return sorted({float(f"{value:.{digits}g}") for value in values})
