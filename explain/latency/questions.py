"""Reading the values in a question, whether typed in an option, a form or a JSON request."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import as_table, match_column
from fedslice.common.units import split_unit
from fedslice.explain.latency import words
from fedslice.federation.latency.model.schema import Column, Schema


def read_values(
    pairs: Iterable[tuple[str, float | str]], schema: Schema, names: Sequence[str]
) -> dict[str, float]:
    """Numbers under the model's own spelling of each name, which must be among `names`."""
    found: dict[str, float] = {}
    for key, value in pairs:
        name = _known(key, names)
        if name in found:
            raise UserError(f"{name} is given twice")
        column = words.feature(schema, name)
        # A name such as `delay (s)` gives its unit to a plain number, as it does in a table.
        if split_unit(str(key))[1] and key != name and not column.categories:
            value = float(column.read(as_table({key: value}, "the question"))[0])
        found[name] = column.parse(value)
    return found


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


def read_row(values: Mapping[str, float | str], schema: Schema) -> FloatArray:
    found = read_values(values.items(), schema, schema.feature_names)
    if missing := [name for name in schema.feature_names if name not in found]:
        raise UserError(f"no value for {words.listed(missing)}")
    return np.array([found[name] for name in schema.feature_names])
