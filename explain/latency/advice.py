"""Sizing advice: the cheapest limits for a load, and the most load for given limits.

Every answer comes from the model on controls and load alone. The full model also reads the CPU
and RAM in use, which are effects of the limits: changing a limit beside them asks it about a
state that cannot occur.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.display import Displayable
from fedslice.common.errors import UserError
from fedslice.explain.latency import words
from fedslice.explain.latency.options import Options, Sizer, sizing_of, thinned
from fedslice.explain.latency.questions import read_prices, read_values
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.latency_model import require_model
from fedslice.federation.latency.model.sizing import FULL_MEMORY

_NEAR = 0.03  # of the lowest upper bound, within which a dearer setting is no nearer the SLA


@dataclass(frozen=True, repr=False)
class Advice(Displayable):
    """Either a recommendation and what it is predicted to give, or only the reason for none."""

    reason: str
    recommendation: dict[str, float] | None = None  # control -> value
    prediction: float | None = None
    upper: float | None = None  # the 0.95 quantile, which is what must meet the SLA
    cost: float | None = None
    most_load: float | None = None  # that the recommended limits bear within the SLA
    may_bear_more: bool = False  # no higher load was measured under these limits
    prices: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of the controls, the load and the target
    memory_at_limit: bool | None = None  # None if the model does not know the memory in use
    binding_slice: str | None = None  # the slowest, if none was named and the slices differ
    nearest: dict[str, float] | None = None  # with no recommendation, the closest limits

    def _display(self) -> tuple[str, None]:
        return self.reason, None


def advise(
    model: LatencyModel,
    given: Mapping[str, float | str],
    sla: float | str,
    prices: Mapping[str, float | str] | None = None,
    slice_name: str | None = None,
) -> Advice:
    """Find the cheapest limits that meet an SLA at a load, or the most load that limits bear.

    Parameters
    ----------
    model
        One that was trained with `controls` and a `load`.
    given
        The load and any limit that is fixed, as in `{"n": 300, "ram_limit": "2Gi"}`; or every
        limit, to find the most load.
    sla
        The most that the 0.95 quantile may be: a number in the target's unit, or text as `20ms`.
    prices
        Of one unit of each control. Without them, each control's largest measured value costs 1.
    slice_name
        The slice to advise. Without one, the advice is safe for all the model's slices.

    Returns
    -------
    Advice
        With a `reason` in words, and a `recommendation` unless no measured setting will do.

    Raises
    ------
    UserError
        If the model cannot give advice, or a name or value is not one that it knows.
    """
    require_model(model)
    if not isinstance(given, Mapping):
        raise UserError("`given` must map names to values, as in {'n': 300}")
    sizer, schema = Sizer(model, slice_name), model.schema
    *controls, load = sizer.shared.inputs
    given = read_values(given.items(), schema, sizer.shared.inputs)
    sla = schema.target.parse(sla, "`sla`")
    if load not in given and len(given) < len(controls):
        raise UserError(
            f"give the load ({load}) to get the cheapest limits, "
            f"or all of {words.listed(controls)} to get the most load"
        )
    prices = unit_prices(model, given, prices or {})
    price_list = np.array([*(prices.get(name, 0) for name in controls), 0])

    options, best = _search(sizer, sizer.axes(given), sla, price_list)
    asked, limit = words.setting(schema, given), f"the SLA of {words.exact(sla, schema.target)}"
    columns = (*(words.feature(schema, name) for name in sizer.shared.inputs), schema.target)
    units = {column.name: column.known_unit for column in columns}
    if best is None:
        reason = f"Nothing like {asked} was measured, so there is no advice."
        return Advice(reason, prices=prices, units=units)
    upper = float(options.upper[best])
    bound, binding = words.beside(upper, sla, schema.target), options.slowest[best]
    binding = binding if sizer.differ else None
    whose = _whose(model, slice_name or model.default_slice, binding)
    setting = options.settings[best]
    limits = dict(zip(controls, setting[:-1].tolist(), strict=True))
    if upper > sla:
        median = words.beside(options.prediction[best], sla, schema.target)
        reason = (
            f"No measured setting with {asked} meets {limit} in 95% of cases. The nearest has "
            f"{words.setting(schema, limits)}, with a median of {median} and an upper bound of "
            f"{bound}."
        )
        return Advice(
            reason + whose, prices=prices, units=units, binding_slice=binding, nearest=limits
        )

    most_load, may_bear_more = _most_load(sizer, limits, sla, setting[-1])
    load_column = words.feature(schema, load)
    borne = f"for {load_column.label} up to {words.exact(most_load, load_column)}"
    borne += ", about where the measurements end" if may_bear_more else ""
    chosen = words.setting(schema, limits)
    if load not in given:
        reason = f"With {chosen}, {limit} holds {borne}."
    else:
        verdict = "The cheapest measured setting has" if len(given) <= len(controls) else "Keep"
        at_load = words.setting(schema, {load: given[load]})
        reason = (
            f"{verdict} {chosen}. With {at_load} the upper bound is {bound}, "
            f"and {limit} holds {borne}."
        )
    if memory_at_limit := sizer.shared.fills_memory(setting):
        reason += (
            f" Memory would sit at its limit: most such rows used {FULL_MEMORY:.0%} of it or more, "
            "so a peak may get the container killed."
        )
    return Advice(
        reason=reason + whose,
        memory_at_limit=memory_at_limit,
        recommendation=limits,
        prediction=float(options.prediction[best]),
        upper=upper,
        cost=float(setting @ price_list),
        most_load=most_load,
        may_bear_more=may_bear_more,
        prices=prices,
        units=units,
        binding_slice=binding,
    )


def _whose(model: LatencyModel, slice_name: str | None, binding: str | None) -> str:
    """Return a sentence on which slice the advice is for, where that matters."""
    if binding and model.slices_differ:
        return f" The slices differ, and '{binding}' binds: it is the slowest here."
    if binding:
        return f" The slices are much alike; '{binding}' binds, being the slowest here."
    if model.slices_differ and slice_name:
        return f" This is for the slice '{slice_name}'."
    if model.slices_differ and not model.slices:
        return " The slices differ, and this copy of the model knows only a typical one."
    return ""


def _search(
    sizer: Sizer, axes: Sequence[FloatArray], sla: float, prices: FloatArray
) -> tuple[Options, int | None]:
    """Return options and the best of them. Too many to try are searched from coarse to fine."""
    coarse = thinned(axes)
    options = sizer.options(coarse)
    if len(options.settings) == 0:
        return options, None
    # Within the SLA or else nearest to it, then cheapest, most load and fastest: last key first.
    costs = (options.settings @ prices).round(12)
    lowest = options.upper.min()
    good_enough = options.upper <= (sla if lowest <= sla else lowest + _NEAR * abs(lowest))
    keys = (options.upper, -options.settings[:, -1], costs, ~good_enough)
    best = int(np.lexsort(keys)[0])
    near = [_around(*each) for each in zip(options.settings[best], coarse, axes, strict=True)]
    was_thinned = sum(map(len, coarse)) < sum(map(len, axes))
    if was_thinned and sum(map(len, near)) < sum(map(len, axes)):
        finer, finest = _search(sizer, near, sla, prices)
        if finest is not None and finer.upper[finest] <= max(sla, options.upper[best]):
            return finer, finest
    return options, best


def _around(value: float, coarse: FloatArray, axis: FloatArray) -> FloatArray:
    """Return the axis's values from the coarse one below `value` to the one above it."""
    at = int(np.searchsorted(coarse, value))
    low, high = coarse[max(at - 1, 0)], coarse[min(at + 1, len(coarse) - 1)]
    return np.extract((low <= axis) & (axis <= high), axis)


def _most_load(
    sizer: Sizer, limits: Mapping[str, float], sla: float, known: float
) -> tuple[float, bool]:
    """Return the largest load within the SLA, as `known` is, and whether measurements end there."""
    options = sizer.measured(limits)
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
    prices = read_prices(prices, controls)
    if unpriced := [name for name in controls if name not in prices and name not in given]:
        raise UserError(f"no price for {words.listed(unpriced)}; price every control, or none")
    if negative := [name for name, price in prices.items() if price < 0]:
        raise UserError(f"the price of {words.listed(negative)} is negative")
    return prices
