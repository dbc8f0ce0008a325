"""The page that tells whether a model is still right, on a dropped file or the watched source."""

import math
import time
from functools import partial

import numpy as np
import pandas as pd
from flask import request
from werkzeug.datastructures import FileStorage

from fedslice.common.table_formats import unpack_gzip
from fedslice.common.tables import parse_table
from fedslice.common.typed_table import Table
from fedslice.explain.console import latency_forms as forms
from fedslice.explain.console.pages import Context, Fields, Page
from fedslice.explain.latency.report.sections import TOLERATED_RISK
from fedslice.explain.monitoring.scoring import Score, score_latency
from fedslice.explain.monitoring.watcher import Watcher
from fedslice.explain.web import plots
from fedslice.explain.web.plots import Figure
from fedslice.federation.latency.model import LatencyModel

MAX_CHARTED_SLICES = 12
_POINTS = 60  # on a chart; neighbouring rows are averaged
_REFRESH_S = 5  # of the data's age on an open page


def health_page(
    model: LatencyModel, watcher: Watcher | None, start: Fields, context: Context
) -> Page:
    return Page(
        "health",
        "Health",
        "latency/health_page.html",
        partial(_answer, model, watcher),
        lambda asked: start,
        {**context, "watcher": watcher, "known": math.isfinite, "age": _age},
        lambda: watcher and time.time() // min(watcher.every_s, _REFRESH_S),
    )


def _answer(model: LatencyModel, watcher: Watcher | None, fields: Fields) -> Context:
    slice_name, sla = forms.read_slice(model, fields), forms.read_sla(model.schema, fields)
    score, watched = None, None
    if upload := request.files.get("file"):
        score = score_latency(model, _read_upload(upload), sla, slice_name)
    elif watcher:
        watched = watcher.status()
        score = watched.score
    return {
        "slice_name": slice_name,
        "file_name": upload and upload.filename,
        "watched": watched,
        "score": score,
        "charts": _risk_charts(score, slice_name) if score else {},
    }


def _read_upload(upload: FileStorage) -> Table:
    """Read the file as a table whatever its name: a source file would make the server call out."""
    name = upload.filename or "the file"
    return parse_table(unpack_gzip(upload.read(), name), name)


def _risk_charts(score: Score, slice_name: str | None) -> dict[str, Figure]:
    """Return a chart for the slice that is asked for, or else for each of the riskiest."""
    rows = score.outcomes.dropna(subset="sla")
    by_slice = {str(name): own for name, own in rows.groupby("slice") if slice_name in (None, name)}
    names = sorted(by_slice, key=lambda name: -by_slice[name]["risk"].fillna(1).mean())
    return {name: _risk_chart(by_slice[name]) for name in names[:MAX_CHARTED_SLICES]}


def _risk_chart(rows: pd.DataFrame) -> Figure:
    has_times, position = rows["time"].notna().all(), np.arange(len(rows))
    spans = rows.assign(
        x=rows["time"].dt.tz_localize(None) if has_times else position + 1,
        over=rows["observed"] > rows["sla"],
        unknown=rows["risk"].isna(),
    ).groupby(position * _POINTS // len(rows))
    x, means = spans["x"].last(), spans[["risk", "over", "unknown"]].mean()
    unknown = means["unknown"] > 0.5
    risk = 100 * means["risk"].mask(unknown)
    dot = {"mode": "lines+markers", "marker": {"size": 3}}
    cross = {"size": 6, "color": plots.INK, "symbol": "x-thin", "line": {"width": 1}}
    traces = [
        plots.line(x, 100 * means["over"], plots.ORANGE, width=1.5, dash="dot", name="measured"),
        plots.line(x, risk, plots.BLUE, width=2, name="risk") | dot,
        plots.dots(
            x[unknown], np.full(unknown.sum(), 106), cross, name="unknown", hoverinfo="x+name"
        ),
    ]
    tolerated = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "line": {"width": 1, "color": plots.GREY},
    }
    tolerated |= dict.fromkeys(("y0", "y1"), 100 * TOLERATED_RISK)
    x_axis = plots.axis("time (UTC)" if has_times else "row", zeroline=False, nticks=4)
    y_axis = plots.axis("over the SLA (%)", range=[-3, 110], dtick=25, zeroline=False)
    return plots.figure(traces, x_axis, y_axis, 240, showlegend=True, shapes=[tolerated])


def _age(seconds: float) -> str:
    if math.isinf(seconds):
        return "no data"
    units = (("days", 86_400), ("h", 3600), ("min", 60))
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / size:,.0f} {unit}"
