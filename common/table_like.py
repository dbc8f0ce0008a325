"""Taking rows in any form that has column names: a DataFrame, a mapping or a path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fedslice.common import table_formats
from fedslice.common.errors import UserError
from fedslice.common.names import matching_columns
from fedslice.common.tables import read_table
from fedslice.common.typed_table import Table

TableLike: TypeAlias = "Table | pd.DataFrame | pd.Series[Any] | Mapping[str, Any] | str | Path"


def as_table(rows: TableLike, source: str = "the table") -> Table:
    """Take rows in any form that has column names.

    Parameters
    ----------
    rows
        A Table, a DataFrame of pandas or of a library that speaks Arrow (Polars, pyarrow), a
        file's path, or one row as a Series or a mapping.
    source
        What messages call rows that come from no file.

    Returns
    -------
    Table
        A DataFrame keeps its index, by which messages name its rows.

    Raises
    ------
    UserError
        If the file cannot be read, or `rows` is of another kind.
    """
    if isinstance(rows, Table):
        return rows
    if isinstance(rows, str | Path):
        return read_table(rows)
    if isinstance(rows, pd.Series):
        rows = rows.to_frame().T.infer_objects()
    elif isinstance(rows, Mapping):
        if not all(map(pd.api.types.is_scalar, rows.values())):
            raise UserError("a mapping is one row, of single values; give several as a DataFrame")
        rows = pd.DataFrame([dict(rows)])
    elif is_table(rows) and not isinstance(rows, pd.DataFrame):
        rows = table_formats.as_frame(pa.table(rows))
    if not isinstance(rows, pd.DataFrame):
        raise UserError(
            f"{source} must be a DataFrame, a Series, a mapping or a path, "
            f"not {type(rows).__name__}"
        )
    frame = rows.set_axis([str(name) for name in rows.columns], axis=1)
    levels = _index_levels(frame)
    for name, level in levels.items():
        frame[name] = level
    return Table(source, frame, from_index=tuple(levels))


def is_table(rows: object) -> TypeGuard[TableLike]:
    """Tell whether rows have column names, by which they must then be matched."""
    if isinstance(rows, Table | pd.DataFrame | pd.Series | Mapping | str | Path):
        return True
    return hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns")


def _index_levels(frame: pd.DataFrame) -> dict[str, "pd.Index[Any]"]:
    """Return the levels of the index that have a name or hold times, unless a column has it."""
    levels = {}
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.name is not None or isinstance(level, pd.DatetimeIndex):
            name = "time" if level.name is None else str(level.name)
            if not matching_columns(name, list(frame.columns)):
                levels[name] = level
    return levels
