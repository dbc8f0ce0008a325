"""A comparison's plan, its trials, and its folder of results."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

from fedslice.common.errors import UserError, naming_key
from fedslice.common.folders import FolderFormat
from fedslice.envs.loading import load_scenario
from fedslice.envs.scenario import Scenario
from fedslice.federation.access.methods import METHODS
from fedslice.policies import defaults
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.description import Description
from fedslice.policies.ppo.hyperparameters import PPOHyperparameters
from fedslice.policies.runs import LEARNERS, Run, plan_run
from fedslice.policies.specs import parse_method, written_value

PLAN_FILE, RESULTS_FILE, CURVES_FILE = "comparison.json", "results.csv", "curves.csv"
DEVICES_FILE = "devices.csv"
COMPARISON_FORMAT = FolderFormat(
    "comparison", PLAN_FILE, usual_files=(RESULTS_FILE, CURVES_FILE, "report.html")
)
DEFAULT_METHODS = (*METHODS, "gac", "a3", "a3-floor", "greedy")
BOUND = "bound"

# What a variant may change in the scenario. None of it alters the episodes or the bound.
_VARIANT_KEYS = ("observation", "reward", "grant", "candidate_stations")
_MAX_NAME_BYTES = 100  # of a method or a value, in the name of a trial's folder

#: A value of the swept key, as the tables hold it.
Point = int | float | str


@dataclass(frozen=True)
class Trial:
    method: str
    point: Point
    seed: int  # of training; 0 for a method that does not learn
    episodes: range


class Over(BaseModel, frozen=True):
    """A scenario key, and the values that it takes."""

    key: str
    values: tuple[Any, ...] = Field(min_length=1)


class Plan(Description, frozen=True):
    """`methods` are the names in the results. Each is its own definition, unless it is a label."""

    folder_format = COMPARISON_FORMAT
    may_change = ("methods", "definitions", "trained")  # which `continuing` checks

    kind: Literal["access-comparison"] = "access-comparison"
    scenario: Scenario
    methods: tuple[str, ...] = Field(DEFAULT_METHODS, min_length=1)
    definitions: dict[str, str] = Field(default_factory=dict)
    trained: dict[str, str] = Field(default_factory=dict)  # a digest, where that is a folder
    devices: tuple[PositiveInt, ...] = Field(min_length=1)
    over: Over | None = None  # in place of several numbers of devices
    seeds: PositiveInt = defaults.SEEDS
    episodes: PositiveInt = defaults.EPISODES
    milp_episodes: PositiveInt = defaults.MILP_EPISODES
    rounds: PositiveInt = defaults.ROUNDS
    settings: dict[str, Any] = Field(default_factory=dict)  # of every method that learns
    seed: NonNegativeInt = 0  # picks the test episodes and the first training seed

    @model_validator(mode="after")
    def _one_key_is_swept(self) -> Self:
        if self.over and len(self.devices) > 1:
            raise ValueError("`over` needs a single number of `devices`")
        return self

    @property
    def axis(self) -> str:
        """The column that holds the swept key. Its dot keeps it apart from the metrics'."""
        if self.over is None:
            return "devices"
        return self.over.key if "." in self.over.key else f"scenario.{self.over.key}"

    @property
    def points(self) -> list[Point]:
        """That column's values: rising numbers, or else text in the order given."""
        return list(self._values())

    def _values(self) -> dict[Point, Any]:
        values = self.over.values if self.over else self.devices
        kinds = {type(value) for value in values}
        if kinds <= {int, float}:
            return {float(value) if float in kinds else value: value for value in sorted(values)}
        return {written_value(value): value for value in values}

    def describe(self, point: Point) -> str:
        """Return a point in words, as in "50 devices" or "radio.power_dbm = 40"."""
        return f"{self.over.key} = {_short(point)}" if self.over else f"{point} devices"

    def definition(self, method: str) -> str:
        return self.definitions.get(method, method)

    def learns(self, method: str) -> bool:
        return self._kind_of(method) in LEARNERS

    def _kind_of(self, method: str) -> str | None:
        return None if method in self.trained else self.definition(method).partition("+")[0]

    def trials(self) -> list[Trial]:
        everything = range(self.episodes)
        trials = []
        for point in self.points if self.over else self.points[::-1]:  # the longest first
            for method in (*self.methods, BOUND):
                if self.learns(method):
                    seeds = range(self.seed, self.seed + self.seeds)
                    trials += [Trial(method, point, seed, everything) for seed in seeds]
                elif self._kind_of(method) == "milp":  # so slow that each episode is worth keeping
                    singly = range(min(self.milp_episodes, self.episodes))
                    trials += [Trial(method, point, 0, range(n, n + 1)) for n in singly]
                else:
                    trials.append(Trial(method, point, 0, everything))
        return trials

    def folder_of(self, trial: Trial) -> str:
        part = f"seed{trial.seed}" if self.learns(trial.method) else f"from{trial.episodes[0]}"
        return f"trials/{_as_file_name(trial.method)}-{_as_file_name(_short(trial.point))}-{part}"

    def scenario_of(self, trial: Trial) -> Scenario:
        if self.over is None:
            return load_scenario(self.scenario, {"devices": trial.point})
        changes = {"devices": self.devices[0], self.over.key: self._values()[trial.point]}
        with naming_key("`over`"):
            return load_scenario(self.scenario, changes)

    def run_of(self, trial: Trial) -> tuple[Run, int]:
        """Return what the trial trains, and for how many rounds."""
        with naming_key(trial.method):
            method, settings, paper = parse_method(self.definition(trial.method))
            rounds = settings.pop("rounds", self.rounds)
            if not isinstance(rounds, int) or rounds < 1:
                raise UserError("rounds must be a whole number, 1 or more")
            if self.over and self.over.key in settings:
                raise UserError(f"it sets {self.over.key}, which `over` varies")
            overrides = {key: settings.pop(key) for key in _VARIANT_KEYS if key in settings}
            if self.over and self.over.key in _VARIANT_KEYS:  # which the paper's preset would set
                overrides[self.over.key] = self._values()[trial.point]
            common = {key: self.settings[key] for key in self.settings if _takes(method, key)}
            return plan_run(
                self.scenario_of(trial),
                {**common, "method": method, **settings},
                seed=trial.seed,
                preset="paper" if paper else None,
                keep=overrides,
            ), rounds

    def check_settings(self) -> None:
        """Refuse a setting that none of the methods would use."""
        learners = [str(self._kind_of(each)) for each in self.methods if self.learns(each)]
        for key in self.settings:
            if not any(_takes(learner, key) for learner in learners):
                raise UserError(f"`hyperparameters`: {key}: unknown key for each of the `methods`")

    def continuing(self, folder: Path) -> Self:
        """Return the plan with the methods that `folder` has finished and this one leaves out."""
        earlier = self.load(folder / PLAN_FILE)
        missing = set(self.missing_trials(folder))
        for method in {trial.method for trial in self.trials() if trial not in missing}:
            then, now = (
                plan.trained.get(method, plan.definition(method)) for plan in (earlier, self)
            )
            if then != now:
                raise UserError(
                    f"cannot resume {folder}: its {method} is not what it was, "
                    f"{earlier.definition(method)} at that time; give the new one another label"
                )
        unfinished = {trial.method for trial in earlier.missing_trials(folder)}
        kept = [each for each in earlier.methods if each not in unfinished | set(self.methods)]
        listed = (
            *(each for each in earlier.methods if each in (*kept, *self.methods)),
            *self.methods,
        )
        # An unfinished method's definition stays with its trials, in case it is added again.
        merged = {
            field: {
                each: value
                for each, value in getattr(earlier, field).items()
                if each not in self.methods
            }
            | getattr(self, field)
            for field in ("definitions", "trained")
        }
        methods = tuple(dict.fromkeys(listed)) if kept else self.methods
        return self.model_copy(update=merged | {"methods": methods})

    def missing_trials(self, folder: Path) -> list[Trial]:
        own = COMPARISON_FORMAT.own_files(folder)
        names = {trial: f"{self.folder_of(trial)}/{RESULTS_FILE}" for trial in self.trials()}
        return [
            trial for trial, name in names.items() if not (name in own and (folder / name).exists())
        ]


