"""Whether a model is still right: its errors on new rows, by slice and by day."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray
from fedslice.common.display import Displayable
from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.common.periods import Moment
from fedslice.common.typed_table import Table
from fedslice.explain.latency import words
from fedslice.explain.monitoring.drift import drifted
from fedslice.explain.monitoring.outcomes import ANY_SLICE, Outcomes, Slas, outcomes_in
from fedslice.explain.monitoring.staleness import MIN_ROWS, why_stale
from fedslice.federation.latency.data.listing import Tables, files_or_frames, sources_of
from fedslice.federation.latency.metrics.fetching import Period
from fedslice.federation.latency.metrics.source_file import SourceFile
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.latency_model import require_model

_NAMED_SLICES = 3


@dataclass(frozen=True)
class Accuracy:
    """How right a model was on some rows. Errors are in the target's unit.

    A figure that is not known is None, as `stale` is on fewer than ten rows.
    """

    rows: int = 0
    mae: float | None = None
    bias: float | None = None  # the mean of the prediction less the measurement
    coverage: float | None = None  # the share inside the 90% interval
    in_range: float | None = None  # the share of rows like those trained on
    violations: float | None = None  # the share over the SLA
    risk: float | None = None  # the share that the model expected to be, where it could tell
    mae_same_as_now: float | None = None  # with a horizon, of predicting no change
    stale: bool | None = None
    reason: str | None = None  # why it is stale
    drifted: Mapping[str, float] | None = None  # feature -> its distance from training, 0 to 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Score(Accuracy, Displayable):
    """A model's accuracy on all the rows. It is `stale` if it is so overall or in any slice.

    Attributes
    ----------
    slices, days
        The same figures for each slice, and for each day in UTC if the rows have dates.
    outcomes
        A row for each that was scored: `slice`, `time`, `observed`, `prediction`, `lower`,
        `upper`, `in_range`, `sla` and `risk`, which is NaN where it is not known.
    incomplete_rows
        How many were left out for an empty cell.
    summary
        The verdict in words.
    """

    slices: dict[str, Accuracy]
    days: dict[str, Accuracy]
    outcomes: pd.DataFrame
    incomplete_rows: int
    summary: str

    def as_dict(self) -> dict[str, Any]:
        """Return all but the `outcomes`, as values that JSON can hold."""
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        del own["outcomes"]
        for key in ("slices", "days"):
            own[key] = {name: asdict(each) for name, each in own[key].items()}
        return own

    def _display(self) -> tuple[str, pd.DataFrame | None]:
        table = pd.DataFrame.from_dict(self.as_dict()["slices"], orient="index")
        shown = ["rows", "mae", "bias", "coverage", "stale"]
        return self.summary, table[shown].rename_axis("slice") if self.slices else None


def score_latency(
    model: LatencyModel,
    tables: Tables | Table,
    sla: Slas = None,
    slice_name: str | None = None,
    *,
    since: Moment | None = None,
    until: Moment | None = None,
) -> Score:
    """Measure a model on rows that it has not seen, and tell whether it has gone stale.

    It is stale if, beyond chance, its 90% intervals hold under 80% of the rows, or the typical
    measurement is over 15% off the prediction: overall, or in one slice.

    Parameters
    ----------
    model
        What `train_latency` or `load_model` returns.
    tables
        A DataFrame, a file or a source, with the model's features and its target; a list of files,
        a slice each; or a table under each slice's name.
    sla
        Also compare the expected share of violations with the real one. A mapping gives each slice
        its own. By default, that of the source.
    slice_name
        The slice that all the rows belong to.
    since, until
        The period to read from a source.

    Returns
    -------
    Score
        The figures overall, by slice and by day, the features that drifted, and the verdict.

    Raises
    ------
    UserError
        If a table cannot be read or lacks a column, or there are fewer than ten complete rows.
    """
    require_model(model)
    if slice_name is not None:
        model.part_of(slice_name)
    score = score_of(model, list(_read(model, tables, sla, slice_name, Period(since, until))))
    if score.stale is None:
        raise UserError(f"{score.rows} complete rows are too few to judge by; give {MIN_ROWS}")
    return score


def _read(
    model: LatencyModel, tables: Tables | Table, slas: Slas, slice_name: str | None, period: Period
) -> Iterator[Outcomes]:
    if isinstance(tables, Table):
        yield from _outcomes(model, tables, None, ANY_SLICE, slas, slice_name)
        return
    sources = sources_of(*files_or_frames(tables), period)
    for source in sources:
        is_known = isinstance(source.rows, Path) and source.name in model.served_slices
        is_named = is_known or len(sources) > 1 or isinstance(tables, Mapping)
        name = source.name if is_named else ANY_SLICE
        yield from _outcomes(model, source.read(), source.source_file, name, slas, slice_name)


def _outcomes(
    model: LatencyModel,
    table: Table,
    keys: SourceFile | None,
    name: str,
    slas: Slas,
    only: str | None,
) -> Iterator[Outcomes]:
    """Yield the outcomes of each slice that a table's own column names, or else those of `name`."""
    column = (keys and keys.slice_label) or model.schema.slice_column
    column = match_column(column, table.columns) if column else None
    slas = keys.sla if keys and slas is None else slas
    found = outcomes_in(model, table, column, only or name, slas)
    return (each for each in found if only in (None, each.name))


