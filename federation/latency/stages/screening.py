"""Finding a slice whose target is in the wrong unit, before it spoils the others' model.

A large error does not give it away, since an honest slice may be fifty times harder than the
rest. A constant factor does: the slices fit one ridge regression to log10 of the target, from
summed moments, and each compares itself with the fit to all the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.encoding import InputEncoding
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

_MAX_DECADES = 1.5  # halfway to the factor of 1,000 between neighbouring units
_RIDGE_PER_ROW = 0.01


@dataclass(frozen=True)
class _Verdict:
    decades_off: float  # the slice's median residual under the others' fit
    saving: float  # the squared error that an intercept of its own would save in the joint fit


def leave_out_wrong_units(federation: Federation, histograms: Sequence[Histogram]) -> bool:
    """Leave out such slices, the worst first, and tell whether there were any."""
    encoding = InputEncoding.fit(histograms, ramps=0)
    everyone, accused = len(federation.names), 0
    while len(federation.names) > 1:
        moments = federation.run(partial(_share_moments, encoding), limit=1e12).totals["moments"]
        verdicts = federation.run(partial(_judge, encoding, moments)).open
        name = max(verdicts, key=lambda each: verdicts[each].saving)
        decades = verdicts[name].decades_off
        if abs(decades) <= _MAX_DECADES:
            break
        factor = f"{float(f'{10 ** abs(decades):.1g}'):,.0f}"
        finding = f"about {factor} times {'larger' if decades > 0 else 'smaller'}"
        accused += 1
        if 2 * accused >= everyone:
            raise UserError(
                f"the target of slice '{name}' is {finding} than the others' rows predict, and no "
                "majority shows which unit is right; use one unit everywhere, or add --keep-all"
            )
        federation.leave_out(
            name, f"its target is {finding} than the others' rows predict, as if in another unit"
        )
    return accused > 0


def _design(encoding: InputEncoding, data: SliceData) -> FloatArray:
    """Columns: a constant, the z-scores, and last log10 of the target."""
    rows = data.training.take(np.flatnonzero(data.training.target))
    columns = np.ones(len(rows)), encoding(rows.features), np.log10(np.abs(rows.target))
    return np.column_stack(columns)


def _share_moments(encoding: InputEncoding, data: SliceData) -> Reply[None]:
    design = _design(encoding, data)
    return Reply({"moments": design.T @ design})


def _judge(encoding: InputEncoding, moments: FloatArray, data: SliceData) -> Reply[_Verdict]:
    design = _design(encoding, data)
    inputs, target, own = design[:, :-1], design[:, -1], design.T @ design
    if len(design) == 0 or moments[0, 0] - len(design) < 1:
        return Reply(open=_Verdict(0.0, 0.0))
    others = moments - own
    decades_off = np.median(target - inputs @ _solve(others, others[:-1, -1]))

    residual_sum = np.sum(target - inputs @ _solve(moments, moments[:-1, -1]))
    unexplained_rows = len(design) - own[0, :-1] @ _solve(moments, own[0, :-1])
    saving = residual_sum**2 / max(float(unexplained_rows), 1e-9)
    return Reply(open=_Verdict(round(float(decades_off), 2), float(f"{saving:.3g}")))


def _solve(moments: FloatArray, right: FloatArray) -> FloatArray:
    penalty = np.full(len(right), 1 + _RIDGE_PER_ROW * moments[0, 0])
    penalty[0] = 0
    return np.linalg.solve(moments[:-1, :-1] + np.diag(penalty), right)
