"""A comparison's figures and tables: on one page, and as files that are ready for a paper."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path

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
    plan, results, found = comparison.plan, comparison.results, tables(comparison)
    pictures = _write_figures(comparison, out / _FIGURES)
    for name, source in _latex_tables(comparison, found).items():
        with atomic_path(out / _TABLES / f"{name}.tex") as draft:
            draft.write_text(source, encoding="utf-8")
    tuned = results.dropna(subset="tuned").groupby(["method", plan.axis])["tuned"].first()
    page = render(
        "access/report.html",
        plan=plan,
        protocols=protocols(comparison),
        tables=found,
        pictures=pictures,
        tuned=tuned.items(),
        asset=asset,
    )
    with atomic_path(out / REPORT_FILE) as draft:
        draft.write_text(page, encoding="utf-8")
    return out / REPORT_FILE


def _write_figures(comparison: Comparison, folder: Path) -> list[tuple[str, str]]:
    """Write each figure as a PDF one column wide and as a PNG. Return the captions and PNGs."""
    pictures = []
    for suffix, style in (("pdf", COLUMN_STYLE), ("png", PAGE_STYLE)):
        with matplotlib.rc_context(style):
            for named in named_figures(comparison):
                with atomic_path(path := folder / f"{named.name}.{suffix}") as draft:
                    named.figure.savefig(draft, dpi=150)
                if suffix == "png":
                    pictures.append((named.caption, base64.b64encode(path.read_bytes()).decode()))
    return pictures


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


def tables(comparison: Comparison) -> list[ResultTable]:
    """The lead of the first method over each other one, and then every metric."""
    plan, results = comparison.plan, comparison.results
    served = {
        column: f"Served share of {column.removeprefix('served_share_')}"
        for column in results.filter(regex="^served_share_").columns
    }
    metrics, led = METRICS | served, dict(_LEADS)
    if results["reward"].sub(results["efficiency"]).abs().max() < 1e-9:
        del metrics["reward"], led["reward"]  # which is the efficiency again
    first, found = plan.methods[0], []
    for metric, name in led.items() if len(plan.methods) > 1 else ():
        leads = paired_differences(results, metric, first, plan.axis)
        found.append(_table(f"lead-{metric}", f"Lead of {first} in {name}, %", plan, leads))
    return found + [
        _table(metric, title, plan, summarise(results, metric, plan.axis))
        for metric, title in metrics.items()
        if metric in results and results[metric].notna().any()  # older results have fewer
    ]


def _table(name: str, title: str, plan: Plan, figures: pd.DataFrame) -> ResultTable:
    largest, are_leads = figures.iloc[:, 2].abs().max(), "percent" in figures
    if are_leads:
        style = "+.3f" if largest < 1 else "+.2f"
    else:
        style = ",.0f" if largest >= 1000 else ".1f" if largest >= 30 else ".3f"
    numbers = {
        method: [("-", "", "")] * len(plan.points)
        for method in plan.methods
        if method in figures["method"].to_numpy()
    }
    rows = {method: [("-", "")] * len(plan.points) for method in numbers}
    for method, point, *values in figures.itertuples(index=False):
        figure, low, high = ("" if pd.isna(each) else f"{each:{style}}" for each in values)
        words = [f"{low} to {high}"] * bool(low) + [_verdict(*values[1:])] * are_leads
        numbers[method][plan.points.index(point)] = (figure, low, high)
        rows[method][plan.points.index(point)] = (figure or "-", ", ".join(words))
    return ResultTable(name, title, numbers, rows)


def _verdict(low: float, high: float) -> str:
    if pd.isna(low):
        return "too few episodes"
    return "within noise" if low <= 0 <= high else "beyond noise"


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
