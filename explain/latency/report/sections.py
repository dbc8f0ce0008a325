"""What the latency templates can use. The report and the console draw the same sections."""

from fedslice.explain.latency import words
from fedslice.explain.latency.explainer import Explainer
from fedslice.explain.latency.findings import METHODS
from fedslice.explain.latency.ranking import standings
from fedslice.explain.latency.report.figures import one_row, overall, sla
from fedslice.federation.latency.model.records import verdicts

TOLERATED_RISK = 0.05  # the same as advice on the 0.95 quantile allows


def section_context(explainer: Explainer) -> dict[str, object]:
    return {
        "explainer": explainer,
        "model": explainer.model,
        "findings": explainer.findings,
        "schema": explainer.model.schema,
        "target": explainer.model.schema.target,
        "synthetic": explainer.model.synthetic,
        "standings": standings(explainer.findings),
        "verdicts": verdicts(explainer.model.errors, explainer.model.trust),
        "methods": METHODS,
        "tolerated_risk": TOLERATED_RISK,
        "words": words,
        "overall": overall,
        "one_row": one_row,
        "sla_figures": sla,
    }
