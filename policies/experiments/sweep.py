"""A sweep over training settings, scenario keys and seeds, as its YAML file describes it."""

from functools import reduce
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from fedslice.common.arguments import as_seed
from fedslice.common.errors import UserError, describe_invalid, naming_key
from fedslice.common.folders import FolderFormat
from fedslice.common.ownership import Checksums, tune_files
from fedslice.common.settings import read_yaml
from fedslice.envs.loading import PRESETS, load_scenario, paths_from
from fedslice.envs.scenario import Scenario
from fedslice.envs.sections import PositiveRange, Range, Section
from fedslice.envs.simulator import Simulator
from fedslice.policies import defaults
from fedslice.policies.assessment import prepare_scenario
from fedslice.policies.ddqn.hyperparameters import make_hyperparameters
from fedslice.policies.description import Description
from fedslice.policies.runs import Run
from fedslice.policies.training import check_run

TABLE_FILE, EXPERIMENT = "trials.csv", "trials"
TUNER_FILE = f"{EXPERIMENT}/tuner.pkl"


class _SweepFormat(FolderFormat):
    def own_files(self, folder: Path) -> Checksums:
        """Tune adds and drops files as it goes, so the list alone would miss some."""
        listed = super().own_files(folder)
        return listed | tune_files(folder) if listed else {}


SWEEP_FORMAT = _SweepFormat(
    "sweep",
    "sweep.json",
    usual_files=(TABLE_FILE, TUNER_FILE, f"{EXPERIMENT}/trainable.pkl"),
)


class Dimension(Section):
    """Exactly one way to vary a setting."""

    grid: tuple[Any, ...] | None = Field(None, min_length=1)
    choice: tuple[Any, ...] | None = Field(None, min_length=1)
    uniform: Range | None = None
    loguniform: PositiveRange | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of grid, choice, uniform and loguniform")
        return self

    def way(self) -> tuple[str, tuple[Any, ...]]:
        return next(iter(self.model_dump(exclude_none=True).items()))


class Asha(Section):
    """Stop the trials that trail, by asynchronous successive halving."""

    grace_rounds: PositiveInt = 4
    reduction_factor: float = Field(2, gt=1)


class Sweep(Description, frozen=True, extra="forbid"):
    folder_format = SWEEP_FORMAT

    kind: Literal["access-sweep"] = "access-sweep"
    scenario: Scenario
    train: dict[str, Any] = Field(default_factory=dict)  # settings that stay fixed
    search: dict[str, Dimension] = Field(min_length=1)
    samples: PositiveInt = 1  # draws, for each point of the grid
    rounds: PositiveInt = defaults.ROUNDS
    metric: Literal["reward", "efficiency", "served_share", "throughput_mbps"] = "reward"
    asha: Asha | None = None
    runners: NonNegativeInt = 0
    seed: NonNegativeInt = 0

    def values(self, name: str) -> list[Any]:
        """Return a dimension's points or ends, as the type that the setting has."""
        way, values = self.search[name].way()
        with naming_key(f"search.{name}"):
            typed = [self._typed(name, value) for value in values]
            if "uniform" in way and not all(isinstance(value, float) for value in typed):
                raise UserError(f"{way} draws fractions; use grid or choice")
        return typed

    def _typed(self, name: str, value: Any) -> Any:
        if name == "seed":
            return as_seed(value)
        if not is_scenario_key(name):
            settings = make_hyperparameters({**self.train, name: value})
            check_run(Run(scenario=self.scenario, hyperparameters=settings))
            return getattr(settings, name)
        scenario = load_scenario(self.scenario, {name: value})
        Simulator(scenario)
        return reduce(_entry, name.split("."), scenario.model_dump())


def is_scenario_key(name: str) -> bool:
    return name.partition(".")[0] in Scenario.model_fields


def _entry(settings: Any, key: str) -> Any:
    return settings[key if isinstance(settings, dict) else int(key)]


def read_sweep(path: Path, seed: int | None = None) -> Sweep:
    """Read a sweep's file.

    `scenario` is a preset, a file beside this one or a mapping, and `set` overrides it.
    """
    settings = read_yaml(path)
    source, overrides = settings.get("scenario", "paper"), settings.pop("set", None) or {}
    with naming_key(str(path)):
        if not isinstance(source, str | dict) or not isinstance(overrides, dict):
            raise UserError("scenario takes a name or a mapping, and set takes a mapping")
        if isinstance(source, dict):
            source = paths_from(path.parent, source)
        elif source not in PRESETS:
            source = path.parent / source
        settings["scenario"] = prepare_scenario(source, paths_from(path.parent, overrides))
        try:
            sweep = Sweep.model_validate(settings if seed is None else settings | {"seed": seed})
        except ValidationError as error:
            raise UserError(describe_invalid(error)) from error
        make_hyperparameters(sweep.train)
        for name in sweep.search:
            sweep.values(name)
    return sweep