def _takes(learner: str, setting: str) -> bool:
    settings = PPOHyperparameters if learner == "ppo" else Hyperparameters
    return setting in settings.model_fields and setting != "method"


def _short(point: Point) -> str:
    return str(point).removesuffix(".0") if isinstance(point, float) else str(point)


def _as_file_name(text: str) -> str:
    name = re.sub(r"[^\w.+=-]", "_", text)
    if len(name.encode()) > _MAX_NAME_BYTES:
        start = name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
        return f"{start}_{zlib.crc32(text.encode()):08x}"
    return name


def trial_counts(folder: Path) -> tuple[int, int]:
    """Return how many of a comparison's trials are done, and how many it has."""
    plan = Plan.load(folder / PLAN_FILE)
    total = len(plan.trials())
    return total - len(plan.missing_trials(folder)), total


@dataclass(frozen=True)
class Comparison:
    plan: Plan
    results: pd.DataFrame  # a row for each method, point, seed and episode
    curves: pd.DataFrame  # a row for each method that learns, point, seed and round
    devices: pd.DataFrame | None = None  # a row for each of the results' rows and each device


def load_comparison(folder: Path, *, with_devices: bool = False) -> Comparison:
    plan = Plan.load(folder / PLAN_FILE)
    unfinished = f"{folder} is unfinished or damaged; compare with `resume=True`"
    try:
        results, curves = (_read(plan, folder / name) for name in (RESULTS_FILE, CURVES_FILE))
        devices = _read(plan, folder / DEVICES_FILE) if with_devices else None
        keys = results.dropna(subset="efficiency")[["method", plan.axis, "seed", "episode"]]
    except (OSError, ValueError, KeyError) as error:
        raise UserError(unfinished) from error
    planned = {
        (trial.method, trial.point, trial.seed, episode)
        for trial in plan.trials()
        for episode in trial.episodes
        if trial.method != BOUND
    }
    is_cut = not (folder / RESULTS_FILE).read_bytes().endswith(b"\n")
    if is_cut or not planned <= set(keys.itertuples(index=False, name=None)):
        raise UserError(unfinished)
    return Comparison(plan, results, curves, devices)


def _read(plan: Plan, path: Path) -> pd.DataFrame:
    """Keep a label such as 007 or null as text, without the apostrophe for spreadsheets."""
    table, kind = pd.read_csv(path), type(plan.points[0])
    texts = pd.read_csv(path, usecols=["method", plan.axis], dtype=str, na_filter=False)
    guarded = {f"'{name}": name for name in map(str, (*plan.methods, *plan.points))}
    table["method"] = texts["method"].replace(guarded)
    points = texts[plan.axis]
    table[plan.axis] = points.replace(guarded) if kind is str else points.map(kind)
    return table
