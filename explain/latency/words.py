"""Numbers, settings and rules in plain words, with their units."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from fedslice.explain.latency.findings import Condition, Term
from fedslice.federation.latency.model.schema import Column, Schema


def number(value: float, digits: int = 3) -> str:
    """Write a number to at least `digits` significant digits, with no exponent at usual sizes."""
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def category(code: float, column: Column) -> str:
    return column.categories[round(code)] if code >= 0 else "another value"


def amount(value: float, column: Column, digits: int = 3) -> str:
    if column.categories:
        return category(value, column)
    if column.unit == "bytes" and value and value % 2**20 == 0:
        return f"{number(value / 2**20, digits)} MiB"
    if column.unit == "bytes" and abs(value) >= 1e6:
        return f"{number(value / 1e6, digits)} million bytes"
    singular = value == 1 and column.unit in ("CPUs", "bytes")
    return f"{number(value, digits)} {column.unit[:-1] if singular else column.unit}".strip()


def exact(value: float, column: Column) -> str:
    """Write a threshold or a user's own value in full, since rounding would make it another."""
    return amount(value, column, digits=9)


def beside(value: float, limit: float, column: Column) -> str:
    """Write a value with the digits that it takes to see on which side of the limit it lies."""
    enough = (d for d in range(3, 17) if (float(f"{value:.{d}g}") <= limit) == (value <= limit))
    return amount(value, column, next(enough, 17))


def change(value: float, column: Column, digits: int = 3) -> str:
    return f"{'+' if value > 0 else ''}{amount(value, column, digits)}"


def percent(share: float) -> str:
    """Never rounds a possible thing to 0%, nor an uncertain one to 100%."""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def place(rank: int) -> str:
    suffix = (
        "th" if rank % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    )
    return f"{rank}{suffix}"


def with_unit(title: str, column: Column) -> str:
    has_it = title.endswith((f"({column.unit})", f"[{column.unit}]", f"_{column.unit}"))
    return f"{title} ({column.unit})" if column.unit and not has_it else title


def titled(column: Column) -> str:
    return with_unit(column.label, column)


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def feature(schema: Schema, name: str) -> Column:
    return schema.features[schema.feature_names.index(name)]


def labelled_gap(schema: Schema, gap: str) -> str:
    """Return what `out_of_range` says of one column or of two, with their labels."""
    labels = {column.name: column.label for column in schema.features}
    pairs = {f"{a} and {b}": f"{labels[a]} and {labels[b]}" for a in labels for b in labels}
    return (pairs | labels).get(gap, gap)


def setting(schema: Schema, values: Mapping[str, float], digits: int = 9) -> str:
    columns = [feature(schema, name) for name in values]
    return listed(
        f"{each.label}{'' if each.categories else ' at'} {amount(values[each.name], each, digits)}"
        for each in columns
    )


def formula(term: Term) -> str:
    """Write a term as the paper does, in the file's column names."""
    return " & ".join(_inequality(condition) for condition in term.conditions)


def _inequality(condition: Condition) -> str:
    if condition.among is not None:
        return f"{condition.feature} in {condition.among!r}"
    low, high = (
        bound if bound is None else np.format_float_positional(bound, trim="-")
        for bound in (condition.above, condition.at_most)
    )
    if high is None:
        return condition.feature if low is None else f"{condition.feature} > {low}"
    return (
        f"{condition.feature} <= {high}"
        if low is None
        else f"{low} < {condition.feature} <= {high}"
    )


def in_words(term: Term, schema: Schema) -> str:
    if term.type == "linear":
        column = feature(schema, term.conditions[0].feature)
        return f"{column.label}, for each {amount(1, column)} more"
    return listed(_bounded(condition, schema) for condition in term.conditions)


def _bounded(condition: Condition, schema: Schema) -> str:
    column = feature(schema, condition.feature)
    if condition.among is not None:
        return f"{column.label} is {' or '.join(condition.among) or 'another value'}"
    sides = (("over", condition.above), ("at most", condition.at_most))
    bounds = [f"{word} {exact(bound, column)}" for word, bound in sides if bound is not None]
    return f"{column.label} {' but '.join(bounds)}"
