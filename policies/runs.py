"""A training run's folder: its description, its learning curve and its last few checkpoints."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from fedslice.common.errors import UserError
from fedslice.common.storage import DRAFT_PREFIX
from fedslice.envs.loading import load_scenario
from fedslice.envs.scenario import Scenario
from fedslice.policies import defaults
from fedslice.policies.checkpoints import list_checkpoints
from fedslice.policies.ddqn.hyperparameters import (
    PAPER_HYPERPARAMETERS,
    PAPER_SCENARIO,
    Hyperparameters,
    make_hyperparameters,
)
from fedslice.policies.description import Description

RUN_FILE, CURVE_FILE = "run.json", "curve.csv"
CHECKPOINTS_KEPT = 3


class Run(Description, frozen=True, validate_by_name=True, serialize_by_alias=True):
    may_change = ("planned_rounds",)

    kind: Literal["access-run"] = "access-run"
    scenario: Scenario
    hyperparameters: Hyperparameters = Field(Hyperparameters(), alias="recipe")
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
    """`settings` are fields of `Hyperparameters`.

    The preset `paper` changes the scenario as well, except for the overrides in `keep`.
    """
    if preset not in (None, "paper"):
        raise UserError(f"--preset {preset}: the one training preset is `paper`")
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
    """A row for each round, up to the last save."""
    try:
        return pd.read_csv(folder / CURVE_FILE)
    except FileNotFoundError:
        return pd.DataFrame({"round": []})
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {folder / CURVE_FILE}: {error}") from error


def prune_checkpoints(folder: Path) -> None:
    for old in list_checkpoints(folder)[:-CHECKPOINTS_KEPT]:
        # Renamed first, so that a kill never leaves half a checkpoint under a checkpoint's name.
        shutil.rmtree(old.rename(folder / f"{DRAFT_PREFIX}{old.name}"))
