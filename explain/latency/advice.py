"""Sizing advice: the cheapest limits for a load, and the most load for given limits.

Every answer comes from the model on controls and load alone. The full model also reads the CPU
and RAM in use, which are effects of the limits: changing a limit beside them asks it about a
state that cannot occur.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.explain.latency import words
from fedslice.explain.latency.questions import read_values
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.sizing import SizingModel


@dataclass(frozen=True)
class Advice:
    """Either a recommendation and what it is predicted to give, or only the reason for none."""

    reason: str
    recommendation: dict[str, float] | None = None  # control -> value
    prediction: float | None = None
    upper: float | None = None  # the 0.95 quantile, which is what must meet the SLA
    cost: float | None = None
    most_load: float | None = None  # that the recommended limits bear within the SLA
    may_bear_more: bool = False  # no higher load was measured under these limits
    prices: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Options:
    """Settings of (*controls, load), a row each, and what the sizing model says of them."""

    settings: FloatArray
    lower: FloatArray
    prediction: FloatArray
    upper: FloatArray


def sizing_of(model: LatencyModel) -> SizingModel:
    if model.sizing is None:
        raise UserError(
            "this model cannot give advice, as it does not know which columns are limits and "
            "which is the load; train it with --controls and --load"
        )
    return model.sizing


def measured_options(sizing: SizingModel, given: Mapping[str, float]) -> Options:
    """Every setting like a measured one that has the `given` values."""
    axes = [
        np.array([given[name]]) if name in given else values
        for name, values in zip(sizing.inputs, sizing.settings, strict=True)
    ]
    settings = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    settings = settings[sizing.covers(settings)]
    interval = sizing.interval(settings)
    return Options(settings, interval.lower, interval.prediction, interval.upper)


def advise(
    model: LatencyModel,
    given: Mapping[str, float | str],
    sla: float,
    prices: Mapping[str, float | str] | None = None,
) -> Advice:
    """With the load given, choose the controls not given. With only controls, find the most load.

    `prices` are per unit of each control. Without them, every control's largest measured value
    costs 1.
    """
    sizing = sizing_of(model)
    *controls, load = sizing.inputs
    given = read_values(given.items(), model.schema, sizing.inputs)
    if not math.isfinite(sla):
        raise UserError(f"the SLA must be a finite number, not {sla}")
    if load not in given and len(given) < len(controls):
        raise UserError(
            f"give the load ({load}) to get the cheapest limits, "
            f"or all of {words.listed(controls)} to get the most load"
        )
    prices = unit_prices(model, given, prices or {})

    options = measured_options(sizing, given)
    target, asked = model.schema.target, words.setting(model.schema, given)
    if len(options.settings) == 0:
        return Advice(f"Nothing like {asked} was measured, so there is no advice.", prices=prices)
    limit = f"the SLA of {words.exact(sla, target)}"
    meeting = np.flatnonzero(options.upper <= sla)
    if len(meeting) == 0:
        best = words.beside(options.upper.min(), sla, target)
        return Advice(
            f"No measured setting with {asked} meets {limit}: the lowest upper bound is {best}.",
            prices=prices,
        )

    costs = options.settings[:, :-1] @ np.array([prices.get(name, 0) for name in controls])
    # The cheapest, then the most load, then the fastest: the last key counts first.
    keys = (options.upper[meeting], -options.settings[meeting, -1], costs[meeting].round(12))
    best_index = meeting[np.lexsort(keys)[0]]
    limits = dict(zip(controls, options.settings[best_index, :-1].tolist(), strict=True))
    upper = float(options.upper[best_index])
    most_load, may_bear_more = _most_load(sizing, limits, sla, options.settings[best_index, -1])
    load_column = words.feature(model.schema, load)
    borne = f"for {load_column.label} up to {words.exact(most_load, load_column)}"
    borne += ", the most that was measured" if may_bear_more else ""
    chosen = words.setting(model.schema, limits)
    if load not in given:
        reason = f"With {chosen}, {limit} holds {borne}."
    else:
        verdict = "The cheapest measured setting has" if len(given) <= len(controls) else "Keep"
        at_load = words.setting(model.schema, {load: given[load]})
        reason = (
            f"{verdict} {chosen}. With {at_load} the upper bound is "
            f"{words.beside(upper, sla, target)}, and {limit} holds {borne}."
        )
    prediction, cost = float(options.prediction[best_index]), float(costs[best_index])
    return Advice(reason, limits, prediction, upper, cost, most_load, may_bear_more, prices)


def _most_load(
    sizing: SizingModel, limits: Mapping[str, float], sla: float, known: float
) -> tuple[float, bool]:
    """The largest load within the SLA, as `known` is, and whether measurements end there."""
    options = measured_options(sizing, limits)
    loads = options.settings[:, -1]
    most = float(loads[options.upper <= sla].max(initial=known))
    return most, not (loads > most).any()


def unit_prices(
    model: LatencyModel, given: Mapping[str, float], prices: Mapping[str, float | str]
) -> dict[str, float]:
    sizing = sizing_of(model)
    controls = sizing.inputs[:-1]
    if not prices:
        largest = [float(np.abs(values).max()) or 1 for values in sizing.settings[:-1]]
        return {name: 1 / value for name, value in zip(controls, largest, strict=True)}
    prices = read_values(prices.items(), model.schema, controls)
    if unpriced := [name for name in controls if name not in prices and name not in given]:
        raise UserError(f"no price for {words.listed(unpriced)}; price every control, or none")
    if negative := [name for name, price in prices.items() if price < 0]:
        raise UserError(f"the price of {words.listed(negative)} is negative")
    return prices
