"""Durations and moments as users give them, in seconds and in seconds since 1970 (Unix time)."""

import math
import re
from datetime import datetime, timedelta
from typing import TypeAlias

import numpy as np
import pandas as pd

from fedslice.common import units
from fedslice.common.arrays import FloatArray
from fedslice.common.cells import as_moments
from fedslice.common.errors import UserError
from fedslice.common.typed_table import Table

#: Seconds, or text as Prometheus writes it: 500ms, 30s, 1h30m, 7d.
Duration: TypeAlias = str | float | timedelta

#: A date and time, a Unix time, or a duration before now.
Moment: TypeAlias = str | float | datetime | timedelta

HOUR_S, DAY_S = 3600, 86_400

_SECONDS = {"w": 7 * DAY_S, "d": DAY_S, "h": HOUR_S, "min": 60, "ms": 1e-3, "m": 60, "s": 1}
_PART = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})")
_NUMBER = re.compile(r"\d+(\.\d+)?")
_FIRST_UNIX_TIME, _LAST_UNIX_TIME = 1e8, 9e9  # 1973 and 2255


def as_seconds(name: str, value: Duration) -> float:
    """Return the length of the duration that the argument or key `name` gives."""
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip()
    seconds = float(text) if _NUMBER.fullmatch(text) else _summed_parts(text)
    if not 1e-3 <= seconds < _LAST_UNIX_TIME:
        raise UserError(f"{name}: {text[:80]!r} is no duration such as 30s, 5m, 12h or 7d")
    return seconds


def as_unix_time(name: str, value: Moment, now: float) -> float:
    """Return the moment that the argument or key `name` gives. With no zone, a time is in UTC."""
    if isinstance(value, timedelta):
        return now - value.total_seconds()
    text = str(value).strip()
    if text == "now":
        return now
    if _NUMBER.fullmatch(text):
        moment = float(text)
    elif math.isnan(moment := now - _summed_parts(text.removeprefix("now-"))):
        moment = float(_unix_times(as_moments(pd.Series([text], dtype="str")))[0])
    if not _FIRST_UNIX_TIME <= moment <= _LAST_UNIX_TIME:
        raise UserError(
            f"{name}: {text[:80]!r} is neither a time such as 2024-03-31T14:05:00Z, a Unix time in "
            "seconds, nor a duration before now such as 7d"
        )
    return moment


def _summed_parts(text: str) -> float:
    if not text or _PART.sub("", text).strip():
        return math.nan
    return sum(float(count) * _SECONDS[unit] for count, unit in _PART.findall(text))


def duration_text(seconds: float) -> str:
    """Return a duration in the largest unit of which it is a whole number, as PromQL reads it."""
    milliseconds = round(seconds * 1000)
    unit = next(u for u in ("d", "h", "m", "s", "ms") if milliseconds % (_SECONDS[u] * 1000) == 0)
    return f"{round(seconds / _SECONDS[unit])}{unit}"


def time_text(unix_time: float) -> str:
    """Return a moment in ISO 8601, to the second."""
    return f"{pd.Timestamp(unix_time, unit='s'):%Y-%m-%dT%H:%M:%SZ}"


def as_timestamps(unix_times: FloatArray) -> pd.DatetimeIndex:
    """Return Unix times as moments in UTC, to the millisecond."""
    return pd.DatetimeIndex(pd.to_datetime(np.round(unix_times * 1000), unit="ms", utc=True))


def seconds_in(table: Table, name: str) -> FloatArray:
    """Read a time column in seconds, which count from 1970 if it holds dates or Unix times.

    Numbers are in the unit that the column's name gives. Without one they are seconds, unless
    they are Unix times of a size that only milli-, micro- or nanoseconds have.
    """
    if pd.api.types.is_datetime64_any_dtype(cells := table.frame[table.find(name)]):
        return _unix_times(pd.to_datetime(cells, utc=True))
    times = table.times(name)  # which refuses a cell that is no time
    if not table.holds_numbers(name):
        return _unix_times(as_moments(table.text(name)))
    if units.dimension_of(table.unit(name)) == units.TIME:
        return table.numbers(name, "s")
    while np.nanmin(times) > 1000 * _FIRST_UNIX_TIME:
        times = times / 1000
    return times


def are_unix_times(seconds: FloatArray) -> bool:
    """Tell whether times have dates, and do not merely count from the start of a recording."""
    known = seconds[~np.isnan(seconds)]
    return bool(len(known) and known.min() >= _FIRST_UNIX_TIME and known.max() <= _LAST_UNIX_TIME)


def _unix_times(moments: "pd.Series[pd.Timestamp]") -> FloatArray:
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float)
