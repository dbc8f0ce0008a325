"""Reading a source over a period."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fedslice.common.arguments import AnyPath, as_path
from fedslice.common.errors import UserError, naming_key
from fedslice.common.periods import Moment, as_timestamps, as_unix_time, time_text
from fedslice.common.progress import Notify, note
from fedslice.common.storage import refuse_overwrite
from fedslice.common.tables import write_table
from fedslice.federation.latency.metrics.grafana import export_table
from fedslice.federation.latency.metrics.prometheus import query_table
from fedslice.federation.latency.metrics.series import NO_SLICE
from fedslice.federation.latency.metrics.server import PrometheusClient
from fedslice.federation.latency.metrics.source_file import SourceFile, read_source_file
from fedslice.federation.latency.model.schema import TIME_COLUMN

DEFAULT_SINCE = "7d"


@dataclass(frozen=True)
class Period:
    """The period to read, where it differs from a source file's own.

    `now` is fixed, so that a slice that reads its source again gets the same rows.
    """

    since: Moment | None = None
    until: Moment | None = None
    now: float = field(default_factory=time.time)

    def bounds(self, keys: SourceFile) -> tuple[float, float]:
        """Return the first and last Unix times. Exports are by default read whole."""

        def moment(name: str, default: float) -> float:
            if (given := getattr(self, name)) is not None:
                return as_unix_time(f"`{name}`", given, self.now)
            own = getattr(keys, name)
            return default if own is None else as_unix_time(name, own, self.now)

        whole = bool(keys.grafana)
        since = moment("since", -math.inf if whole else as_unix_time("", DEFAULT_SINCE, self.now))
        until = moment("until", math.inf if whole else self.now)
        if since >= until:
            raise UserError(
                f"`since` is {time_text(since)}, which is not before {time_text(until)}"
            )
        return since, until if whole else min(until, self.now)


def fetch_latency(
    source: AnyPath,
    *,
    since: Moment | None = None,
    until: Moment | None = None,
    out: AnyPath | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Join a source's Prometheus queries, or its Grafana exports, into one table.

    Parameters
    ----------
    source
        A YAML file that maps columns to queries or exports, as docs/monitoring.md describes.
    since, until
        The period: a time, or a duration before now such as `7d`. By default the source's own,
        or else the last week from Prometheus, and all that exports hold.
    out
        A Parquet or CSV file to write the table to.
    force
        Replace `out`.

    Returns
    -------
    DataFrame
        `time` in UTC, the slice if the source has a `slice_label`, and the columns, in order of
        time. A value that is missing or not finite is NaN.

    Raises
    ------
    UserError
        If the source is wrong, the server fails or refuses, a column has no data, or `out` is
        taken.
    """
    path = None if out is None else as_path("out", out)
    if path:
        refuse_overwrite(path, force=force)
    table = read_source(as_path("source", source), Period(since, until))
    if path:
        write_table(table, path)
    return table


def read_source(
    path: Path, period: Period, notify: Notify = note, *, confidential: bool = False
) -> pd.DataFrame:
    """Return the table of `fetch_latency`. If `confidential`, no message quotes a value."""
    keys, said = read_source_file(path), list[str]()
    with naming_key(str(path)):
        since, until = period.bounds(keys)
        if keys.grafana:
            table = export_table(keys, path.parent, confidential)
            times = table.index.get_level_values(1) / 1000
            table = table[(since <= times) & (times <= until)]
        else:
            server = PrometheusClient(keys, path.parent, said.append, confidential)
            table = query_table(keys, server, since, until)
        if table.empty:
            raise UserError("it has no rows in the period")
        slices, times_ms = (table.index.get_level_values(level) for level in (0, 1))
        if keys.slice_label and NO_SLICE in slices:
            raise UserError(
                f"no series has the label '{keys.slice_label}', which slice_label names"
            )

    if not confidential:
        gaps = table.isna().sum()
        said += [
            f"'{name}' has no value in {empty:,} of {len(table):,} rows"
            for name, empty in gaps[gaps > 0].items()
        ]
    for sentence in dict.fromkeys(said):
        notify(f"{path}: {sentence.removesuffix('.')}.")
    table = table.reset_index(drop=True)
    if keys.slice_label:
        table.insert(0, keys.slice_label, slices)
    table.insert(0, TIME_COLUMN, as_timestamps(times_ms.to_numpy(float) / 1000))
    return table.sort_values(TIME_COLUMN, kind="stable", ignore_index=True)
