"""The console's page for a sweep of training settings."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.explain.console.pages import Page, Summary
from fedslice.explain.latency import words
from fedslice.policies.experiments.sweep import SWEEP_FORMAT, TABLE_FILE, Sweep


class SavedSweep(NamedTuple):
    sweep: Sweep
    trials: pd.DataFrame | None  # once the last has ended


def load(folder: Path) -> SavedSweep:
    sweep, path = Sweep.load(folder / str(SWEEP_FORMAT.description_file)), folder / TABLE_FILE
    if TABLE_FILE not in SWEEP_FORMAT.own_files(folder):
        return SavedSweep(sweep, None)
    SWEEP_FORMAT.verify(folder, [TABLE_FILE])
    if path.stat().st_size == 0:  # a job that replaces an earlier one empties it first
        return SavedSweep(sweep, None)
    trials = pd.read_csv(path)
    if sweep.metric not in trials or not path.read_bytes().endswith(b"\n"):
        raise UserError(f"{path} is damaged: it is cut, or has no column {sweep.metric}")
    if "trial" in trials:  # a path, whose last part names the folder under `trials`
        trials["trial"] = [Path(each).name for each in trials["trial"]]
    return SavedSweep(sweep, trials)


def describe(folder: Path, loaded: Callable[[], SavedSweep]) -> Summary:
    sweep, trials = loaded()
    about = f"over {words.listed(sweep.search)}, {sweep.scenario.devices:,} devices"
    return Summary(about, trials is not None, "no table yet")


def open_pages(saved: SavedSweep) -> list[Page]:
    context = saved._asdict() | {"words": words}
    return [Page("trials", "Trials", "access/sweep_page.html", dict, context=context)]
