"""The rounds of the summary stage, in order."""

import numpy as np
from threadpoolctl import threadpool_limits

from fedslice.common.arrays import FloatArray
from fedslice.common.progress import Progress
from fedslice.explain.latency.findings import Findings, Rank
from fedslice.explain.latency.methods.lime_fit import FeatureRanges, local_fit
from fedslice.explain.latency.ranking import ranked
from fedslice.explain.latency.summaries.curves import summarise_curves, summarise_surfaces
from fedslice.explain.latency.summaries.rule_tables import summarise_rules
from fedslice.explain.latency.summaries.shap_cells import summarise_shap
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import SliceData

LIME_POINTS = 400
STEPS = 5
_DRAWN_ROWS = 20_000
_DEVIATION_OF_A_SWITCH = 0.5  # puts a category's whole effect on the scale of a slope's


def summarise(
    model: LatencyModel, federation: Federation, progress: Progress | None = None
) -> LatencyModel:
    """Ask the slices for their summaries of the shared network, and attach them to the model.

    After differentially private training the slices are not asked: rows drawn from the released
    histograms stand in for theirs, which spends nothing.
    """
    shared = model.share()  # no slice is sent another's part
    if model.training.epsilon is not None:
        rows = _drawn_in_range(shared, _DRAWN_ROWS, 10 * _DRAWN_ROWS)
        federation = Federation.in_process([SliceData("drawn", Rows(rows, shared.predict(rows)))])
    with threadpool_limits(1, user_api="blas"):  # more would only spin, on the slices' cores
        findings = _findings(shared, federation, progress or (lambda done, total: None))
    return findings.attached_to(model)


def _findings(model: LatencyModel, federation: Federation, advance: Progress) -> Findings:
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
    lime_ranks, lime_median_r2 = _summarise_lime(model)
    advance(5, STEPS)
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
    )


def _drawn_in_range(model: LatencyModel, rows: int, draws: int) -> FloatArray:
    """Return rows drawn from the shared histograms, those like measured ones first.

    Most such rows pair values that never occur together, where the model means nothing.
    """
    drawn = model.background(draws, model.training.seed)
    return drawn[np.argsort(~model.grids.covers(drawn), kind="stable")[:rows]]


def _summarise_lime(model: LatencyModel) -> tuple[dict[str, Rank], float]:
    """LIME needs no slice: it runs on drawn rows."""
    ranges, seed = FeatureRanges.of(model), model.training.seed
    points = _drawn_in_range(model, LIME_POINTS, 20 * LIME_POINTS)
    fits = [local_fit(model.regressor.predict, row, ranges, seed) for row in points]
    sizes = np.abs([fit.effects for fit in fits])
    sizes[:, list(ranges.categories)] *= _DEVIATION_OF_A_SWITCH
    ranks = ranked(model.schema.feature_names, sizes, lambda summed: summed)
    return ranks, float(np.median([fit.r2 for fit in fits]))
