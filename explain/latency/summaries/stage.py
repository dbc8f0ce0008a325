"""The rounds of the summary stage, in order."""

from typing import Any

import numpy as np

from fedslice.explain.latency.findings import Findings, Rank
from fedslice.explain.latency.methods.lime_fit import FeatureRanges, local_fit
from fedslice.explain.latency.methods.shap_values import Progress
from fedslice.explain.latency.ranking import ranked
from fedslice.explain.latency.summaries.curves import summarise_curves, summarise_surfaces
from fedslice.explain.latency.summaries.risk import summarise_risks
from fedslice.explain.latency.summaries.rule_tables import summarise_rules
from fedslice.explain.latency.summaries.shap_cells import summarise_shap
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.runtime.federation import Federation

LIME_POINTS = 400
STEPS = 6


def summarise(
    model: LatencyModel,
    federation: Federation,
    progress: Progress | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Ask the slices for their summaries. The result is `Findings` as JSON, for the model."""
    advance = progress or (lambda done, total: None)
    advance(0, STEPS)
    shap = summarise_shap(model, federation)
    advance(1, STEPS)
    rules = summarise_rules(model, federation)
    advance(2, STEPS)
    curves, curve_ranks = summarise_curves(model, federation)
    advance(3, STEPS)
    by_importance = sorted(shap.ranks, key=lambda name: shap.ranks[name].rank)
    surfaces = summarise_surfaces(model, federation, by_importance)
    advance(4, STEPS)
    slas, risks = summarise_risks(model, federation)
    advance(5, STEPS)
    lime_ranks, lime_median_r2 = _summarise_lime(model, seed)
    advance(6, STEPS)
    return Findings(
        importance={
            "shap": shap.ranks,
            "lime": lime_ranks,
            "rulefit": rules.ranks,
            "pdp": curve_ranks,
        },
        shap_base=shap.base,
        shap_mean_size=shap.mean_size,
        shap_cells=shap.cells,
        lime_median_r2=lime_median_r2,
        rules=rules.filtered,
        unfiltered_rules=rules.unfiltered,
        curves=curves,
        surfaces=surfaces,
        slas=slas,
        risks=risks,
    ).model_dump(mode="json")


def _summarise_lime(model: LatencyModel, seed: int) -> tuple[dict[str, Rank], float]:
    """LIME needs no slice: it runs on points drawn from the shared histograms.

    Most such points pair values that never occur together, where the model's slopes mean nothing.
    """
    drawn = model.background(20 * LIME_POINTS, seed)
    points = drawn[np.argsort(~model.in_range(drawn), kind="stable")[:LIME_POINTS]]
    ranges = FeatureRanges.of(model.histograms)
    fits = [local_fit(model.predict, row, ranges, seed) for row in points]
    sizes = np.abs([fit.effects for fit in fits])
    ranks = ranked(model.schema.feature_names, sizes, lambda summed: summed)
    return ranks, float(np.median([fit.r2 for fit in fits]))
