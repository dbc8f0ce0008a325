"""The console's pages for a latency model."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import urlencode

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.console.pages import Context, Fields, Page, ResultFolder
from fedslice.explain.latency.advice import advise, unit_prices
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.options import Sizer, sizing_of
from fedslice.explain.latency.questions import read_row, read_values
from fedslice.explain.latency.report.sections import section_context
from fedslice.explain.latency.report.writing import with_nulls
from fedslice.explain.latency.words import category, feature, with_unit
from fedslice.federation.latency.model.schema import Schema


def latency_source(name: str, explainer: Explainer) -> ResultFolder:
    model, schema = explainer.model, explainer.model.schema
    sla = {"sla": _typed(explainer.usual_sla)}
    example = dict(zip(schema.feature_names, explainer.example_row, strict=True))
    pages = [
        Page("slices", "Slices", "latency/slices_page.html", partial(_sla, explainer), sla),
        Page(
            "prediction",
            "Prediction",
            "latency/prediction_page.html",
            partial(_prediction, explainer),
            {**_as_fields(schema, example), "slice": "", **sla},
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
        "slice_options": {"": model.default_slice or "any", **{n: n for n in model.served_slices}},
        "category_options": {
            c.name: {text: text for text in c.categories} for c in schema.features
        },
        "sla_label": with_unit("SLA", schema.target),
        "sla_steps": _rounded(model.target_histogram.spaced(80), 2),
    }
    return ResultFolder(name, "latency model", pages, section_context(explainer) | shared)


def _what_if_page(explainer: Explainer, example: Mapping[str, float], sla: Fields) -> Page:
    sizing = sizing_of(explainer.model)
    steps = dict(zip(sizing.inputs, (_rounded(each, 6) for each in sizing.settings), strict=True))
    start = _as_fields(explainer.model.schema, {name: example[name] for name in sizing.inputs})
    prices = {f"price.{name}": "" for name in sizing.inputs[:-1]}
    return Page(
        "what-if",
        "What if",
        "latency/what_if_page.html",
        partial(_what_if, explainer),
        {**start, "slice": "", **sla, **prices},
        {"steps": steps, "advice_prices": unit_prices(explainer.model, {}, {})},
    )


def _sla(explainer: Explainer, fields: Fields) -> dict[str, float]:
    return {"sla": explainer.model.schema.target.parse(fields["sla"], "SLA")}


def _prediction(explainer: Explainer, fields: Fields) -> Context:
    model, slice_name = explainer.model, fields["slice"] or None
    row = read_row(_under("x.", fields), model.schema)
    risk = model.violation_probability(row[None], _sla(explainer, fields)["sla"], slice_name)
    return {"found": explainer.explain_row(row, slice_name), "risk": with_nulls(risk)[0]}


def _what_if(explainer: Explainer, fields: Fields) -> Context:
    model, slice_name, sla = (
        explainer.model,
        fields["slice"] or None,
        _sla(explainer, fields)["sla"],
    )
    sizer = Sizer(model, slice_name)
    sizing = sizer.shared
    setting = read_values(_under("x.", fields).items(), model.schema, sizing.inputs)
    *controls, load = sizing.inputs
    prices = {name: text for name, text in _under("price.", fields).items() if text.strip()}
    advice = advise(model, {load: setting[load]}, sla, prices, slice_name)
    outcome = sizer.measured(setting)
    return {
        "sla": sla,
        "sizer": sizer,
        "setting": setting,
        "outcome": outcome if len(outcome.settings) else None,
        "capacity": advise(
            model, {name: setting[name] for name in controls}, sla, None, slice_name
        ),
        "advice": advice,
        "advised_query": urlencode(
            {**fields, **_as_fields(model.schema, advice.recommendation or {})}
        ),
    }


def _under(prefix: str, fields: Fields) -> dict[str, str]:
    """Columns have a prefix, since a user's may well be called `sla` or `slice`."""
    return {
        key.removeprefix(prefix): text for key, text in fields.items() if key.startswith(prefix)
    }


def _as_fields(schema: Schema, values: Mapping[str, float]) -> dict[str, str]:
    fields = {}
    for name, value in values.items():
        column = feature(schema, name)
        fields[f"x.{name}"] = category(value, column) if column.categories else _typed(value)
    return fields


def _typed(value: float) -> str:
    return np.format_float_positional(value, 12, fractional=False, trim="-")


def _rounded(values: FloatArray, digits: int) -> list[float]:
    return sorted({float(f"{value:.{digits}g}") for value in values})
