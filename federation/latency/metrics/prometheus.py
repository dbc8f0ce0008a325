"""A table from a PromQL query for each column."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from fedslice.common.errors import UserError, naming_key
from fedslice.common.periods import duration_text, time_text
from fedslice.common.table_limits import check_shape
from fedslice.federation.latency.metrics.series import Points, by_slice_and_time, joined
from fedslice.federation.latency.metrics.server import PrometheusClient, Series
from fedslice.federation.latency.metrics.source_file import SourceFile

MAX_STEPS = 2_000_000

_LABELS = r"""\{(?:[^{}"']|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')*\}"""
_SELECTOR = re.compile(rf"[A-Za-z_:][\w:]*\s*(?:{_LABELS})?|{_LABELS}")


def query_table(
    keys: SourceFile, server: PrometheusClient, since: float, until: float
) -> pd.DataFrame:
    """Return the rows of a period, under an index of slice and Unix time in milliseconds.

    Steps are counted from 1970, so that periods that overlap have the same rows there.
    """
    queries = {}
    for name in keys.columns:
        with naming_key(f"column '{name}'"):
            queries[name] = keys.query(name)
    are_samples = all(map(_SELECTOR.fullmatch, queries.values()))
    step_ms = round(keys.step * 1000)
    last = (math.ceil if are_samples else math.floor)(until * 1000 / step_ms)
    steps_ms = range(math.ceil(since * 1000 / step_ms) * step_ms, last * step_ms + 1, step_ms)
    if len(steps_ms) > MAX_STEPS:
        raise UserError(
            f"the period has {len(steps_ms):,} steps of {duration_text(keys.step)}, and the limit "
            f"is {MAX_STEPS:,}; take a longer step or a shorter period"
        )

    def column(name: str, query: str) -> Points:
        with naming_key(f"column '{name}'"):
            found = _column(server.query_range(query, steps_ms), keys.slice_label, len(queries))
            if found is None:
                period = f"from {time_text(since)} to {time_text(until)}"
                raise UserError(f"its query has no data {period}")
            return found

    table = joined({name: column(name, query) for name, query in queries.items()})
    if not are_samples:
        return table
    taken = joined({name: column(name, f"timestamp({query})") for name, query in queries.items()})
    return _once_each(table, taken.reindex(table.index).max(axis=1), since, until)


def _column(answers: Iterable[Series], label: str | None, columns: int) -> "Points | None":
    parts, rows = [], 0
    for each in answers:
        rows += len(each.values)
        check_shape(rows, columns, "the period so far")
        name = each.labels.get(label or "", "")
        parts.append(by_slice_and_time(name, each.times_ms, each.values))
    if not parts:
        return None
    points = pd.concat(parts)
    # Series may follow each other, as a restarted pod's do, but only one may hold at a time.
    if points.dropna().index.has_duplicates:
        mend = f"as in sum by ({label}) (...)" if label else "or name a slice_label"
        raise UserError(f"its query gives a slice several series at once; aggregate them, {mend}")
    return points.groupby(level=[0, 1]).first() if points.index.has_duplicates else points


def _once_each(table: pd.DataFrame, taken: Points, since: float, until: float) -> pd.DataFrame:
    """Date each row by its newest sample, and keep it once.

    Prometheus repeats a sample at every step for five minutes, which would fill a gap with rows
    that nobody measured.
    """
    times_ms = (taken.to_numpy() * 1000).round()
    table = table.set_axis(pd.MultiIndex.from_arrays([table.index.get_level_values(0), times_ms]))
    within = (round(since * 1000) <= times_ms) & (times_ms <= round(until * 1000))
    return table[within & ~table.index.duplicated()]
