"""Joining columns of points on their slice and their time."""

from collections.abc import Mapping
from typing import TypeAlias

import pandas as pd

from fedslice.common.arrays import FloatArray

#: Values under an index of slice and Unix time in milliseconds.
Points: TypeAlias = "pd.Series[float]"

NO_SLICE = ""


def by_slice_and_time(slice_name: str, times_ms: FloatArray, values: FloatArray) -> Points:
    return pd.Series(values, pd.MultiIndex.from_product([[slice_name], times_ms]))


def joined(columns: Mapping[str, Points]) -> pd.DataFrame:
    """Return a row for each slice and time that has any value, with NaN for the missing ones.

    A column that names no slice at all, such as a node's load, holds for every slice.
    """
    shared = [name for name, each in columns.items() if list(each.index.unique(0)) == [NO_SLICE]]
    own = {name: each for name, each in columns.items() if name not in shared}
    table = pd.concat(own or columns, axis=1).dropna(how="all").sort_index()
    if own:
        times = table.index.get_level_values(1)
        for name in shared:
            table[name] = columns[name].droplevel(0).reindex(times).to_numpy()
        table = table[table.index.get_level_values(0) != NO_SLICE]
    return table[list(columns)]
