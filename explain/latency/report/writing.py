"""`report.html`, which opens offline, and `explanations.json`, which holds its numbers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedslice.common.arguments import as_path
from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.folders import FolderFormat
from fedslice.common.progress import Progress
from fedslice.common.table_like import TableLike, as_table
from fedslice.common.typed_table import Table
from fedslice.explain.latency import words
from fedslice.explain.latency.explainer import Explainer, RowExplanation
from fedslice.explain.latency.findings import RuleTable
from fedslice.explain.latency.methods.shap_values import Contributions, coalitions_per_row
from fedslice.explain.latency.report.sections import findings_context, section_context
from fedslice.explain.web.render import asset, render
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.rows import SlicedRows
from fedslice.federation.latency.model.schema import Schema

FORMAT_VERSION = 1
MAX_COALITIONS = 32_000_000  # a million rows of five features
SHOWN_ROWS = 8
_REPORT_FORMAT = FolderFormat("latency-report", usual_files=("report.html", "explanations.json"))


@dataclass(frozen=True)
class Report:
    html: Path
    json: Path
    importance: dict[str, dict[str, float]]  # method -> feature -> share
    fidelity: float | None  # of the rules to the model
    synthetic: bool
    incomplete_rows: int  # of the rows file; an empty cell leaves a row unexplained


def write_report(
    model: LatencyModel | str | Path,
    out: str | Path,
    *,
    rows: "TableLike | None" = None,
    slice_name: str | None = None,
    sla: float | str | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Write `report.html` and `explanations.json` for a latency model.

    Parameters
    ----------
    model
        A model, or its folder.
    out
        The folder to write to.
    rows
        A DataFrame or a path, each of whose rows is explained too.
    slice_name
        The slice to explain those rows for. By default each row's own.
    sla
        At which to show the slices' risks: a number in the target's unit, or text as `20ms`. By
        default a round one that about three in four measurements meet.
    seed
        As for `Explainer`.
    force
        Replace an earlier report.
    progress
        Called with the rows done and the rows in all.

    Returns
    -------
    Report
        The two paths, and each feature's importance.

    Raises
    ------
    UserError
        If the model, the rows or the SLA cannot be read, or `out` already holds a report.
    """
    if isinstance(model, LatencyModel):
        explainer, title = Explainer(model, seed), model.schema.target.name
    else:
        explainer, title = Explainer.load(model, seed), as_path("model", model).resolve().name
    out = as_path("out", out)
    sla = explainer.usual_sla if sla is None else explainer.model.schema.target.parse(sla, "`sla`")
    html_path, json_path = (out / name for name in _REPORT_FORMAT.usual_files)
    _REPORT_FORMAT.refuse_strangers(out)
    if _REPORT_FORMAT.own_files(out) and not force:
        raise UserError(f"{html_path} already exists; choose another folder, or add `force=True`")

    content = global_explanations(explainer)
    supplied, incomplete = None, 0
    if rows is None:
        examples = {
            "A made-up, typical state": explainer.explain_row(explainer.example_row, slice_name)
        }
    else:
        table = as_table(rows)
        sliced = explainer.model.read(table, slice_name)
        examples = _examples(explainer, table, sliced)
        supplied = explainer.contributions(sliced, progress)
        incomplete = int(np.isnan(supplied.values[:, 0]).sum())
        content["shap"] = shap_json(explainer, supplied, sliced)
    page = render(
        "report.html",
        **section_context(explainer),
        **findings_context(explainer),
        title=title,
        sla=sla,
        slice_name=slice_name or "",
        supplied=supplied,
        supplied_origin="From the rows of your file.",
        incomplete=incomplete,
        examples=examples,
        asset=asset,
    )
    files = {html_path.name: page, json_path.name: json.dumps(content, allow_nan=False)}
    _REPORT_FORMAT.write(out, {name: text.encode() for name, text in files.items()})
    fidelity, synthetic = explainer.findings.rules.fidelity, explainer.model.synthetic
    return Report(html_path, json_path, content["importance"], fidelity, synthetic, incomplete)


def _examples(explainer: Explainer, table: Table, sliced: SlicedRows) -> dict[str, RowExplanation]:
    """Return the whole explanation of a few rows, from the slowest to the fastest."""
    if len(table) > (most := MAX_COALITIONS // coalitions_per_row(sliced.features.shape[1])):
        raise UserError(
            f"{table.source} has {len(table):,} rows; this model explains {most:,} at a time"
        )
    complete = np.flatnonzero(np.isfinite(sliced.features).all(axis=1))
    if len(complete) == 0:
        raise UserError(f"every row of {table.source} has an empty cell, so none can be explained")
    slowest_first = complete[np.argsort(-explainer.model.predict(sliced)[complete], kind="stable")]
    shown = slowest_first[np.linspace(0, len(complete) - 1, SHOWN_ROWS).round().astype(int)]
    return {f"Row {table.frame.index[at]}": explainer.explain_row(sliced.row(at)) for at in shown}


def global_explanations(explainer: Explainer) -> dict[str, Any]:
    """Return the explanations that need no rows, ready for JSON."""
    findings, schema = explainer.findings, explainer.model.schema

    def by_method(field: str) -> dict[str, dict[str, float]]:
        return {
            method: {name: getattr(rank, field) for name, rank in ranks.items()}
            for method, ranks in findings.importance.items()
        }

    return {
        "format_version": FORMAT_VERSION,
        "synthetic": explainer.model.synthetic,
        "target": schema.target.name,
        "unit": schema.target.unit,
        "categories": {each.name: each.categories for each in schema.features if each.categories},
        "importance": by_method("share"),
        "rank": by_method("rank"),
        "rank_certainty": by_method("certainty"),
        "rules": _rules_json(findings.rules, schema),
        "rules_intercept": findings.rules.intercept,
        "rules_fidelity": findings.rules.fidelity,
        "unfiltered_rules": _rules_json(findings.unfiltered_rules, schema),
        "lime_median_r2": findings.lime_median_r2,
        "pdp": {name: curve.model_dump() for name, curve in findings.curves.items()},
        "pdp_pairs": [surface.model_dump() for surface in findings.surfaces],
    }


def _rules_json(table: RuleTable, schema: Schema) -> list[dict[str, Any]]:
    return [
        {"rule": words.formula(term), "words": words.in_words(term, schema), **term.model_dump()}
        for term in table.terms
    ]


def shap_json(explainer: Explainer, found: Contributions, sliced: SlicedRows) -> dict[str, Any]:
    """Rows keep their order, and one with an empty cell holds nulls.

    Where the rows' slices differ, the slice is one more feature, so that the values still add up.
    """
    schema, values = explainer.model.schema, found.values
    features: list[str | None] = [*schema.feature_names]
    if found.slice_values is not None:
        features.append(schema.slice_column)
        of_slices = np.where(np.isnan(values[:, 0]), np.nan, found.slice_values)
        values = np.column_stack([values, of_slices])
    return {
        "features": features,
        "base": found.base,
        "values": with_nulls(values),
        "predictions": with_nulls(explainer.model.predict(sliced)),
    }


def with_nulls(values: FloatArray) -> Any:
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()
