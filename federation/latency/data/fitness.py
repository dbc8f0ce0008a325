"""Telling from a column's name and cells whether it is fit to be a feature, or is the time."""

import re

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.names import name_key
from fedslice.common.typed_table import Table
from fedslice.common.units import name_words, names_a_size

TIMESTAMP = "a timestamp"

_CLOCKS = {"t", "ts", "time", "slot", "episode", "step", "epoch", "times", "timems", "unixtime"}
_CLOCK_WORDS = {"timestamp", "date", "datetime"}
_IDENTIFIER_WORDS = {
    *("id", "uuid", "guid", "unnamed", "rnti", "crnti", "teid", "pci"),
    *("imsi", "imei", "msisdn", "supi", "suci", "guti", "tmsi", "email"),
}
_IDENTIFIERS = {"index", "idx", "rowindex", "name", "user", "username", "subscriber", "customer"}
_JOINED_IDENTIFIER = re.compile(r"(cell|node|slice|user|ue|run|site|row|device|session)id")
_PERCENTILE = re.compile(r"(lat|latency|delay|rtt|p|pct|percentile)(p)?([1-9]\d+)(th)?(s|ms|us)?")
_STATISTICS = {"mean", "avg", "average", "median", "min", "max", "std", "stddev"}
_TIME_UNITS = {"s", "ms", "us", "ns"}
_COUNTER_WORDS = {"total", "counter", "cumulative", "cum", "sum", "uptime", "seq", "sequence"}
_EPOCH_S = 1e9
_ROWS_FOR_A_PATTERN = 20


def why_unfit_by_name(name: str, target: str) -> str | None:
    words = _words(name)
    if name_key(name) in _CLOCKS or words & _CLOCK_WORDS:
        return TIMESTAMP
    if (
        name_key(name) in _IDENTIFIERS
        or words & _IDENTIFIER_WORDS
        or name_words(name)[-1:] in (["ip"], ["address"])
        or any(map(_JOINED_IDENTIFIER.fullmatch, words))
    ):
        return "an identifier"
    return "a statistic of the target's own measurement" if _is_statistic(name, target) else None


def why_unfit_by_values(name: str, values: FloatArray, target: FloatArray) -> str | None:
    filled = values[~np.isnan(values)]
    steps = np.diff(filled)
    enough = len(steps) > _ROWS_FOR_A_PATTERN
    rises = enough and (steps > 0).all() and not names_a_size(name)
    if filled.min() >= _EPOCH_S and ("time" in _words(name) or rises):
        return TIMESTAMP
    if enough and filled[0] in (0, 1) and (steps == 1).all():
        return "a row counter"
    return "a copy of the target" if _is_proportional(values, target) else None


def is_running_counter(name: str, values: FloatArray, target: FloatArray) -> bool:
    """Tell whether a column rises from row to row but for restarts, as `requests_total` does.

    A load that an experiment ramps up rises too, so a counter must also be named as one, or be
    a long run of whole numbers that the target does not follow.
    """
    usable = ~np.isnan(values + target)
    values, target = values[usable], target[usable]
    steps = np.diff(values)
    if len(steps) <= _ROWS_FOR_A_PATTERN:
        return False
    rising, falling = np.mean(steps > 0), np.mean(steps < 0)
    if _words(name) & _COUNTER_WORDS:
        return bool(rising > 0.5 and falling < 0.05)
    if len(steps) < 100 or rising < 0.9 or falling > 0.01 or (values % 1).any():
        return False
    ranks = pd.DataFrame({"values": values, "target": target}).corr("spearman").to_numpy()
    return not abs(ranks[0, 1]) > 0.5


def names_a_unix_time(table: Table, name: str) -> bool:
    """Tell whether a column such as `pub_time(ms)` has values too large for a duration."""
    try:
        return "time" in _words(name) and bool((table.numbers(name) >= _EPOCH_S).all())
    except UserError:
        return False


def tells_the_time(table: Table, name: str) -> bool:
    """Tell whether a column gives every row a time: a date, a Unix time or a rising count."""
    try:
        times = table.times(name)
    except UserError:
        return False
    if np.isnan(times).any() or len(np.unique(times)) < _ROWS_FOR_A_PATTERN:
        return False
    if not table.holds_numbers(name) or times.min() >= _EPOCH_S:
        return True
    return bool(np.mean(np.diff(times) >= 0) > 0.95)


def is_percentile(name: str) -> bool:
    return bool(_PERCENTILE.fullmatch(name_key(name)))


def _words(name: str) -> set[str]:
    return set(name_words(name))


def _is_statistic(name: str, target: str) -> bool:
    """Tell whether a column measures the target again: `p95`, `max_delay` by `mean_delay`."""
    if is_percentile(name):
        return True
    if subject := _subject(name):
        return subject == (_subject(target) or {"latency"})
    return bool(_words(name) & _STATISTICS)


def _subject(name: str) -> set[str]:
    """Return the words for what a column measures, whatever the statistic and the unit."""
    words = _words(name) - _STATISTICS - _TIME_UNITS
    plain = {word for word in words if not re.fullmatch(r"(p|lat)?\d+(th)?", word)}
    return {"latency" if word in ("delay", "rtt") else word for word in plain}


def _is_proportional(values: FloatArray, target: FloatArray) -> bool:
    """Tell whether a column is the target in another unit, give or take a little."""
    usable = (values > 0) & (target > 0)
    if usable.sum() < _ROWS_FOR_A_PATTERN:
        return False
    log_target = np.log(target[usable])
    ratio, spread = (
        np.ptp(np.quantile(each, [0.1, 0.9]))
        for each in (np.log(values[usable]) - log_target, log_target)
    )
    return bool(ratio < 0.02 * spread)
