"""The fields that a latency model's pages share, and reading them. Errors name a field's label."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.explain.console.pages import Fields
from fedslice.explain.latency import words
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.schema import Column, Schema

# Columns have a prefix, since a user's may well be called `sla` or `slice`.
FEATURE, PRICE = "x.", "price."


def slice_options(model: LatencyModel, without_one: str) -> dict[str, str]:
    return {"": model.default_slice or without_one} | {name: name for name in model.served_slices}


def read_slice(model: LatencyModel, fields: Fields) -> str | None:
    if fields["slice"]:
        model.part_of(fields["slice"])
    return fields["slice"] or None


def read_sla(schema: Schema, fields: Fields) -> float:
    return schema.target.parse(fields["sla"], "SLA")


def read_features(schema: Schema, fields: Fields, names: Iterable[str]) -> dict[str, float]:
    columns = (words.feature(schema, name) for name in names)
    return {each.name: each.parse(fields[FEATURE + each.name], each.label) for each in columns}


def read_prices(schema: Schema, fields: Fields) -> dict[str, float]:
    labels = {name: words.feature(schema, name).label for name in schema.controls}
    typed = {name: fields[PRICE + name] for name in labels if fields[PRICE + name].strip()}
    prices = {n: Column("price").parse(t, f"the price of {labels[n]}") for n, t in typed.items()}
    if prices and (lacking := [labels[name] for name in labels if prices.get(name, -1) < 0]):
        raise UserError(f"give {words.listed(lacking)} a price of 0 or more, or give no prices")
    return prices


def feature_fields(schema: Schema, values: Mapping[str, float]) -> dict[str, str]:
    fields = {}
    for name, value in values.items():
        column = words.feature(schema, name)
        fields[FEATURE + name] = (
            words.category(value, column) if column.categories else typed(value)
        )
    return fields


def typed(value: float) -> str:
    return np.format_float_positional(value, 12, fractional=False, trim="-")


def slider_steps(values: FloatArray, digits: int) -> list[float]:
    return sorted({float(f"{value:.{digits}g}") for value in values})