def score_of(model: LatencyModel, outcomes: Sequence[Outcomes]) -> Score:
    """Sum up the outcomes of the slices."""
    if not outcomes:
        raise UserError("no row belongs to the slice that `slice_name` names")
    given = pd.concat([each.rows for each in outcomes], ignore_index=True)
    features = np.vstack([each.sliced.features for each in outcomes])
    complete = given.dropna(subset=["observed", "prediction"]).sort_values("time", kind="stable")
    shift = model.regressor.scale.shift
    shift = np.nan if shift is None else shift  # a target that can be negative has no ratios
    rows = complete.assign(
        covered=complete["observed"].between(complete["lower"], complete["upper"]),
        ratio=(complete["observed"] + shift) / (complete["prediction"] + shift),
    )
    names = sorted({each.name for each in outcomes} - {ANY_SLICE})

    def accuracy(own: pd.DataFrame) -> Accuracy:
        return _accuracy(model, own, features[own.index], groups=1 + len(names))

    by_slice = dict(iter(rows.groupby("slice")))
    slices = {name: accuracy(by_slice.get(name, rows[:0])) for name in names}
    days = {
        f"{day:%Y-%m-%d}": accuracy(own) for day, own in rows.groupby(rows["time"].dt.floor("D"))
    }
    overall = accuracy(rows)
    if reason := _reason(overall, slices):
        overall = replace(overall, stale=True, reason=reason)
    return Score(
        **vars(overall),
        slices=slices,
        days=days,
        outcomes=complete.reset_index(drop=True),
        incomplete_rows=len(given) - len(complete),
        summary=_summary(model, overall, slices),
    )


def _accuracy(
    model: LatencyModel, rows: pd.DataFrame, features: FloatArray, groups: int
) -> Accuracy:
    if rows.empty:
        return Accuracy()
    errors, under_sla = rows["prediction"] - rows["observed"], rows.dropna(subset="sla")
    figures = Accuracy(
        rows=len(rows),
        mae=_mean(errors.abs()),
        bias=_mean(errors),
        coverage=_mean(rows["covered"]),
        in_range=_mean(rows["in_range"]),
        violations=_mean(under_sla["observed"] > under_sla["sla"]),
        risk=_mean(rows["risk"].dropna()),
    )
    if model.schema.anchor is not None:
        changes = rows["observed"] - features[:, model.schema.anchor]
        figures = replace(figures, mae_same_as_now=_mean(changes.abs()))
    if len(rows) < MIN_ROWS:
        return figures
    reason, moved = why_stale(rows, groups), drifted(model, features, rows["slice"].unique())
    return replace(figures, stale=reason is not None, reason=reason, drifted=moved)


def _reason(overall: Accuracy, slices: Mapping[str, Accuracy]) -> str | None:
    """Return why the model is stale: in the few slices that it is, or else overall."""
    reasons = [f"in slice '{name}' {own.reason}" for name, own in slices.items() if own.reason]
    if overall.reason and (not reasons or len(reasons) == len(slices) > _NAMED_SLICES):
        return overall.reason
    if len(reasons) > _NAMED_SLICES:
        reasons[_NAMED_SLICES:] = [f"and it fails in {len(reasons) - _NAMED_SLICES} more"]
    return "; ".join(reasons) or None


def _mean(values: "pd.Series[Any]") -> float | None:
    return float(values.mean()) if len(values) else None


def _summary(model: LatencyModel, overall: Accuracy, slices: Mapping[str, Accuracy]) -> str:
    if overall.stale is None or overall.mae is None:
        return f"{overall.rows} complete rows are too few to judge the model by."
    target = model.schema.target
    sentences = [
        f"The model is stale: {overall.reason}." if overall.stale else "The model is not stale.",
        f"On {overall.rows:,} rows its MAE is {words.amount(overall.mae, target)}, against "
        f"{words.amount(model.errors.mae, target)} when it was trained, and its 90% intervals "
        f"hold {overall.coverage:.0%}.",
    ]
    if overall.mae_same_as_now is not None:
        sentences.append(f'"Same as now" has {words.amount(overall.mae_same_as_now, target)}.')
    if moved := {name: None for own in (overall, *slices.values()) for name in own.drifted or ()}:
        sentences.append(f"Drifted since training: {words.listed(moved)}.")
    if unjudged := [f"'{name}'" for name, own in slices.items() if own.stale is None]:
        sentences.append(f"There are too few rows to judge {words.listed(unjudged)}.")
    if new := [f"'{name}'" for name in slices if name not in model.served_slices]:
        sentences.append(f"The model has no part for {words.listed(new)}; an update adds one.")
    return " ".join(sentences)
