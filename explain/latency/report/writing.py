"""`report.html`, which opens offline, and `explanations.json`, which holds its numbers."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.storage import atomic_path, refuse_overwrite
from fedslice.common.tables import read_table
from fedslice.explain.latency import words
from fedslice.explain.latency.explainer import Explainer, RowExplanation
from fedslice.explain.latency.findings import RuleTable
from fedslice.explain.latency.methods.shap_values import Contributions, Progress, coalitions_per_row
from fedslice.explain.latency.report.sections import section_context
from fedslice.explain.web.render import asset, render
from fedslice.federation.latency.model.schema import Schema

FORMAT_VERSION = 1
MAX_COALITIONS = 32_000_000  # a million rows of five features
SHOWN_ROWS = 8


@dataclass(frozen=True)
class Report:
    html: Path
    json: Path
    importance: dict[str, dict[str, float]]  # method -> feature -> share
    fidelity: float | None  # of the rules to the model
    synthetic: bool
    incomplete_rows: int  # of the rows file; an empty cell leaves a row unexplained


def write_report(
    model_folder: Path,
    out: Path,
    *,
    rows_file: Path | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Explain a model from its folder, and each row of `rows_file` if there is one."""
    explainer = Explainer.load(model_folder, seed)
    html_path, json_path = out / "report.html", out / "explanations.json"
    for path in (html_path, json_path):
        refuse_overwrite(path, force=force)

    content = global_explanations(explainer)
    supplied, incomplete = None, 0
    if rows_file is None:
        examples = {"A made-up example": explainer.explain_row(explainer.example_row)}
    else:
        supplied, examples = _explain_file(explainer, rows_file, progress)
        incomplete = int(np.isnan(supplied.values[:, 0]).sum())
        content["shap"] = _shap_json(explainer, supplied)
    page = render(
        "report.html",
        **section_context(explainer),
        title=model_folder.resolve().name,
        sla=explainer.usual_sla,
        supplied=supplied,
        incomplete=incomplete,
        examples=examples,
        asset=asset,
    )
    with atomic_path(html_path) as html_draft, atomic_path(json_path) as json_draft:
        html_draft.write_text(page, encoding="utf-8")
        json_draft.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")
    fidelity, synthetic = explainer.findings.rules.fidelity, explainer.model.synthetic
    return Report(html_path, json_path, content["importance"], fidelity, synthetic, incomplete)


def _explain_file(
    explainer: Explainer, path: Path, progress: Progress | None
) -> tuple[Contributions, dict[str, RowExplanation]]:
    """SHAP for every row, and the whole explanation for a few from the slowest to the fastest."""
    table, schema = read_table(path), explainer.model.schema
    if len(table) > (most := MAX_COALITIONS // coalitions_per_row(len(schema.features))):
        raise UserError(f"{path} has {len(table):,} rows; this model explains {most:,} at a time")
    rows = schema.feature_array(table)
    complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
    if len(complete) == 0:
        raise UserError(f"every row of {path} has an empty cell, so none can be explained")
    slowest_first = complete[np.argsort(-explainer.model.predict(rows[complete]), kind="stable")]
    shown = slowest_first[np.linspace(0, len(complete) - 1, SHOWN_ROWS).round().astype(int)]
    examples = {f"Row {table.frame.index[i]}": explainer.explain_row(rows[i]) for i in shown}
    return explainer.contributions(rows, progress), examples


def global_explanations(explainer: Explainer) -> dict[str, Any]:
    """All that needs no rows, as JSON."""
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


def _shap_json(explainer: Explainer, found: Contributions) -> dict[str, Any]:
    """Rows keep their order. One with an empty cell holds nulls."""
    return {
        "features": explainer.model.schema.feature_names,
        "base": found.base,
        "values": _with_nulls(found.values),
        "predictions": _with_nulls(explainer.model.predict(found.rows)),
    }


def _with_nulls(values: FloatArray) -> Any:
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()
