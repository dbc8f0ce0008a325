"""When each row of a track table was recorded, and which track it belongs to."""

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.cells import are_empty
from fedslice.common.errors import UserError
from fedslice.common.names import name_key
from fedslice.common.typed_table import Table
from fedslice.envs.sites.geography import filled, find_column

_TIME_NAMES = ("timestamp", "time", "times", "timems", "timestamps", "timestampms", "datetime", "t")
_TRIP_NAMES = ("track", "trackid", "trajectory", "trajectoryid", "trip", "tripid")
_MOVER_NAMES = ("device", "deviceid", "vehicle", "vehicleid", "userid")

# The seconds in a tick of Unix time, by the digits that it has from 1973 until 2286.
_TICK_S_BY_DIGITS = {12: 1e-3, 13: 1e-3, 15: 1e-6, 16: 1e-6, 18: 1e-9, 19: 1e-9}
_MAX_DIGITS_OF_SECONDS = 11
_SPREADSHEET_DAYS, _SHORTEST_STEP_S = (20_000, 80_000), 0.01  # the years 1954 to 2119


def read_seconds(table: Table, named: str | None) -> FloatArray:
    """Return each row's time, in seconds from any start."""
    column = named or find_column(table, _TIME_NAMES)
    if column is None:
        raise UserError(
            f"{table.source} needs a column `time` or `timestamp`, or mobility.columns.time"
        )
    times = filled(table, column, table.times(column))
    if not table.holds_numbers(column):
        return times
    if table.unit(column).lower() not in ("", "utc"):
        return table.numbers(column, unit="s")
    digits = len(f"{times.min():.0f}")
    is_day_number = _SPREADSHEET_DAYS[0] < times.min() < times.max() < _SPREADSHEET_DAYS[1] and (
        np.median(np.diff(np.unique(times))) < _SHORTEST_STEP_S
    )
    if is_day_number or (digits > _MAX_DIGITS_OF_SECONDS and digits not in _TICK_S_BY_DIGITS):
        problem = "looks like a spreadsheet's day number" if is_day_number else "is no Unix time"
        raise table.mistake(0, column, f"{problem}; save the times in the form 2024-03-31 14:05:09")
    return times * _TICK_S_BY_DIGITS.get(digits, 1e-3 if name_key(column).endswith("ms") else 1)


def rows_by_track(table: Table, named: tuple[str, ...], times_s: FloatArray) -> list[IntArray]:
    """Return each track's rows in order of time. A table with no id column is one track."""
    ids = _track_numbers(table, named or _guess_id_columns(table))
    order = np.lexsort((times_s, ids))
    same_track = np.diff(ids[order]) == 0
    repeats = same_track & (np.diff(times_s[order]) == 0)
    if 4 * repeats.sum() > len(table):
        raise UserError(
            f"{table.locate(order[repeats.argmax() + 1])} repeats a time, as do many rows; give "
            "times to the second, and name the column that tells tracks apart in "
            "mobility.columns.id"
        )
    return np.split(order, np.flatnonzero(~same_track) + 1)


def _guess_id_columns(table: Table) -> tuple[str, ...]:
    """A track is one trip of one vehicle. A column with an id for every row numbers points."""
    for kinds in ((_TRIP_NAMES, _MOVER_NAMES), (("id",),)):
        found = filter(None, (find_column(table, names) for names in kinds))
        if columns := tuple(column for column in found if not table.text(column).is_unique):
            for column in columns:
                remedy = f", or set mobility.columns.id to '{column}' if they are two tracks"
                table.refuse_two_spellings(column, remedy)
            return columns
    return ()


def _track_numbers(table: Table, columns: tuple[str, ...]) -> IntArray:
    if not columns:
        return np.zeros(len(table), dtype=int)
    ids = pd.concat([table.text(column) for column in columns], axis=1)
    is_empty = ids.apply(are_empty).all(axis=1).to_numpy()
    if is_empty.any() and not is_empty.all():
        raise UserError(f"{table.locate(int(is_empty.argmax()), columns[0])} is empty")
    numbers: IntArray = pd.MultiIndex.from_frame(ids).factorize()[0]
    return numbers
