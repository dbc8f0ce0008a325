"""Experiments of many trials on Ray Tune: comparing methods, and searching training settings."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from pydantic import ValidationError

from fedslice.common.arguments import AnyPath, as_path, as_seed, as_whole_number
from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.progress import Progress
from fedslice.envs.loading import ScenarioSource
from fedslice.policies import defaults
from fedslice.policies.experiments.comparison import DEFAULT_METHODS, Plan
from fedslice.policies.experiments.sweep import read_sweep
from fedslice.policies.policy import Policy
from fedslice.scripts.workflows.access.evaluation import MAX_EPISODES
from fedslice.scripts.workflows.access.scenarios import (
    Overrides,
    all_changes,
    as_settings,
    chosen_scenario,
)
from fedslice.scripts.workflows.comparison import PolicyClasses, compare
from fedslice.scripts.workflows.tuning import run_sweep

_MAX_SEEDS = 1000
_PAPERS_SCENARIOS, _PAPERS_DEVICES = ("paper", "costly-handoff"), (20, 50, 100)


def compare_access(
    scenario: ScenarioSource = "paper",
    *,
    out: AnyPath,
    methods: str | Iterable[str | type[Policy]] | None = None,
    devices: int | str | Iterable[int] | None = None,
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
        Names of methods and baselines, variants such as "fdrl+gamma=0.8", and `Policy` classes or
        their import paths. By default, every built-in one but "milp".
    devices
        The numbers of devices to compare at. By default 20, 50 and 100 for the presets "paper" and
        "costly-handoff", and otherwise the scenario's own.
    seeds, rounds
        How many times each method that learns is trained, and for how many federated rounds.
    episodes, milp_episodes
        How many test episodes there are, and how many of them the slow "milp" plays.
    hyperparameters
        Changes to the training of every method that learns, as in ``{"gamma": 0.8}``.
    seed
        Picks the test episodes and the first training seed.
    resume, force
        Run only the trials that `out` lacks, or replace them all.
    address
        The Ray cluster to join, as for `start_ray`. By default RAY_ADDRESS, or else a private Ray.
    progress
        Called with the trials done and the trials in all.

    Returns
    -------
    DataFrame
        A row for each method, number of devices, seed and episode, and a column for each metric.

    Raises
    ------
    UserError
        If a setting is invalid, a trial fails, or `out` holds results and neither `resume` nor
        `force` is set.
    """
    chosen = chosen_scenario(scenario, overrides, keys)
    if devices is None:
        as_in_paper = scenario in _PAPERS_SCENARIOS and "devices" not in all_changes(
            overrides, keys
        )
        devices = _PAPERS_DEVICES if as_in_paper else chosen.devices
    names, classes = _named_methods(DEFAULT_METHODS if methods is None else methods)
    try:
        plan = Plan(
            scenario=chosen,
            methods=names,
            devices=_listed(devices),
            seeds=as_whole_number("seeds", seeds, 1, _MAX_SEEDS),
            episodes=as_whole_number("episodes", episodes, 1, MAX_EPISODES),
            milp_episodes=as_whole_number("milp_episodes", milp_episodes, 1),
            rounds=as_whole_number("rounds", rounds, 1),
            settings=as_settings("hyperparameters", hyperparameters),
            seed=as_seed(seed),
        )
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from error
    folder = as_path("out", out)
    done = compare(
        plan,
        folder,
        classes=classes,
        address=address,
        resume=resume,
        force=force,
        progress=progress,
    )
    return done.results


def _named_methods(methods: object) -> tuple[tuple[str, ...], PolicyClasses]:
    """Return each method's name, and the classes among them under theirs."""
    names, classes = [], {}
    for method in _listed(methods):
        if isinstance(method, str):
            names.append(method)
        elif isinstance(method, type) and issubclass(method, Policy):
            names.append(method.__name__)
            classes[method.__name__] = method
        else:
            raise UserError(
                f"`methods` takes names and Policy classes; got {type(method).__name__}. "
                "To measure a trained run or a policy object, use evaluate_access"
            )
    return tuple(names), classes


def _listed(values: object) -> tuple[Any, ...]:
    """Return the items of a list or of a text with commas, or else the one value given."""
    if isinstance(values, str):
        return tuple(part.strip() for part in values.split(",") if part.strip())
    return tuple(values) if isinstance(values, Iterable) else (values,)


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
    """Search training settings with Ray Tune, scoring them on validation episodes.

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
