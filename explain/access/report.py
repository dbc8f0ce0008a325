"""A comparison's figures as PNG and PDF, and one page that holds them and its tables."""

import base64
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedslice.common.storage import atomic_path
from fedslice.explain.access.figures import named_figures
from fedslice.explain.access.labels import METRICS
from fedslice.explain.access.statistics import paired_differences, summarise
from fedslice.explain.web.render import asset, render
from fedslice.policies.experiments.comparison import Comparison

REPORT_FILE, _FIGURES = "report.html", "figures"
_LEADS = {
    "efficiency": "efficiency",
    "reward": "reward",
    "throughput_mbps": "throughput",
    "served_share": "served share",
}


@dataclass(frozen=True)
class ResultTable:
    title: str
    rows: dict[
        str, list[tuple[str, str]]
    ]  # for each method and device count: a figure, its interval


def write_report(comparison: Comparison, out: Path) -> Path:
    pictures = []
    for named in named_figures(comparison):
        for suffix in ("pdf", "png"):
            with atomic_path(out / _FIGURES / f"{named.name}.{suffix}") as draft:
                named.figure.savefig(draft, dpi=150)
        png = (out / _FIGURES / f"{named.name}.png").read_bytes()
        pictures.append((named.caption, base64.b64encode(png).decode()))
    tuned = (
        comparison.results.dropna(subset="tuned").groupby(["method", "devices"])["tuned"].first()
    )
    page = render(
        "access/report.html",
        plan=comparison.plan,
        tables=tables(comparison),
        pictures=pictures,
        tuned=tuned.items(),
        asset=asset,
    )
    with atomic_path(out / REPORT_FILE) as draft:
        draft.write_text(page, encoding="utf-8")
    return out / REPORT_FILE


def tables(comparison: Comparison) -> list[ResultTable]:
    """The lead of the first method over each other one, and then every metric."""
    plan, results = comparison.plan, comparison.results
    served = {
        f"served_share_{each.name}": f"Served share of {each.name}"
        for each in plan.scenario.services
    }
    metrics, led = METRICS | served, dict(_LEADS)
    if plan.scenario.objective == "efficiency" and not plan.scenario.served_bonus:
        del metrics["reward"], led["reward"]  # which is the efficiency again
    first, found = plan.methods[0], []
    for metric, name in led.items() if len(plan.methods) > 1 else ():
        leads = paired_differences(results, metric, first)
        found.append(_table(f"Lead of {first} in {name}, %", comparison, leads, "+.2f"))
    return found + [
        _table(title, comparison, summarise(results, metric))
        for metric, title in metrics.items()
        if metric in results and results[metric].notna().any()  # older results have fewer
    ]


def _table(
    title: str, comparison: Comparison, figures: pd.DataFrame, style: str = ""
) -> ResultTable:
    largest = figures.iloc[:, 2].abs().max()
    style = style or (",.0f" if largest >= 1000 else ".1f" if largest >= 30 else ".3f")
    cells = {
        (method, devices): (
            f"{value:{style}}",
            "" if pd.isna(low) else f"{low:{style}} to {high:{style}}",
        )
        for method, devices, value, low, high in figures.itertuples(index=False)
    }
    rows = {
        method: [cells.get((method, count), ("-", "")) for count in sorted(comparison.plan.devices)]
        for method in comparison.plan.methods
        if method in figures["method"].to_numpy()
    }
    return ResultTable(title, rows)
