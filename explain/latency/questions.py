"""Reading the values in a question, whether typed in an option, a form or a JSON request."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.common.table_like import as_table
from fedslice.common.units import split_unit
from fedslice.explain.latency import words
from fedslice.federation.latency.model.schema import Column, Schema


def read_values(
    pairs: Iterable[tuple[str, float | str]], schema: Schema, names: Sequence[str]
) -> dict[str, float]:
    """Numbers under the model's own spelling of each name, which must be among `names`."""
    pairs = list(pairs)
    columns = _columns_named([key for key, _ in pairs], schema, names)
    return {
        column.name: _read(column, key, value)
        for column, (key, value) in zip(columns, pairs, strict=True)
    }


def _columns_named(keys: Iterable[str], schema: Schema, names: Sequence[str]) -> list[Column]:
    found: dict[str, Column] = {}
    for key in keys:
        name = _known(key, names)
        if name in found:
            raise UserError(f"{name} is given twice")
        found[name] = words.feature(schema, name)
    return list(found.values())


def _read(column: Column, key: str, value: float | str) -> float:
    # A name such as `delay (s)` gives its unit to a plain number, as it does in a table.
    if key != column.name and not column.categories and split_unit(str(key))[1]:
        value = float(column.read(as_table({key: value}, "the question"))[0])
    return column.parse(value)


def read_prices(prices: Mapping[str, float | str], names: Sequence[str]) -> dict[str, float]:
    """Plain numbers under the model's own spelling of each name, whatever that column's unit."""
    return {
        _known(key, names): Column("price").parse(price, f"the price of {key}")
        for key, price in prices.items()
    }


def _known(key: str, names: Sequence[str]) -> str:
    name = match_column(str(key), names)
    if name is None:
        raise UserError(f"'{str(key)[:100]}' is not one of {', '.join(names)}")
    return name


def read_rows(rows: Iterable[Mapping[str, float | str]], schema: Schema) -> FloatArray:
    """Return rows that each give every feature, as an array of shape (rows, features)."""

    @cache  # matching names takes far longer than reading values
    def in_order(keys: tuple[str, ...]) -> list[tuple[Column, str]]:
        key_of = dict(zip(_columns_named(keys, schema, schema.feature_names), keys, strict=True))
        if missing := [column.name for column in schema.features if column not in key_of]:
            raise UserError(f"no value for {words.listed(missing)}")
        return [(column, key_of[column]) for column in schema.features]

    found = []
    for position, row in enumerate(rows):
        try:
            found.append([_read(column, key, row[key]) for column, key in in_order(tuple(row))])
        except UserError as error:
            raise UserError(f"rows.{position}: {error}") from None
    return np.array(found)
