"""A comparison's plan, its trials, and its folder of results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from fedslice.common.errors import UserError, naming_key
from fedslice.common.folders import FolderFormat
from fedslice.common.settings import parse_assignments
from fedslice.envs.loading import load_scenario
from fedslice.envs.scenario import Scenario
from fedslice.federation.access.methods import METHODS
from fedslice.policies import defaults
from fedslice.policies.description import Description
from fedslice.policies.runs import Run, plan_run

PLAN_FILE, RESULTS_FILE, CURVES_FILE = "comparison.json", "results.csv", "curves.csv"
COMPARISON_FORMAT = FolderFormat(
    "comparison", PLAN_FILE, usual_files=(RESULTS_FILE, CURVES_FILE, "report.html")
)
DEFAULT_METHODS = (*METHODS, "gac", "a3", "a3-floor", "greedy")
BOUND = "bound"

# What a variant may change in the scenario. None of it alters the episodes or the bound.
_VARIANT_KEYS = ("observation", "reward", "grant", "candidate_stations")


@dataclass(frozen=True)
class Trial:
    method: str
    devices: int
    seed: int  # of training; 0 for a method that does not learn
    episodes: range


class Plan(Description, frozen=True):
    """A method that learns may be a variant, such as `fdrl+gamma=0.99` or `fdrl+paper+rounds=5`."""

    folder_format = COMPARISON_FORMAT

    kind: Literal["access-comparison"] = "access-comparison"
    scenario: Scenario
    methods: tuple[str, ...] = Field(DEFAULT_METHODS, min_length=1)
    devices: tuple[PositiveInt, ...] = Field(min_length=1)
    seeds: PositiveInt = defaults.SEEDS
    episodes: PositiveInt = defaults.EPISODES
    milp_episodes: PositiveInt = defaults.MILP_EPISODES
    rounds: PositiveInt = defaults.ROUNDS
    settings: dict[str, Any] = Field(default_factory=dict)  # of every method that learns
    seed: NonNegativeInt = 0  # picks the test episodes and the first training seed

    def trials(self) -> list[Trial]:
        everything = range(self.episodes)
        trials = []
        for devices in sorted(self.devices, reverse=True):  # the longest first
            for method in (*self.methods, BOUND):
                if learns(method):
                    seeds = range(self.seed, self.seed + self.seeds)
                    trials += [Trial(method, devices, seed, everything) for seed in seeds]
                elif method == "milp":  # so slow that each episode is worth keeping
                    singly = range(min(self.milp_episodes, self.episodes))
                    trials += [Trial(method, devices, 0, range(n, n + 1)) for n in singly]
                else:
                    trials.append(Trial(method, devices, 0, everything))
        return trials

    def scenario_of(self, trial: Trial) -> Scenario:
        return load_scenario(self.scenario, {"devices": trial.devices})

    def run_of(self, trial: Trial) -> tuple[Run, int]:
        """What the trial trains, and for how many rounds."""
        method, *changes = trial.method.split("+")
        with naming_key(trial.method):
            settings = parse_assignments(change for change in changes if change != "paper")
            rounds = settings.pop("rounds", self.rounds)
            if not isinstance(rounds, int) or rounds < 1:
                raise UserError("rounds must be a whole number, 1 or more")
            overrides = {key: settings.pop(key) for key in _VARIANT_KEYS if key in settings}
            settings = {**self.settings, "method": method, **settings}
            preset = "paper" if "paper" in changes else None
            scenario = self.scenario_of(trial)
            return plan_run(
                scenario, settings, seed=trial.seed, preset=preset, keep=overrides
            ), rounds


def learns(method: str) -> bool:
    return method.partition("+")[0] in METHODS


@dataclass(frozen=True)
class Comparison:
    plan: Plan
    results: pd.DataFrame  # a row for each method, device count, seed and episode
    curves: pd.DataFrame  # a row for each method that learns, device count, seed and round


def load_comparison(folder: Path) -> Comparison:
    plan = Plan.load(folder / PLAN_FILE)
    try:
        results, curves = (pd.read_csv(folder / name) for name in (RESULTS_FILE, CURVES_FILE))
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} is unfinished or damaged; compare with `resume=True`") from error
    return Comparison(plan, results, curves)
