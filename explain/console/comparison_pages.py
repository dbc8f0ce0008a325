"""The console's pages for a comparison of access-control methods."""

import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.explain.access import report
from fedslice.explain.access.labels import LOWER_IS_BETTER, method_colours
from fedslice.explain.access.statistics import mean, paired_differences, summarise
from fedslice.explain.console.pages import Context, Fields, Page, Summary, chosen
from fedslice.explain.latency import words
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure, plain
from fedslice.policies.experiments.comparison import (
    COMPARISON_FORMAT,
    CURVES_FILE,
    DEVICES_FILE,
    PLAN_FILE,
    RESULTS_FILE,
    Comparison,
    Plan,
    load_comparison,
    trial_counts,
)

_drawing = threading.Lock()  # matplotlib's style is global


def load(folder: Path) -> Comparison:
    if _awaits_trials(folder):
        raise UserError("its tables come with its last trial; the pages appear then")
    tables = COMPARISON_FORMAT.own_files(folder).keys() & {RESULTS_FILE, CURVES_FILE, DEVICES_FILE}
    COMPARISON_FORMAT.verify(folder, sorted(tables))
    return load_comparison(folder, with_devices=DEVICES_FILE in tables)


def _awaits_trials(folder: Path) -> bool:
    """Tell whether a comparison's tables are yet to be written.

    A job that replaces an earlier one empties its tables, and one that adds methods does not.
    """
    (done, total), results = trial_counts(folder), folder / RESULTS_FILE
    return not results.exists() or results.stat().st_size == 0 or 0 < done < total


def describe(folder: Path, loaded: Callable[[], Comparison]) -> Summary:
    plan = Plan.load(folder / PLAN_FILE)
    about = f"{words.listed(plan.methods)}; "
    about += f"over {plan.axis}" if len(plan.points) > 1 else plan.describe(plan.points[0])
    if not _awaits_trials(folder):
        return Summary(about, finished=bool(loaded()), progress="writing its report")
    done, total = trial_counts(folder)
    return Summary(about, False, f"{done:,} of {total:,} trials done", done / total)


def open_pages(comparison: Comparison) -> list[Page]:
    plan = comparison.plan
    points = {str(point): point for point in plan.points[::-1]}
    options = {
        "metric": report.measured_metrics(comparison.results),
        "at": {text: plan.describe(point) for text, point in points.items()},
        "reference": {method: method for method in plan.methods},
    }
    start = {name: next(iter(known)) for name, known in options.items()}
    compare = cache(partial(_compare, comparison))  # bootstrapping is slow, and its answer fixed
    content = cache(lambda: report.report_content(comparison))

    def ranking(fields: Fields) -> Context:
        metric, at, reference = (chosen(fields, name, known) for name, known in options.items())
        return compare(metric, options["metric"][metric], points[at], reference)

    def everything(fields: Fields) -> Context:
        with _drawing:
            return content()

    context = {"plan": plan, "options": options, "words": words}
    template = "access/comparison_page.html"
    return [
        Page("comparison", "Ranking", template, ranking, lambda asked: start, context),
        Page("report", "Figures and tables", "access/report_page.html", everything),
    ]


def _compare(
    comparison: Comparison, metric: str, label: str, point: float | str, reference: str
) -> Context:
    plan, results, curves = comparison.plan, comparison.results, comparison.curves
    # Leads compare means. Interquartile means beside them could give the opposite order.
    scores = summarise(results, metric, plan.axis, mean, "mean")
    lower_is_better = metric in LOWER_IS_BETTER
    here = scores[scores[plan.axis] == point].sort_values("mean", ascending=lower_is_better)
    leads = paired_differences(results[results[plan.axis] == point], metric, reference, plan.axis)
    figures = {f"At {plan.describe(point)}": _scores(plan, here, label)}
    if len(plan.points) > 1:
        figures[f"Over {plan.axis}"] = _by_point(plan, scores, label)
    if "validation_efficiency" in curves:
        figures["Learning: the mean over seeds"] = _learning(
            plan, curves[curves[plan.axis] == point]
        )
    return {
        "label": label,
        "lower_is_better": lower_is_better,
        "methods": list(dict.fromkeys([*here["method"], *plan.methods])),
        "played": results[results[plan.axis] == point].groupby("method")["episode"].nunique(),
        "scores": {row["method"]: row.dropna().to_dict() for _, row in here.iterrows()},
        "leads": {
            row["method"]: (row["percent"], *report.lead_cell(*row[["percent", "low", "high"]]))
            for _, row in leads.dropna(subset="percent").iterrows()
        },
        "figures": figures,
    }


def _interval(scores: pd.DataFrame) -> plots.Part:
    above, below = scores["high"] - scores["mean"], scores["mean"] - scores["low"]
    return {"array": above, "arrayminus": below, "thickness": 1.2, "width": 3}


def _metric_axis(label: str) -> plots.Part:
    """Return a metric's axis, with a long label cut short.

    A whole label is wider than a phone. The card beside the figure has it.
    """
    return plots.axis(label if len(label) <= 30 else label.partition(" (")[0])


def _scores(plan: Plan, scores: pd.DataFrame, label: str) -> Figure:
    colours = scores["method"].map(method_colours(plan.methods))
    errors = _interval(scores) | {"color": plots.GREY, "thickness": 2}
    trace = plots.bars(scores["mean"], colours, error_x=errors, hoverinfo="x", width=0.6)
    y = plots.named_rows([plots.wrapped(method) for method in scores["method"]])
    return plots.figure([trace], _metric_axis(label), y, max(340, 70 + 30 * len(scores)))


def _method_line(plan: Plan, method: str, x: object, y: object) -> plots.Part:
    _, dash = plots.line_style(plan.methods.index(method))
    line = plots.line(
        x, y, method_colours(plan.methods)[method], width=2, dash=dash, name=plain(method)
    )
    return line | {"mode": "lines+markers"}


def _by_point(plan: Plan, scores: pd.DataFrame, label: str) -> Figure:
    are_texts = isinstance(plan.points[0], str)
    places = {point: n if are_texts else point for n, point in enumerate(plan.points)}
    scores, traces = scores.assign(place=scores[plan.axis].map(places)).sort_values("place"), []
    for method in (each for each in plan.methods if each in scores["method"].to_numpy()):
        rows = scores[scores["method"] == method]
        trace = _method_line(plan, method, rows["place"], rows["mean"]) | {
            "error_y": _interval(rows)
        }
        traces.append(trace | ({"mode": "markers"} if are_texts else {}))
    ticks = {"tickvals": list(places.values()), "ticktext": [plots.wrapped(str(p)) for p in places]}
    x = plots.axis(plan.axis, zeroline=False, **ticks)
    return plots.figure(traces, x, _metric_axis(label), 340, showlegend=True)


def _learning(plan: Plan, curves: pd.DataFrame) -> Figure:
    means = curves.groupby(["method", "slots"])["validation_efficiency"].mean().dropna()
    learners = [method for method in plan.methods if method in means]
    traces = [_method_line(plan, method, means[method].index, means[method]) for method in learners]
    x = plots.counting_axis("slots trained", 0, int(curves["slots"].max()))
    return plots.figure(traces, x, plots.axis("validation efficiency"), 340, showlegend=True)
