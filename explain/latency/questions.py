"""Reading the values in a question, whether typed in an option, a form or a JSON request."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.quantities import parse_quantity
from fedslice.common.tables import match_column
from fedslice.explain.latency import words
from fedslice.federation.latency.model.schema import LARGEST_VALUE, Schema

BYTES_PER_MIB = 2**20


def read_number(value: float | str, name: str, unit: str = "") -> float:
    """A number, or text such as `0,5`, `500m` and `4Gi`."""
    try:
        number = parse_quantity(value) if isinstance(value, str) else value
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    if isinstance(value, str) and unit == "bytes" and value.strip()[-1] in "KMGTBbi":
        number *= BYTES_PER_MIB
    if not abs(number) < LARGEST_VALUE:
        raise UserError(f"{name}: give a finite number below {LARGEST_VALUE:g}")
    return float(number)


def read_values(
    pairs: Iterable[tuple[str, float | str]], schema: Schema, names: Sequence[str]
) -> dict[str, float]:
    """Numbers under the model's own spelling of each name, which must be among `names`."""
    found: dict[str, float] = {}
    for key, value in pairs:
        name = match_column(key, names)
        if name is None:
            raise UserError(f"'{key[:100]}' is not one of {', '.join(names)}")
        if name in found:
            raise UserError(f"{name} is given twice")
        column = words.feature(schema, name)
        if column.categories:
            found[name] = column.code(str(value))
            if np.isnan(found[name]):
                raise UserError(f"no value for {name}")
        else:
            found[name] = read_number(value, name, column.unit)
    return found


def read_row(values: Mapping[str, float | str], schema: Schema) -> FloatArray:
    found = read_values(values.items(), schema, schema.feature_names)
    if missing := [name for name in schema.feature_names if name not in found]:
        raise UserError(f"no value for {words.listed(missing)}")
    return np.array([found[name] for name in schema.feature_names])
