"""A rule table as readers add it up: linear terms are centred, and in steps of a usual size."""

import math
from dataclasses import dataclass

from fedslice.explain.latency import words
from fedslice.explain.latency.findings import RuleTable, Term
from fedslice.federation.latency.model import LatencyModel


@dataclass(frozen=True)
class RuleLine:
    term: Term
    words: str
    change: float  # of the prediction: for a rule that applies, or for each `step` above `centre`
    centre: float = 0
    step: float = 1


@dataclass(frozen=True)
class RuleLines:
    start: float  # the prediction at the centres, before any rule
    lines: list[RuleLine]
    left_out: int  # terms whose coefficient is zero


def rule_lines(table: RuleTable, model: LatencyModel) -> RuleLines:
    lines = [_line(term, model) for term in table.terms if term.coefficient]
    start = table.intercept + sum(line.term.coefficient * line.centre for line in lines)
    return RuleLines(start, lines, len(table.terms) - len(lines))


def _line(term: Term, model: LatencyModel) -> RuleLine:
    if term.type == "rule":
        return RuleLine(term, words.in_words(term, model.schema), term.coefficient)
    index = model.schema.feature_names.index(term.conditions[0].feature)
    column, histogram = model.schema.features[index], model.histograms[index]
    step = 10.0 ** math.floor(math.log10(histogram.std or 1))
    centre = step * round(histogram.mean / step)
    text = (
        f"{column.label}, for each {words.exact(step, column)} above {words.exact(centre, column)}"
    )
    return RuleLine(term, text, term.coefficient * step, centre, step)
