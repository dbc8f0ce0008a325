"""The console's page for a comparison of access-control methods."""

from functools import cache, partial
from pathlib import Path

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.explain.access.labels import METRICS, method_colour
from fedslice.explain.access.statistics import paired_differences, summarise
from fedslice.explain.console.pages import Context, Fields, Page, Summary
from fedslice.explain.latency import words
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, plain
from fedslice.policies.experiments.comparison import Comparison, Plan, load_comparison

load = load_comparison


def describe(folder: Path, loaded: object) -> Summary:
    return Summary("", True)


def open_pages(comparison: Comparison) -> list[Page]:
    plan, measured = comparison.plan, comparison.results.dropna(axis="columns", how="all")
    options = {
        "metric": {metric: label for metric, label in METRICS.items() if metric in measured},
        "devices": {str(count): str(count) for count in sorted(plan.devices, reverse=True)},
        "reference": {method: method for method in plan.methods},
    }
    compare = cache(partial(_compare, comparison))  # bootstrapping is slow, and its answer fixed

    def answer(fields: Fields) -> Context:
        for key, known in options.items():
            if fields[key] not in known:
                raise UserError(f"{key}: choose one of {', '.join(known)}")
        return compare(fields["metric"], int(fields["devices"]), fields["reference"])

    defaults = {key: next(iter(known)) for key, known in options.items()}
    context = {"plan": plan, "options": options, "words": words}
    template = "access/comparison_page.html"
    return [Page("comparison", "Comparison", template, answer, lambda asked: defaults, context)]


def _compare(comparison: Comparison, metric: str, devices: int, reference: str) -> Context:
    plan, results, curves = comparison.plan, comparison.results, comparison.curves
    scores = summarise(results, metric)
    here = scores[scores["devices"] == devices].sort_values("iqm", ascending=False)
    leads = paired_differences(results[results["devices"] == devices], metric, reference)
    figures = {f"At {devices} devices": _scores(here, METRICS[metric])}
    if len(plan.devices) > 1:
        figures["As the network fills"] = _by_devices(plan, scores, METRICS[metric])
    if not curves.empty:
        figures["Learning, while exploring"] = _learning(plan, curves[curves["devices"] == devices])
    return {
        "label": METRICS[metric],
        "scores": list(here.itertuples()),
        "leads": {lead.method: lead for lead in leads.dropna().itertuples()},
        "figures": figures,
    }


def _interval(scores: pd.DataFrame) -> plots.Part:
    above, below = scores["high"] - scores["iqm"], scores["iqm"] - scores["low"]
    return {"array": above, "arrayminus": below, "thickness": 1.2, "width": 3}


def _scores(scores: pd.DataFrame, label: str) -> Figure:
    colours = [method_colour(method) for method in scores["method"]]
    errors = _interval(scores) | {"color": plots.GREY, "thickness": 2}
    trace = plots.bars(scores["iqm"], colours, error_x=errors, hoverinfo="x", width=0.6)
    y = plots.named_rows([plots.wrapped(method) for method in scores["method"]])
    return plots.figure([trace], plots.axis(label), y, max(340, 70 + 30 * len(scores)))


def _method_line(plan: Plan, method: str, x: object, y: object) -> plots.Part:
    _, dash = plots.line_style(plan.methods.index(method))
    return plots.line(x, y, method_colour(method), width=2, dash=dash, name=plain(method))


def _by_devices(plan: Plan, scores: pd.DataFrame, label: str) -> Figure:
    traces = []
    for method in plan.methods:
        rows = scores[scores["method"] == method].sort_values("devices")
        trace = _method_line(plan, method, rows["devices"], rows["iqm"])
        traces.append(trace | {"error_y": _interval(rows)})
    return plots.figure(traces, plots.axis("devices"), plots.axis(label), 340, showlegend=True)


def _learning(plan: Plan, curves: pd.DataFrame) -> Figure:
    """The mean over seeds, on training episodes."""
    means = curves.pivot_table("efficiency", "round", "method")
    learners = [method for method in plan.methods if method in means]
    traces = [_method_line(plan, method, means.index, means[method]) for method in learners]
    x, y = plots.axis("federated round", zeroline=False), plots.axis(METRICS["efficiency"])
    return plots.figure(traces, x, y, 340, showlegend=True)
