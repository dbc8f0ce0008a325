"""The page that tries out limits and loads, and advises."""

from functools import partial

from fedslice.common.errors import UserError
from fedslice.explain.console import latency_forms as forms
from fedslice.explain.console.latency_forms import FEATURE, PRICE
from fedslice.explain.console.pages import Context, Fields, Page
from fedslice.explain.latency.advice import Advice, advise, unit_prices
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.kubernetes import kubernetes_patch
from fedslice.explain.latency.options import Sizer
from fedslice.federation.latency.model import LatencyModel


def what_if_page(explainer: Explainer, start: Fields, context: Context) -> Page:
    model, schema = explainer.model, explainer.model.schema
    if (sizing := model.sizing) is None:
        return Page("what-if", "What if", "latency/no_advice_page.html", dict, context=context)
    example = dict(zip(schema.feature_names, explainer.example_row, strict=True))
    setting = forms.feature_fields(schema, {name: example[name] for name in sizing.inputs})
    prices = {PRICE + name: "" for name in schema.controls}
    steps = (forms.slider_steps(values, 6) for values in sizing.settings)
    own = {
        "steps": dict(zip(sizing.inputs, steps, strict=True)),
        "advice_prices": unit_prices(model, {}, {}),
        "price_fields": prices,
    }
    return Page(
        "what-if",
        "What if",
        "latency/what_if_page.html",
        partial(_answer, model),
        lambda asked: {**start, **setting, **prices, "container": ""},
        {**context, **own},
    )


def _answer(model: LatencyModel, fields: Fields) -> Context:
    schema, slice_name = model.schema, forms.read_slice(model, fields)
    sla, sizer = forms.read_sla(schema, fields), Sizer(model, slice_name)
    setting = forms.read_features(schema, fields, sizer.shared.inputs)
    *controls, load = sizer.shared.inputs
    prices = forms.read_prices(schema, fields)
    advice = advise(model, {load: setting[load]}, sla, prices, slice_name)
    outcome = sizer.options(sizer.axes(setting), between=True)
    return {
        "sla": sla,
        "numbers": {"sla": sla} | {FEATURE + name: value for name, value in setting.items()},
        "sizer": sizer,
        "setting": setting,
        "outcome": outcome if len(outcome.settings) else None,
        "is_measured": sizer.shared.covers(outcome.settings).any(),
        "capacity": advise(model, {n: setting[n] for n in controls}, sla, None, slice_name),
        "advice": advice,
        **_patch(advice, fields["container"].strip() or None),
        "advised_fields": forms.feature_fields(
            schema, advice.recommendation or advice.nearest or {}
        ),
    }


def _patch(advice: Advice, container: str | None) -> Context:
    """Return the advice as a Kubernetes patch, or else why it has none."""
    try:
        return {"patch": kubernetes_patch(advice, container)}
    except UserError as error:
        return {"patch": None, "no_patch": str(error).replace("`", "")}
