"""A training run's folder: its description, its learning curve and its last few checkpoints."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, NonNegativeInt

from fedslice.common.errors import UserError
from fedslice.common.storage import STAGING_PREFIX, atomic_path, check_format_version
from fedslice.envs.loading import load_scenario
from fedslice.envs.scenario import Scenario
from fedslice.policies.checkpoints import list_checkpoints
from fedslice.policies.ddqn.recipe import PAPER_RECIPE, PAPER_SCENARIO, Recipe, make_recipe

FORMAT_VERSION = 1
RUN_FILE, CURVE_FILE = "run.json", "curve.csv"
CHECKPOINTS_KEPT = 3


class Description(BaseModel, frozen=True):
    """What a folder of results was asked to hold, kept as JSON inside it."""

    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            settings = dict(json.loads(path.read_bytes()))
            check_format_version(settings.get("format_version"), FORMAT_VERSION, path)
            return cls.model_validate(settings)
        except UserError:
            raise
        except (OSError, TypeError, ValueError) as error:
            raise UserError(f"cannot read {path}: {error}") from error

    def save(self, path: Path) -> None:
        with atomic_path(path) as draft:
            draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")

    def check_resumes(self, path: Path) -> None:
        """Refuse to go on with results that were made with other settings."""
        earlier, now = _dotted(self.load(path).model_dump()), _dotted(self.model_dump())
        for key in earlier | now:
            if earlier.get(key) != now.get(key):
                raise UserError(
                    f"cannot resume {path.parent}: it has {key} = {earlier.get(key)}, "
                    f"not {now.get(key)}"
                )


def _dotted(settings: dict[str, Any]) -> dict[Any, Any]:
    return dict(pd.json_normalize(settings).iloc[0])


class Run(Description, frozen=True):
    kind: Literal["access-run"] = "access-run"
    scenario: Scenario
    recipe: Recipe = Recipe()
    seed: NonNegativeInt = 0


def plan_run(
    scenario: Scenario, settings: Mapping[str, Any], *, seed: int = 0, preset: str | None = None
) -> Run:
    """`settings` are fields of `Recipe`. The preset `paper` changes the scenario as well."""
    if preset not in (None, "paper"):
        raise UserError(f"--preset {preset}: the one training preset is `paper`")
    if preset:
        scenario, settings = load_scenario(scenario, PAPER_SCENARIO), {**PAPER_RECIPE, **settings}
    return Run(scenario=scenario, recipe=make_recipe(settings), seed=seed)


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
        shutil.rmtree(old.rename(folder / f"{STAGING_PREFIX}{old.name}"))
