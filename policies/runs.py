"""A training run's folder: its description, its learning curve and its last few checkpoints."""

import itertools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.tables import write_csv
from fedslice.envs.loading import load_scenario
from fedslice.envs.scenario import Scenario
from fedslice.federation.access.methods import METHODS
from fedslice.policies import defaults
from fedslice.policies.checkpoints import (
    CHECKPOINT_PREFIX,
    CURVE_FILE,
    RUN_FORMAT,
    list_checkpoints,
)
from fedslice.policies.ddqn.hyperparameters import (
    PAPER_HYPERPARAMETERS,
    PAPER_SCENARIO,
    Hyperparameters,
    make_hyperparameters,
)
from fedslice.policies.description import Description
from fedslice.policies.ppo.hyperparameters import PPOHyperparameters

CHECKPOINTS_KEPT = 3
LEARNERS = (*METHODS, "ppo")


class Run(Description, frozen=True, validate_by_name=True, serialize_by_alias=True):
    folder_format = RUN_FORMAT
    may_change = ("planned_rounds",)

    kind: Literal["access-run"] = "access-run"
    scenario: Scenario
    hyperparameters: Hyperparameters | PPOHyperparameters = Field(Hyperparameters(), alias="recipe")
    seed: NonNegativeInt = 0
    planned_rounds: PositiveInt = defaults.ROUNDS


def plan_run(
    scenario: Scenario,
    settings: Mapping[str, Any],
    *,
    seed: int = 0,
    preset: str | None = None,
    keep: Mapping[str, Any] | None = None,
) -> Run:
    """Describe a training run.

    Parameters
    ----------
    scenario
        As `prepare_scenario` gives it.
    settings
        Fields of `Hyperparameters`, or of `PPOHyperparameters` if "method" is "ppo".
    seed
        Of the first weights, the training episodes and the exploration.
    preset
        "paper" takes the paper's literal settings, which change the scenario as well.
    keep
        Overrides of the scenario that the preset must leave as they are.

    Returns
    -------
    Run
        What `train` takes.

    Raises
    ------
    UserError
        If a setting or the preset is unknown, or a value is out of range.
    """
    if preset not in (None, "paper"):
        raise UserError(f"`preset` is '{preset}', and the one training preset is 'paper'")
    method = settings.get("method", "fdrl")
    if method not in LEARNERS:
        raise UserError(
            f"training settings: method: '{method}' is not one of {', '.join(LEARNERS)}"
        )
    if method == "ppo":
        if preset:
            raise UserError("the paper's settings are the DDQN's, and ppo has no `preset`")
        try:
            ppo = PPOHyperparameters.model_validate(settings)
        except ValidationError as error:
            raise UserError(f"training settings of ppo: {describe_invalid(error)}") from error
        return Run(scenario=load_scenario(scenario, keep), hyperparameters=ppo, seed=seed)
    if preset:
        scenario, settings = (
            load_scenario(scenario, PAPER_SCENARIO),
            {**PAPER_HYPERPARAMETERS, **settings},
        )
    return Run(
        scenario=load_scenario(scenario, keep),
        hyperparameters=make_hyperparameters(settings),
        seed=seed,
    )


def read_curve(folder: Path) -> pd.DataFrame:
    """Return a row for each round, up to the last save."""
    try:
        return pd.read_csv(folder / CURVE_FILE)
    except (FileNotFoundError, pd.errors.EmptyDataError):
        return pd.DataFrame({"round": []})
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {folder / CURVE_FILE}: {error}") from error


def save_progress(
    folder: Path, slots_trained: int, curve: pd.DataFrame, save_to: Callable[[Path], object]
) -> Path:
    """Add a checkpoint, replace the curve and drop the oldest checkpoint, all in one step."""
    name, earlier = f"{CHECKPOINT_PREFIX}{slots_trained:09d}", list_checkpoints(folder)
    if earlier and earlier[-1].name.startswith(name):
        return earlier[-1].absolute()
    # The plain name may be taken by a checkpoint that the user copied or linked here.
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    name = next(each for each in names if not os.path.lexists(folder / each))
    kept = tuple(f"{path.name}/" for path in earlier[1 - CHECKPOINTS_KEPT :])
    dropped = {
        file
        for file in RUN_FORMAT.own_files(folder)
        if file.startswith(CHECKPOINT_PREFIX) and not file.startswith(kept)
    }
    with RUN_FORMAT.writing(folder, remove=dropped) as draft:
        if not curve.empty:
            write_csv(curve, draft / CURVE_FILE)
        save_to(draft / name)
    return (folder / name).absolute()
