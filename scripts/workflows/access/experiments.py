"""Experiments of many trials on Ray Tune: comparing methods, and searching settings."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from pydantic import ValidationError

from fedslice.common.arguments import AnyPath, as_path, as_seed, as_whole_number
from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.progress import Progress
from fedslice.envs.loading import ScenarioSource
from fedslice.policies import defaults
from fedslice.policies.experiments.comparison import (
    COMPARISON_FORMAT,
    DEFAULT_METHODS,
    Over,
    Plan,
)
from fedslice.policies.experiments.sweep import read_sweep
from fedslice.policies.specs import written_value
from fedslice.scripts.workflows.access.choices import (
    Methods,
    chosen_methods,
    chosen_sweep,
    listed,
    methods_of,
    plain_value,
)
from fedslice.scripts.workflows.access.evaluation import MAX_EPISODES
from fedslice.scripts.workflows.access.scenarios import (
    Overrides,
    all_changes,
    as_settings,
    chosen_scenario,
)
from fedslice.scripts.workflows.comparison import compare
from fedslice.scripts.workflows.tuning import run_sweep

_MAX_SEEDS = 1000
_PAPERS_SCENARIOS, _PAPERS_DEVICES = ("paper", "costly-handoff"), (20, 50, 100)


def compare_access(
    scenario: ScenarioSource = "paper",
    *,
    out: AnyPath,
    methods: Methods | None = None,
    devices: int | str | Iterable[int] | None = None,
    over: str | Mapping[str, Iterable[Any]] | None = None,
    seeds: int = defaults.SEEDS,
    rounds: int = defaults.ROUNDS,
    episodes: int = defaults.EPISODES,
    milp_episodes: int = defaults.MILP_EPISODES,
    hyperparameters: Overrides = None,
    seed: int = 0,
    resume: bool = False,
    force: bool = False,
    address: str | None = None,
    progress: Progress | None = None,
    overrides: Overrides = None,
    **keys: Any,
) -> pd.DataFrame:
    """Train and evaluate several methods on the same test episodes. This starts Ray.

    Parameters
    ----------
    scenario, overrides, **keys
        The scenario and changes to it, as for `access_scenario`.
    out
        The folder for the tables, the figures, `report.html` and each trial's policy.
    methods
        A list, or a mapping from labels. Each is a name, a variant such as "fdrl+gamma=0.8" or
        ``{"method": "fdrl", "network": Deep()}``, or any policy that `evaluate_access` takes. By
        default, the DDQN's methods and the quick rules.
    devices
        The numbers of devices to compare at. By default 20, 50 and 100 for the presets "paper" and
        "costly-handoff", and otherwise the scenario's own.
    over
        Another scenario key to compare over, as in ``{"radio.power_dbm": [40, 46]}``.
    seeds, rounds
        How many times each method that learns is trained, and for how many federated rounds.
    episodes, milp_episodes
        How many test episodes there are, and how many of them the slow "milp" plays.
    hyperparameters
        Changes to the training of every method that learns, as in ``{"gamma": 0.8}``.
    seed
        Picks the test episodes and the first training seed.
    resume, force
        Run only the trials that `out` lacks, those of added methods too; or replace them all.
    address
        The Ray cluster to join, as for `start_ray`. By default RAY_ADDRESS, or else a private Ray.
    progress
        Called with the trials done and the trials in all.

    Returns
    -------
    DataFrame
        A row for each method, swept value, seed and episode, and a column for each metric.

    Raises
    ------
    UserError
        If a setting is invalid, a trial fails, or `out` holds results and neither `resume` nor
        `force` is set.
    """
    chosen = chosen_scenario(scenario, overrides, keys)
    folder, swept = as_path("out", out), None if over is None else chosen_sweep(over)
    if swept and swept[0] == "devices":
        if devices is not None:
            raise UserError("give the numbers of devices in `devices` or in `over`, not in both")
        devices, swept = swept[1], None
    if devices is None:
        is_chosen = swept or "devices" in all_changes(overrides, keys)
        devices = (
            _PAPERS_DEVICES if scenario in _PAPERS_SCENARIOS and not is_chosen else chosen.devices
        )
    if methods is None and resume and COMPARISON_FORMAT.own_files(folder):
        named = methods_of(folder)
    else:
        named = chosen_methods(DEFAULT_METHODS if methods is None else methods)
    settings = as_settings("hyperparameters", hyperparameters)
    try:
        plan = Plan(
            scenario=chosen,
            methods=tuple(named.methods),
            definitions=named.definitions,
            trained=named.trained,
            devices=listed(devices),
            over=Over(key=swept[0], values=swept[1]) if swept else None,
            seeds=as_whole_number("seeds", seeds, 1, _MAX_SEEDS),
            episodes=as_whole_number("episodes", episodes, 1, MAX_EPISODES),
            milp_episodes=as_whole_number("milp_episodes", milp_episodes, 1),
            rounds=as_whole_number("rounds", rounds, 1),
            settings={key: plain_value(written_value(value)) for key, value in settings.items()},
            seed=as_seed(seed),
        )
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from error
    done = compare(
        plan,
        folder,
        own=named.own,
        address=address,
        resume=resume,
        force=force,
        progress=progress,
    )
    return done.results


def tune_access(
    spec: AnyPath,
    *,
    out: AnyPath,
    seed: int | None = None,
    resume: bool = False,
    force: bool = False,
    address: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Search training settings, scenario keys and seeds, scoring them on validation episodes.

    Parameters
    ----------
    spec
        A YAML file that says what to search, such as `examples/sweep.yaml`.
    out
        The folder for the trials and their table.
    seed
        Replaces the file's.
    resume, force
        Go on from the search that `out` holds, or replace it.
    address
        The Ray cluster to join, as for `start_ray`. By default RAY_ADDRESS, or else a private Ray.
    progress
        Called with the trials done and the trials in all.

    Returns
    -------
    DataFrame
        A row for each trial, best first. Its column "trial" is a folder that works as a policy.

    Raises
    ------
    UserError
        If the file is invalid, a trial fails, or `out` holds results and neither `resume` nor
        `force` is set.
    """
    sweep = read_sweep(as_path("spec", spec), None if seed is None else as_seed(seed))
    folder = as_path("out", out)
    return run_sweep(sweep, folder, address=address, resume=resume, force=force, progress=progress)
