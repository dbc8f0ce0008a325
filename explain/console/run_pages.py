"""The console's pages for an access-control run."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from fedslice.common.errors import UserError
from fedslice.envs.traffic import device_services
from fedslice.explain.console import run_figures
from fedslice.explain.console.pages import Context, Fields, Page, ResultFolder
from fedslice.explain.console.playback import Playback
from fedslice.policies.checkpoints import RUN_FILE
from fedslice.policies.runs import Run, read_curve

MAX_SLOTS = 2000
MAX_DEVICE_SLOTS = 4_000_000  # the map keeps every frame that it has shown


def run_source(name: str, folder: Path) -> ResultFolder:
    run = Run.load(folder / RUN_FILE)
    slots = min(run.scenario.slots, MAX_SLOTS, MAX_DEVICE_SLOTS // run.scenario.devices)
    replay = cache(partial(Playback, folder, run.scenario))  # loads torch, so only when asked for
    pages = [
        Page("curves", "Curves", "access/curves_page.html", partial(_curves, run, folder)),
        Page(
            "map",
            "Map",
            "access/map_page.html",
            partial(_map, replay, slots),
            {"slot": "0", "device": ""},
            {"slots": list(range(slots))},
        ),
    ]
    return ResultFolder(
        name, f"{run.hyperparameters.method} run", pages, {"run": run, "figures": run_figures}
    )


def _curves(run: Run, folder: Path, fields: Fields) -> Context:
    """Read at each visit, so that a run in progress shows its last save."""
    curve = read_curve(folder)
    if curve.empty:
        raise UserError("this run has not saved a round yet")
    services = [service.name for service in run.scenario.services]
    return {"last": curve.iloc[-1], "curves": run_figures.learning_curves(curve, services)}


def _map(open_replay: Callable[[], Playback], slots: int, fields: Fields) -> Context:
    from fedslice.explain.access.decision import explain_decision

    replay = open_replay()
    simulator, scenario = replay.simulator, replay.simulator.scenario
    frame = replay.frame(_index(fields, "slot", slots))
    device = _index(fields, "device", scenario.devices) if fields["device"].strip() else None
    decision = service = None
    if device is not None and frame.present[device]:
        decision = explain_decision(replay.policy, replay.step(frame.slot), device)
        service = scenario.services[device_services(scenario)[device]].name

    outcome, count = frame.outcome, len(scenario.slices)
    slices = outcome.slice[outcome.served]
    used_mhz = np.bincount(slices, outcome.bandwidth_mhz[outcome.served], count)
    return {
        "frame": frame,
        "device": device,
        "service": service,
        "decision": decision,
        "map": run_figures.network_map(simulator, frame, device),
        "slice_devices": np.bincount(slices, minlength=count),
        "slice_use": used_mhz / simulator.network.bandwidth_mhz.sum(axis=1),
    }


def _index(fields: Fields, name: str, count: int) -> int:
    text = fields[name].strip()
    if not (text.isdecimal() and len(text) < 10 and int(text) < count):
        raise UserError(f"{name}: give a whole number from 0 to {count - 1}")
    return int(text)
