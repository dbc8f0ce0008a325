"""What the latency templates can use. The report and the console draw the same sections."""

from fedslice.explain.latency import words
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.findings import METHODS
from fedslice.explain.latency.ranking import standings
from fedslice.explain.latency.report.figures import one_row, overall, sla
from fedslice.explain.latency.report.rule_lines import rule_lines
from fedslice.federation.latency.model.records import verdicts

TOLERATED_RISK = 0.05  # the same as advice on the 0.95 quantile allows


def section_context(explainer: Explainer) -> dict[str, object]:
    return {
        "explainer": explainer,
        "model": explainer.model,
        "schema": explainer.model.schema,
        "target": explainer.model.schema.target,
        "synthetic": explainer.model.synthetic,
        "verdicts": verdicts(explainer.model.errors, explainer.model.trust),
        "methods": METHODS,
        "tolerated_risk": TOLERATED_RISK,
        "words": words,
        "rule_lines": rule_lines,
        "overall": overall,
        "one_row": one_row,
        "sla_figures": sla,
    }


def findings_context(explainer: Explainer) -> dict[str, object]:
    """Return the templates' values for the sections on the whole model, which need summaries."""
    return {"findings": explainer.findings, "standings": standings(explainer.findings)}
