"""A table from Grafana's CSV exports: a panel for each column, with a series for each slice."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fedslice.common import units
from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError, naming_key
from fedslice.common.names import match_column
from fedslice.common.periods import are_unix_times, seconds_in
from fedslice.common.tables import read_table
from fedslice.common.typed_table import Table
from fedslice.federation.latency.metrics.series import NO_SLICE, Points, by_slice_and_time, joined
from fedslice.federation.latency.metrics.source_file import SourceFile
from fedslice.federation.latency.model.schema import TIME_COLUMN


def export_table(keys: SourceFile, folder: Path, confidential: bool) -> pd.DataFrame:
    """Return the exports' rows, under an index of slice and Unix time in milliseconds.

    A panel's step depends on its width, so every panel is read at the times of the coarsest.
    """
    columns = {}
    for name, file in keys.grafana.items():
        with naming_key(f"column '{name}'"):
            table = read_table(folder / file.expanduser(), confidential=confidential)
            unit, points = _panel(table, units.split_unit(name)[1], keys.slice_label)
        columns[f"{name} ({unit})" if unit and not units.split_unit(name)[1] else name] = points

    times = {name: np.unique(each.index.get_level_values(1)) for name, each in columns.items()}
    steps = {name: np.median(np.diff(own)) if len(own) > 1 else 1 for name, own in times.items()}
    coarsest = times[max(steps, key=steps.__getitem__)]
    return joined({name: _at(coarsest, each, steps[name]) for name, each in columns.items()})


def _panel(table: Table, unit: str, label: str | None) -> tuple[str, Points]:
    """Return a panel's points, in `unit` or else in that of its cells."""
    time_column = match_column(TIME_COLUMN, table.columns) or table.columns[0]
    series = [name for name in table.columns if name != time_column]
    times = seconds_in(table, time_column)
    if not series or np.isnan(times).any() or not are_unix_times(times):
        raise UserError(f"{table.source} should have a time in each row, and a series beside it")
    if len(series) > 1 and not label:
        raise UserError(
            f"{table.source} has {len(series)} series; export one, or name a slice_label if each "
            "is a slice"
        )
    cells = [_series(table, at) for at, name in enumerate(table.columns) if name != time_column]
    unit = unit or next(filter(None, (each.unit(each.columns[0]) for each in cells)), "")
    parts = [
        by_slice_and_time(
            _slice_of(legend, label), (times * 1000).round(), own.numbers(own.columns[0], unit)
        )
        for legend, own in zip(series, cells, strict=True)
    ]
    points = pd.concat(parts)
    if points.dropna().index.has_duplicates:
        raise UserError(
            f"{table.source} gives a slice two values at one time; export one series for each "
            "slice, with times in UTC if the clocks changed"
        )
    return unit, points.groupby(level=[0, 1]).first()


def _series(table: Table, position: int) -> Table:
    """Return one series. The brackets of a legend such as `probe (north)` hold no unit."""
    legend = table.columns[position]
    name, unit = units.split_unit(legend)
    frame = table.frame.iloc[:, [position]]
    return replace(table, frame=frame.set_axis([legend if units.find_unit(unit) else name], axis=1))


def _slice_of(legend: str, label: str | None) -> str:
    """Return the slice that a legend names.

    A legend is the slice's name, or else Grafana's default: the series' labels in braces.
    """
    if not label:
        return NO_SLICE
    if found := re.search(rf'[{{,]\s*{re.escape(label)}="([^"]*)"', legend):
        return found[1]
    return NO_SLICE if "{" in legend else legend


def _at(times_ms: FloatArray, points: Points, step_ms: float) -> Points:
    """Return each slice's latest point at these times, if it is less than a step old."""
    wide = points.unstack(0).reindex(times_ms, method="ffill", tolerance=step_ms - 0.5)
    parts = [by_slice_and_time(str(name), times_ms, own.to_numpy()) for name, own in wide.items()]
    return pd.concat(parts)
