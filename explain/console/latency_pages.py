"""The console's pages for a latency model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fedslice.common.errors import UserError
from fedslice.common.ownership import read_json
from fedslice.explain.console import latency_forms as forms
from fedslice.explain.console.health_page import health_page
from fedslice.explain.console.latency_forms import FEATURE
from fedslice.explain.console.pages import Context, Fields, Page, Summary
from fedslice.explain.console.what_if_page import what_if_page
from fedslice.explain.latency import words
from fedslice.explain.latency.explainer import Explainer, RowExplanation
from fedslice.explain.latency.methods.shap_values import Contributions, coalitions_per_row
from fedslice.explain.latency.report.sections import findings_context, section_context
from fedslice.explain.latency.report.writing import with_nulls
from fedslice.explain.latency.typical import typical_row
from fedslice.explain.monitoring.watcher import Watcher
from fedslice.federation.latency.model.folder import MODEL_FORMAT
from fedslice.federation.latency.model.regressor import Adjustment

_COALITIONS_FOR_A_SLICE = 10_000  # about 300 rows of five features


def load(folder: Path) -> Explainer:
    if not _holds_a_model(folder):
        raise UserError("its training has not ended; the pages appear when it has")
    return Explainer.load(folder)


def describe(folder: Path, loaded: Callable[[], Explainer]) -> Summary:
    fits = read_json(folder / "checkpoint.json").get("fits", {})
    progress = f"{sum(fit['rounds_done'] for fit in fits.values()):,} rounds saved"
    if not _holds_a_model(folder):
        return Summary(progress=progress if fits else "no model yet")
    model = loaded().model
    slices = len(model.slices)
    about = f"{model.schema.target.label}, {slices} slice{'s' * (slices != 1)}"
    about += ", synthetic" * model.synthetic
    return Summary(about, True, f"{progress}; the earlier model is shown meanwhile")


def _holds_a_model(folder: Path) -> bool:
    names = (MODEL_FORMAT.description_file, MODEL_FORMAT.file_list)
    return any((folder / str(name)).exists() for name in names)


def open_pages(explainer: Explainer, watcher: Watcher | None = None) -> list[Page]:
    model, schema = explainer.model, explainer.model.schema
    start = {"slice": "", "sla": forms.typed(explainer.usual_sla)}
    shared = section_context(explainer) | {
        "category_options": {c.name: {t: t for t in c.categories} for c in schema.features},
        "sla_label": words.with_unit("SLA", schema.target),
        "sla_steps": forms.slider_steps(model.target_histogram.spaced(80), 2),
    }

    def context(without_a_slice: str) -> Context:
        return shared | {"slice_options": forms.slice_options(model, without_a_slice)}

    return [
        Page(
            "slices",
            "Slices",
            "latency/slices_page.html",
            partial(_slices, explainer),
            lambda asked: start,
            context("all"),
        ),
        Page(
            "prediction",
            "Prediction",
            "latency/prediction_page.html",
            partial(_prediction, explainer),
            lambda asked: start | _typical_fields(explainer, asked),
            context("a typical one"),
        ),
        what_if_page(explainer, start, context("all: the slowest")),
        Page(
            "explanations",
            "Explanations",
            "latency/explanations_page.html",
            partial(_explanations, explainer, lru_cache(partial(_slice_shap, explainer))),
            lambda asked: {"slice": ""},
            context("what all share"),
        ),
        health_page(model, watcher, start, context("all")),
    ]


def _slices(explainer: Explainer, fields: Fields) -> Context:
    sla = forms.read_sla(explainer.model.schema, fields)
    slice_name = forms.read_slice(explainer.model, fields) or ""
    return {"sla": sla, "slice_name": slice_name, "numbers": {"sla": sla}}


def _typical_fields(explainer: Explainer, asked: Fields) -> dict[str, str]:
    """Fill in the state around the limits and the load that the address gives."""
    schema, given = explainer.model.schema, dict[str, float]()
    for name in schema.sizing_inputs:
        with suppress(KeyError, UserError):  # the answer names a mistake
            given |= forms.read_features(schema, asked, [name])
    row = typical_row(explainer.model, given) if given else explainer.example_row
    return forms.feature_fields(schema, dict(zip(schema.feature_names, row, strict=True)))


def _prediction(explainer: Explainer, fields: Fields) -> Context:
    model, schema = explainer.model, explainer.model.schema
    slice_name, sla = forms.read_slice(model, fields), forms.read_sla(schema, fields)
    values = forms.read_features(schema, fields, schema.feature_names)
    row = np.array(list(values.values()))
    found = explainer.explain_row(row, slice_name)
    typical = _typical_fields(explainer, fields)
    others = {
        n: text for n, text in typical.items() if n[len(FEATURE) :] not in schema.sizing_inputs
    }
    is_made_up = bool(others) and all(fields[name] == text for name, text in others.items())
    usually = None if is_made_up or not others else _usual_latency(explainer, values, found)
    return {
        "found": found,
        "risk": with_nulls(model.violation_probability(row[None], sla, slice_name))[0],
        "is_made_up": is_made_up,
        "usually": usually,
        "typical_fields": {**fields, **others},
    }


def _usual_latency(
    explainer: Explainer, values: Mapping[str, float], found: RowExplanation
) -> float | None:
    """Return the median under a state's limits and load, if its prediction is far from that."""
    model = explainer.model
    if model.sizing is None:
        return None
    own = model.slices[found.slice_name].sizing_adjustment if found.slice_name else Adjustment()
    setting = np.array([[values[name] for name in model.sizing.inputs]])
    usual = model.sizing.adjusted(own).interval(setting)
    is_usual = usual.lower[0] <= found.prediction <= usual.upper[0]
    return None if is_usual or not model.sizing.covers(setting)[0] else float(usual.prediction[0])


def _explanations(
    explainer: Explainer, slice_shap: Callable[[str], Contributions], fields: Fields
) -> Context:
    name = forms.read_slice(explainer.model, fields) or ""
    return {
        **findings_context(explainer),
        "slice_name": name,
        "supplied": slice_shap(name) if name and explainer.model.slices_differ else None,
        "supplied_origin": f"For {name}, on rows drawn from all slices' histograms.",
    }


def _slice_shap(explainer: Explainer, slice_name: str) -> Contributions:
    model = explainer.model
    count = max(_COALITIONS_FOR_A_SLICE // coalitions_per_row(len(model.histograms)), 20)
    drawn = model.background(20 * count)
    rows = drawn[np.argsort(~model.grids.covers(drawn), kind="stable")[:count]]
    return explainer.contributions(rows, slice_name=slice_name)
