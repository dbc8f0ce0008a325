"""Federated RuleFit: slices suggest rules, and their summed moments choose and weigh them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.explain.latency.axes import Axis
from fedslice.explain.latency.findings import Condition, Rank, RuleTable, Term
from fedslice.explain.latency.methods import rulefit
from fedslice.explain.latency.methods.rulefit import Moments
from fedslice.explain.latency.methods.rules import MIN_ROWS_PER_RULE, Rule, suggest_rules
from fedslice.explain.latency.ranking import ranked
from fedslice.explain.latency.summaries.sampling import fraction_for, sample_folds
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

ROWS_IN_ALL = 30_000
CUTS = 64
RULES_PER_PASS = 120
PASSES = 3  # each asks for rules that explain what the last one missed
HELD_OUT_FOLDS = 2
MIN_DRAWN_ROWS = 200


@dataclass(frozen=True)
class RuleModel:
    """The terms under discussion. Linear terms and predictions are standardised."""

    model: LatencyModel
    axes: list[Axis]
    fraction: float
    rules: Sequence[Rule] = ()

    @property
    def scales(self) -> tuple[FloatArray, FloatArray]:
        """The mean and deviation of each feature, then of the target."""
        axes = [*self.axes, Axis.of(self.model.target_histogram, CUTS)]
        return np.array([a.mean for a in axes]), np.array([a.deviation or 1 for a in axes])

    def columns(self, rows: FloatArray) -> FloatArray:
        """The design, then the outcome.

        Features enter rounded: the sums under two rules that differ by one row would otherwise
        give that row away.
        """
        rounded = [axis.rounded(column) for axis, column in zip(self.axes, rows.T, strict=True)]
        means, deviations = self.scales
        scores = (np.column_stack([*rounded, self.model.predict(rows)]) - means) / deviations
        return np.column_stack([rulefit.design(scores[:, :-1], rows, self.rules), scores[:, -1]])

    def products(self, rows: FloatArray) -> FloatArray:
        columns = self.columns(rows)
        return columns.T @ columns

    def fitting_rows(self, data: SliceData) -> FloatArray:
        return np.concatenate(sample_folds(data, self.fraction, "rules")[HELD_OUT_FOLDS:])

    def suggest(self, coefficients: FloatArray, data: SliceData) -> Reply[list[Rule]]:
        rows, random = self.fitting_rows(data), data.random(f"trees {len(self.rules)}")
        if len(rows) < MIN_ROWS_PER_RULE:
            return Reply(open=[])
        seed = int(random.integers(2**31))
        # A slice that saw only heavy loads would never think to name the load in a rule.
        drawn = self.model.background(max(len(rows) // 2, MIN_DRAWN_ROWS), seed)
        rows = np.concatenate([rows, drawn[self.model.in_range(drawn)]])
        columns = self.columns(rows)
        missed = columns[:, -1] - columns[:, :-1] @ coefficients
        return Reply(open=suggest_rules(rows, missed, [axis.cuts for axis in self.axes], seed))

    def sum_fitting(self, data: SliceData) -> Reply[None]:
        return Reply(summed={"products": self.products(self.fitting_rows(data))})

    def sum_held_out(self, data: SliceData) -> Reply[None]:
        rows = np.concatenate(sample_folds(data, self.fraction, "rules")[:HELD_OUT_FOLDS])
        return Reply(summed={"products": self.products(rows)})

    def sum_folds(self, data: SliceData) -> Reply[None]:
        folds = sample_folds(data, self.fraction, "rules")
        return Reply(summed={"products": np.array([self.products(rows) for rows in folds])})


@dataclass(frozen=True)
class RuleSummary:
    filtered: RuleTable
    unfiltered: RuleTable
    ranks: dict[str, Rank]


def summarise_rules(model: LatencyModel, federation: Federation) -> RuleSummary:
    names = model.schema.feature_names
    axes = [Axis.of(histogram, CUTS) for histogram in model.histograms]
    every = kept = RuleModel(model, axes, fraction_for(ROWS_IN_ALL, model))

    def total(task: Callable[[SliceData], Reply[None]]) -> FloatArray:
        return federation.run(task).totals["products"]

    fitting = Moments(total(every.sum_fitting), len(names))
    chosen: list[int] = []
    backers: dict[Rule, set[str]] = defaultdict(set)
    for passes in range(PASSES + 1):
        suggested = {}
        if passes < PASSES:
            so_far = rulefit.ridge(fitting.keeping(chosen))
            suggested = federation.run(partial(kept.suggest, so_far)).open
        for name, rules in suggested.items():
            for rule in rules:
                backers[rule].add(name)
        # A tree's path often holds a bound that changes little, so try each rule without it.
        shorter = [short for rule in kept.rules for short in rule.shorter()]
        every = replace(every, rules=_extended([*every.rules, *shorter], suggested))
        fitting = Moments(total(every.sum_fitting), len(names))
        chosen = rulefit.select_rules(fitting, every.rules)
        kept = replace(every, rules=[every.rules[index] for index in chosen])

    held_out = Moments(total(every.sum_held_out), len(names))
    alike = [list(itertools.compress(every.rules, row)) for row in fitting.near_duplicates()]
    groups = dict(zip(every.rules, alike, strict=True))
    few = fitting.keeping(chosen)
    return RuleSummary(
        _table(kept, few, held_out.keeping(chosen), rulefit.ridge(few), groups, backers),
        _table(every, fitting, held_out, rulefit.lasso(fitting), {}, backers),
        ranked(
            names,
            total(kept.sum_folds),
            lambda products: rulefit.feature_importance(Moments(products, len(names)), kept.rules),
        ),
    )


def _extended(known: Sequence[Rule], suggested: Mapping[str, list[Rule]]) -> list[Rule]:
    """Add each slice's best new rule, then each one's second best, and so on."""
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*suggested.values()))
    distinct = dict.fromkeys([*known, *filter(None, in_turn)])
    return list(distinct)[: len(set(known)) + RULES_PER_PASS]


def _table(
    terms: RuleModel,
    moments: Moments,
    held_out: Moments,
    coefficients: FloatArray,
    groups: Mapping[Rule, list[Rule]],
    backers: Mapping[Rule, set[str]],
) -> RuleTable:
    """A standardised fit, put back into the units of the user's file."""
    names = terms.model.schema.feature_names
    means, deviations = terms.scales
    importance = rulefit.term_importance(moments, coefficients) * deviations[-1]
    weights = coefficients[1:] * deviations[-1]
    weights[: len(names)] /= deviations[:-1]
    rows = [
        Term(
            type="linear",
            conditions=[Condition(feature=name)],
            coefficient=weights[index],
            support=1,
            importance=importance[index],
        )
        for index, name in enumerate(names)
    ]
    for index, rule in enumerate(terms.rules, start=len(names)):
        group = {rule, *groups.get(rule, ())}
        conditions = [
            Condition(
                feature=names[bound.feature],
                above=bound.low if math.isfinite(bound.low) else None,
                at_most=bound.high if math.isfinite(bound.high) else None,
            )
            for bound in rule.bounds
        ]
        rows.append(
            Term(
                type="rule",
                conditions=conditions,
                coefficient=weights[index],
                support=round(moments.means[index], 6),
                importance=importance[index],
                slices=len(set().union(*(backers[alike] for alike in group))),
                merged=len(group) - 1,
            )
        )
    return RuleTable(
        intercept=means[-1] + coefficients[0] * deviations[-1] - weights[: len(names)] @ means[:-1],
        terms=sorted(rows, key=lambda term: -term.importance),
        fidelity=held_out.fidelity(coefficients),
    )
