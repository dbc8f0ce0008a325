"""The console's pages for an access-control run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from fedslice.common.errors import UserError
from fedslice.common.ownership import read_json
from fedslice.envs.scenario import Scenario
from fedslice.explain.access.events import EVENT_KINDS
from fedslice.explain.console.curves_page import Curves, read_whole_curve
from fedslice.explain.console.pages import Context, Fields, Page, Summary
from fedslice.policies.checkpoints import POLICY_FILE, POLICY_FORMAT, RUN_FILE, list_checkpoints
from fedslice.policies.runs import Run

if TYPE_CHECKING:
    from fedslice.explain.console.map_page import EpisodeMap

MAX_SLOTS = 2000
MAX_DEVICE_SLOTS = 4_000_000  # the map keeps every frame that it has shown
_OPEN_MAPS = 2  # each may hold 300 MB of steps

_opening = threading.Lock()


@dataclass(frozen=True, eq=False)
class SavedRun:
    """A run as it was when its folder was last read."""

    folder: Path
    run: Run
    checkpoint: Path | None  # the newest

    @property
    def slots_trained(self) -> int:
        card = read_json(self.checkpoint / POLICY_FILE) if self.checkpoint else {}
        return int(card.get("slots_trained", 0))

    @property
    def slots_shown(self) -> int:
        scenario = self.run.scenario
        return min(scenario.slots, MAX_SLOTS, MAX_DEVICE_SLOTS // scenario.devices)


def load(folder: Path) -> SavedRun:
    run, checkpoints = Run.load(folder / RUN_FILE), list_checkpoints(folder)
    return SavedRun(folder, run, checkpoints[-1] if checkpoints else None)


def describe(folder: Path, loaded: Callable[[], SavedRun]) -> Summary:
    saved = loaded()
    if saved.checkpoint:  # its subfolders hold RLlib's state, which is large and is not shown
        own = POLICY_FORMAT.own_files(saved.checkpoint)
        POLICY_FORMAT.verify(saved.checkpoint, [name for name in own if "/" not in name])
    curve = read_whole_curve(folder, saved.run, saved.slots_trained)
    about = f"{saved.run.hyperparameters.method}, {saved.run.scenario.devices:,} devices"
    about += f", {saved.checkpoint.name}" if saved.checkpoint else ""
    done = int(curve["round"].max()) if len(curve) else 0
    return Summary.counting(about, done, saved.run.planned_rounds, "rounds saved")


def open_pages(saved: SavedRun) -> list[Page]:
    curves = Curves(saved.folder, saved.run, saved.checkpoint, saved.slots_trained)
    options = _map_options(saved.run.scenario)
    start = {"slot": "0", "device": "", "seek": ""} | {n: next(iter(o)) for n, o in options.items()}
    context = {"run": saved.run, "checkpoint": saved.checkpoint}
    return [
        Page(
            "curves",
            "Curves",
            "access/curves_page.html",
            curves.answer,
            context=context,
            version=curves.measurements_done,
        ),
        Page(
            "map",
            "Map",
            "access/map_page.html",
            partial(_map, saved, options),
            lambda asked: start,
            context | {"slots": list(range(saved.slots_shown)), "options": options},
        ),
    ]


def _map_options(scenario: Scenario) -> dict[str, dict[str, str]]:
    learnt = {"learnt": "loss, as learnt"} if scenario.is_measured else {}
    return {
        "zoom": {"1": "whole area", **{str(n): f"{n} times" for n in (2, 4, 8)}},
        "events": {"": "all", **EVENT_KINDS},
        "background": {"": "none", "sinr": "coverage", "loss": "loss, true", **learnt},
    }


def _map(saved: SavedRun, options: dict[str, dict[str, str]], fields: Fields) -> Context:
    with _opening:
        episode = _episode_map(saved)
    return episode.answer(fields, options)


@lru_cache(_OPEN_MAPS)
def _episode_map(saved: SavedRun) -> "EpisodeMap":
    from fedslice.explain.console.map_page import EpisodeMap  # importing torch takes seconds

    if saved.checkpoint is None:
        raise UserError("this run has not saved a checkpoint yet; the map appears when it has")
    return EpisodeMap(saved.checkpoint, saved.run.scenario, saved.slots_shown)
