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
from fedslice.explain.latency.methods.rules import MIN_ROWS_PER_RULE, Bound, Rule, suggest_rules
from fedslice.explain.latency.ranking import ranked
from fedslice.explain.latency.summaries.sampling import FOLDS, fraction_for, sample_folds
from fedslice.explain.latency.summaries.swapping import MIN_GROUP_ROWS, is_rare_copy, swapped
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.histograms import MIN_ROWS
from fedslice.federation.latency.model.schema import Column
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData

ROWS_IN_ALL = 30_000
CUTS = 64
RULES_PER_PASS = 120
PASSES = 3  # each asks for rules that explain what the last one missed
HELD_OUT_FOLDS = 2
MIN_DRAWN_ROWS = 200
MAX_COPIES = 0.5  # of the swapped rows; with more dropped, the gaps would show the real ones
MIN_COUNTED_ROWS = 1000  # with fewer, chance blurs a support more than swapping does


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
        """Return the design, then the outcome. A column of text has no linear term."""
        means, deviations = self.scales
        scores = (np.column_stack([rows, self.model.regressor.predict(rows)]) - means) / deviations
        linear = scores[:, :-1] * [not each.categories for each in self.model.schema.features]
        return np.column_stack([rulefit.design(linear, rows, self.rules), scores[:, -1]])

    def products(self, rows: FloatArray) -> FloatArray:
        columns = self.columns(rows)
        return columns.T @ columns

    def fitting_rows(self, data: SliceData) -> FloatArray:
        """Return swapped and rounded rows, less those that are rare real ones by chance.

        Where swapping hides too little, for lack of rows or of features that vary, they are drawn
        from the shared histograms.
        """
        rows = np.concatenate(sample_folds(data, self.fraction, "rules")[HELD_OUT_FOLDS:])
        random = data.random("swaps")
        if len(rows) >= MIN_GROUP_ROWS:
            mixed = self._rounded(swapped(rows, self.model.regressor.predict(rows), random))
            is_copy = is_rare_copy(mixed, self._rounded(rows))
            if is_copy.mean() <= MAX_COPIES:
                return mixed[~is_copy]
        drawn = self.model.background(len(rows), int(random.integers(2**31)))
        return self._rounded(drawn[self.model.grids.covers(drawn)])

    def _rounded(self, rows: FloatArray) -> FloatArray:
        columns = zip(self.axes, rows.T, strict=True)
        return np.column_stack([axis.rounded(values) for axis, values in columns])

    def held_out_rows(self, data: SliceData) -> FloatArray:
        """Return real rows that the fit did not see, or none if they are only a few."""
        rows = np.concatenate(sample_folds(data, self.fraction, "rules")[:HELD_OUT_FOLDS])
        return rows if len(rows) >= MIN_ROWS else rows[:0]

    def suggest(self, coefficients: FloatArray, data: SliceData) -> Reply[list[Rule]]:
        rows, random = self.fitting_rows(data), data.random(f"trees {len(self.rules)}")
        if len(rows) < MIN_ROWS_PER_RULE:
            return Reply(open=[])
        seed = int(random.integers(2**31))
        # A slice that saw only heavy loads would never think to name the load in a rule.
        drawn = self.model.background(max(len(rows) // 2, MIN_DRAWN_ROWS), seed)
        rows = np.concatenate([rows, drawn[self.model.grids.covers(drawn)]])
        columns = self.columns(rows)
        missed = columns[:, -1] - columns[:, :-1] @ coefficients
        return Reply(open=suggest_rules(rows, missed, [axis.cuts for axis in self.axes], seed))

    def sum_fitting(self, data: SliceData) -> Reply[None]:
        return Reply(summed={"products": self.products(self.fitting_rows(data))})

    def sum_folds(self, data: SliceData) -> Reply[None]:
        rows = self.fitting_rows(data)
        folds = [self.products(rows[fold::FOLDS]) for fold in range(FOLDS)]
        return Reply(summed={"products": np.array(folds)})

    def sum_misfit(self, coefficients: FloatArray, data: SliceData) -> Reply[None]:
        """Sum what fidelity needs."""
        columns = self.columns(self.held_out_rows(data))
        outcome = columns[:, -1]
        misfit = outcome - columns[:, :-1] @ coefficients
        sums = np.array([len(outcome), outcome.sum(), outcome @ outcome, misfit @ misfit])
        return Reply(summed={"sums": sums.clip(-1e9, 1e9)})

    def count_covered(self, data: SliceData) -> Reply[None]:
        rows = self.held_out_rows(data)
        return Reply({"counts": rulefit.design(rows[:, :0], rows, self.rules).sum(axis=0)})

    def fidelity(self, federation: Federation, coefficients: FloatArray) -> float | None:
        """Return R squared of a fit against the model, where that varies at all."""
        task = partial(self.sum_misfit, coefficients)
        rows, total, squares, misfit = federation.run(task).totals["sums"]
        variation = squares - total**2 / max(rows, 1)
        return float(1 - misfit / variation) if variation > 1e-6 * max(rows, 1) else None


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

    alike = [list(itertools.compress(every.rules, row)) for row in fitting.near_duplicates()]
    groups = dict(zip(every.rules, alike, strict=True))
    few = fitting.keeping(chosen)
    # Swapping blurs a rule's support. No two of the picked rules nearly agree, so their counts
    # of real rows single out no row.
    rows, *covered = federation.run(kept.count_covered).totals["counts"]
    supports = np.divide(covered, rows) if rows >= MIN_COUNTED_ROWS else few.supports
    return RuleSummary(
        _table(kept, few, supports, federation, rulefit.ridge(few), groups, backers),
        _table(every, fitting, fitting.supports, federation, rulefit.lasso(fitting), {}, backers),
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
    supports: FloatArray,
    federation: Federation,
    coefficients: FloatArray,
    groups: Mapping[Rule, list[Rule]],
    backers: Mapping[Rule, set[str]],
) -> RuleTable:
    """Return a standardised fit, put back into the units of the user's file."""
    features, names = terms.model.schema.features, terms.model.schema.feature_names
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
        if not features[index].categories
    ]
    for index, rule in enumerate(terms.rules, start=len(names)):
        group = {rule, *groups.get(rule, ())}
        conditions = [_condition(bound, features[bound.feature]) for bound in rule.bounds]
        rows.append(
            Term(
                type="rule",
                conditions=conditions,
                coefficient=weights[index],
                support=round(supports[index - len(names)], 6),
                importance=importance[index],
                slices=len(set().union(*(backers[alike] for alike in group))),
                merged=len(group) - 1,
            )
        )
    return RuleTable(
        intercept=means[-1] + coefficients[0] * deviations[-1] - weights[: len(names)] @ means[:-1],
        terms=sorted(rows, key=lambda term: -term.importance),
        fidelity=terms.fidelity(federation, coefficients),
    )


def _condition(bound: Bound, column: Column) -> Condition:
    if column.categories:
        among = [
            text for code, text in enumerate(column.categories) if bound.low < code <= bound.high
        ]
        return Condition(feature=column.name, among=among)
    return Condition(
        feature=column.name,
        above=bound.low if math.isfinite(bound.low) else None,
        at_most=bound.high if math.isfinite(bound.high) else None,
    )
