"""Polling a source, to know at any moment how each slice stands."""

import logging
import math
import threading
import time
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Self

import numpy as np

from fedslice.common.arguments import AnyPath, as_path
from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.common.periods import Duration, as_seconds
from fedslice.common.progress import note
from fedslice.common.table_like import as_table
from fedslice.explain.monitoring.exposition import exposition
from fedslice.explain.monitoring.outcomes import ANY_SLICE, Outcomes, Slas, outcomes_in, sla_of
from fedslice.explain.monitoring.scoring import Accuracy, Score, score_of
from fedslice.explain.monitoring.status import SliceStatus, Status
from fedslice.federation.latency.metrics.fetching import Period, read_source
from fedslice.federation.latency.metrics.source_file import read_source_file
from fedslice.federation.latency.model import LatencyModel, load_model
from fedslice.federation.latency.model.latency_model import ALARMING_RISK

WINDOW_STEPS = 360  # that are read at each poll, and over which coverage is measured

_HORIZONS_IN_A_WINDOW = 8
_MISSED_POLLS = 3  # after which a slice's newest row says nothing about the present
_LONGEST_WAIT_S = 60


@dataclass(frozen=True)
class _Reading:
    """What the polls have found. It is replaced whole, so readers need no lock."""

    newest: dict[str, tuple[float, SliceStatus]] = field(default_factory=dict)  # with its time
    score: Score | None = None
    problem: str | None = "The source has not answered yet."
    notes: tuple[str, ...] = ()


class Watcher:
    """Polls a source in the background. As a context manager, it starts and stops itself.

    Parameters
    ----------
    model
        A model, or its folder, which is read again at each poll so that a new one takes over.
    source
        The source file.
    sla
        One for all slices, or one under each slice's name. By default, that of the source.
    every
        The time between polls. By default the source's step, and at most a minute.

    Raises
    ------
    UserError
        If the model or the source file is wrong. A server that fails is no error: see `status`.
    """

    def __init__(
        self,
        model: LatencyModel | AnyPath,
        source: AnyPath,
        sla: Slas = None,
        every: Duration | None = None,
    ) -> None:
        self.folder = None if isinstance(model, LatencyModel) else as_path("model", model)
        self.model = model if isinstance(model, LatencyModel) else load_model(str(self.folder))
        self.source = as_path("source", source).absolute()
        self._keys = keys = read_source_file(self.source)
        self.sla = keys.sla if sla is None else sla
        wait = min(keys.step, _LONGEST_WAIT_S) if every is None else every
        self.every_s = as_seconds("`every`", wait)
        self.max_age_s = keys.step + _MISSED_POLLS * max(self.every_s, keys.step)
        self._reading, self._stopped = _Reading(), threading.Event()
        for name in self.sla if isinstance(self.sla, dict) else [ANY_SLICE]:
            sla_of(self.model, self.sla, name)
        if self.sla is None:
            note(f"Neither `sla` nor {self.source} gives an SLA, so every risk is unknown.")

    def start(self) -> Self:
        """Poll now, and then again and again until `stop`."""
        self.stop()
        self._stopped = threading.Event()
        threading.Thread(target=self._keep_polling, args=[self._stopped], daemon=True).start()
        return self

    def stop(self) -> None:
        """End the polling, without waiting for a server that hangs."""
        self._stopped.set()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    def poll(self) -> Status:
        """Read the source once, and return the status. A failure becomes its `problem`."""
        before = self._reading
        try:
            self._reading = self._read()
        except UserError as error:
            self._reading = replace(before, problem=str(error))
        except Exception as error:  # the polling must outlive a fault, and show it
            logging.getLogger("fedslice").exception(f"A poll failed: {error!r}")
            self._reading = replace(before, problem=f"A poll failed: {error!r}")
        if self._reading.problem and before.problem in (None, _Reading.problem):
            note(self._reading.problem)
        return self.status()

    def status(self) -> Status:
        """Return how each slice stands now. It never waits for the source."""
        reading, now, slices = self._reading, time.time(), {}
        for name in self._expected() | reading.newest.keys() or [ANY_SLICE]:
            measured_at, newest = reading.newest.get(name, (-math.inf, SliceStatus()))
            age_s = max(now - measured_at, 0)
            known = newest if age_s <= self.max_age_s else SliceStatus()
            slices[name] = replace(known, age_s=age_s, sla=sla_of(self.model, self.sla, name))
        return Status(dict(sorted(slices.items())), reading.score, reading.problem, reading.notes)

    def metrics(self) -> str:
        """Return the status in Prometheus's text format, as `/metrics` serves it."""
        return exposition(self.model, self.status())

    def _keep_polling(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            self.poll()
            stopped.wait(self.every_s)

    def _expected(self) -> set[str]:
        """Return the slices that should have rows, so that one that has none is missed."""
        named = set(self.sla) if isinstance(self.sla, dict) else set()
        label = self._keys.slice_label
        is_same = label is not None and label == self.model.schema.slice_column
        return named | set(self.model.served_slices if is_same else ())

    def _read(self) -> _Reading:
        if self.folder:
            self.model = load_model(self.folder)
        model, keys, notes = self.model, self._keys, list[str]()
        horizon_s = model.schema.horizon_s or 0
        window_s = max(WINDOW_STEPS * keys.step, _HORIZONS_IN_A_WINDOW * horizon_s)
        frame = read_source(self.source, Period(timedelta(seconds=window_s), "now"), notes.append)
        if not match_column(model.schema.target.name, list(frame.columns)):
            frame[model.schema.target.name] = np.nan  # it takes none to predict, only to judge
        table, name = as_table(frame, str(self.source)), model.default_slice or ANY_SLICE
        if self.source.stem in model.served_slices:
            name = self.source.stem
        outcomes = list(outcomes_in(model, table, keys.slice_label, name, self.sla))
        score, newest = score_of(model, outcomes), dict(self._reading.newest)
        for each in outcomes:
            newest.setdefault(each.name, (-math.inf, SliceStatus()))
            if each.rows["prediction"].notna().any():
                newest[each.name] = _newest(model, each, score.slices.get(each.name, score))
        return _Reading(newest, score, None, tuple(notes))


def _newest(model: LatencyModel, own: Outcomes, recent: Accuracy) -> tuple[float, SliceStatus]:
    """Return the time of a slice's newest row that has every feature, and what that row says."""
    position = int(np.flatnonzero(own.rows["prediction"].notna())[-1])
    row, headroom = own.rows.iloc[position], math.nan
    if model.sizing and not math.isnan(row["sla"]):
        headroom = float(model.headroom(own.sliced.row(position), float(row["sla"]))[0])
    risk = float(row["risk"])
    # A model that is known to be wrong may still warn, but it cannot vouch for a slice.
    if recent.stale and not risk >= ALARMING_RISK:
        risk, headroom = math.nan, headroom if headroom < 0 else math.nan
    return row["time"].timestamp(), SliceStatus(
        prediction=float(row["prediction"]),
        upper=float(row["upper"]),
        risk=risk,
        headroom=headroom,
        coverage=math.nan if recent.stale is None else float(recent.coverage or 0),
        in_range=bool(row["in_range"]),
        stale=recent.stale,
    )
