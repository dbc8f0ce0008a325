"""A comparison's figures and tables: on one page, and as files that are ready for a paper."""

import base64
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from fedslice.common.storage import atomic_path
from fedslice.explain.access import latex
from fedslice.explain.access.figures import COLUMN_STYLE, PAGE_STYLE, named_figures
from fedslice.explain.access.labels import METRICS
from fedslice.explain.access.statistics import paired_differences, summarise
from fedslice.explain.web.render import asset, render
from fedslice.policies.experiments.comparison import Comparison, Plan

REPORT_FILE, _FIGURES, _TABLES = "report.html", "figures", "tables"
_LEADS = {
    "efficiency": "efficiency",
    "reward": "reward",
    "throughput_mbps": "throughput",
    "served_share": "served share",
}
_SUMMARY = {
    "reward": "Reward",
    "efficiency": "Efficiency",
    "throughput_mbps": "Mbit/s",
    "served_share": "Served",
}


@dataclass(frozen=True)
class ResultTable:
    """For each method, a cell for each of the plan's points."""

    name: str
    title: str
    numbers: dict[str, list[tuple[str, str, str]]]  # a figure, and the ends of its interval if any
    rows: dict[str, list[tuple[str, str]]]  # the figure, and its interval in words


def write_report(comparison: Comparison, out: Path) -> Path:
    content = report_content(comparison)
    for name, png in content["pngs"].items():
        with atomic_path(out / _FIGURES / f"{name}.png") as draft:
            draft.write_bytes(png)
    with matplotlib.rc_context(COLUMN_STYLE):
        for named in named_figures(comparison):
            with atomic_path(out / _FIGURES / f"{named.name}.pdf") as draft:
                named.figure.savefig(draft, dpi=150)
    for name, source in _latex_tables(comparison, content["tables"]).items():
        with atomic_path(out / _TABLES / f"{name}.tex") as draft:
            draft.write_text(source, encoding="utf-8")
    with atomic_path(out / REPORT_FILE) as draft:
        draft.write_text(render("access/report.html", **content, asset=asset), encoding="utf-8")
    return out / REPORT_FILE


def report_content(comparison: Comparison) -> dict[str, Any]:
    """Return all that the report shows. The console shows the same."""
    plan, results, pngs, pictures = comparison.plan, comparison.results, {}, []
    with matplotlib.rc_context(PAGE_STYLE):
        for named in named_figures(comparison):
            named.figure.savefig(png := io.BytesIO(), format="png", dpi=150)
            pngs[named.name] = png.getvalue()
            pictures.append((named.caption, base64.b64encode(png.getvalue()).decode()))
    tuned = results.dropna(subset="tuned").groupby(["method", plan.axis])["tuned"].first()
    return {
        "plan": plan,
        "protocols": protocols(comparison),
        "tables": tables(comparison),
        "pngs": pngs,
        "pictures": pictures,
        "tuned": list(tuned.items()),
    }


def protocols(comparison: Comparison) -> dict[str, str]:
    """Return how each method's devices choose. Results of format 1 do not say."""
    results = comparison.results
    known = (
        results.reindex(columns=["method", "protocol"])
        .groupby("method")["protocol"]
        .first()
        .dropna()
    )
    return {method: str(known.get(method, "not recorded")) for method in comparison.plan.methods}


def measured_metrics(results: pd.DataFrame) -> dict[str, str]:
    """Return the title of each metric that the results have. Older ones have fewer."""
    served = {
        column: f"Served share of {column.removeprefix('served_share_')}"
        for column in results.filter(regex="^served_share_").columns
    }
    measured = results.dropna(axis="columns", how="all")
    metrics = {name: title for name, title in (METRICS | served).items() if name in measured}
    if results["reward"].sub(results["efficiency"]).abs().max() < 1e-9:
        del metrics["reward"]  # which is the efficiency again
    return metrics


def tables(comparison: Comparison) -> list[ResultTable]:
    """Return a table of the first method's lead over each other one, then one for each metric."""
    plan, results = comparison.plan, comparison.results
    metrics, first, found = measured_metrics(results), plan.methods[0], []
    for metric, name in _LEADS.items():
        if metric in metrics and len(plan.methods) > 1:
            leads = paired_differences(results, metric, first, plan.axis)
            found.append(_table(f"lead-{metric}", f"Lead of {first} in {name}, %", plan, leads))
    return found + [
        _table(metric, title, plan, summarise(results, metric, plan.axis))
        for metric, title in metrics.items()
    ]


def _table(name: str, title: str, plan: Plan, figures: pd.DataFrame) -> ResultTable:
    largest, are_leads = figures.iloc[:, 2].abs().max(), "percent" in figures
    style = ",.0f" if largest >= 1000 else ".1f" if largest >= 30 else ".3f"
    numbers = {
        method: [("-", "", "")] * len(plan.points)
        for method in plan.methods
        if method in figures["method"].to_numpy()
    }
    rows = {method: [("-", "")] * len(plan.points) for method in numbers}
    for method, point, *values in figures.itertuples(index=False):
        figure, low, high, *verdict = lead_cell(*values) if are_leads else _styled(values, style)
        words = [f"{low} to {high}", *verdict] if low else verdict
        numbers[method][plan.points.index(point)] = (figure, low, high)
        rows[method][plan.points.index(point)] = (figure or "-", ", ".join(words))
    return ResultTable(name, title, numbers, rows)


def lead_cell(percent: float, low: float, high: float) -> list[str]:
    """Return a lead and its interval, with digits enough to show each sign, and a verdict."""
    least = min((abs(each) for each in (percent, low, high) if abs(each) > 0), default=1)
    decimals = min(max(-math.floor(math.log10(least)), 2), 6)
    if pd.isna(low):
        verdict = "too few episodes"
    else:
        verdict = "within noise" if low <= 0 <= high else "beyond noise"
    return [*_styled([percent, low, high], f"+.{decimals}f"), verdict]


def _styled(values: list[float], style: str) -> list[str]:
    return ["" if pd.isna(each) else f"{each:{style}}" for each in values]


def _latex_tables(comparison: Comparison, found: list[ResultTable]) -> dict[str, str]:
    """Return each table's source by the name of its file, and a summary at the last point."""
    plan, sources = comparison.plan, {}
    for table in found:
        rows = (
            [latex.escaped(method), *(latex.figure_cell(*cell) for cell in cells)]
            for method, cells in table.numbers.items()
        )
        header = ["Method", *map(plan.describe, plan.points)]
        name = re.sub(r"[^\w-]", "-", table.name)[:80]
        sources[name] = latex.tabular(f"{table.title}, with 95% intervals", header, rows, texts=1)
    main, how = [table for table in found if table.name in _SUMMARY], protocols(comparison)
    rows = (
        [latex.escaped(method), how[method]]
        + [latex.figure_cell(table.numbers[method][-1][0]) for table in main]
        for method in main[0].numbers
    )
    header = ["Method", "Protocol", *(_SUMMARY[table.name] for table in main)]
    note = f"Interquartile means at {plan.describe(plan.points[-1])}"
    return sources | {"summary": latex.tabular(note, header, rows, texts=2)}
