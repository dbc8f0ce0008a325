"""The arguments and options that the access commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedslice.policies import defaults

if TYPE_CHECKING:
    from fedslice.envs.scenario import Scenario

ScenarioName = Annotated[
    str,
    typer.Argument(metavar="SCENARIO", help="paper, costly-handoff, city, or a YAML file."),
]
PolicyName = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help="A run, trial, checkpoint, export or module:Class; gac, a3, a3-floor, greedy, milp.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the scenario, as in devices=100."),
]
TrainingOverrides = Annotated[
    list[str] | None,
    typer.Option("--train", metavar="KEY=VALUE", help="Change the training, as in gamma=0.8."),
]
TrainingPreset = Annotated[
    str | None,
    typer.Option("--preset", metavar="paper", help="Train with the paper's literal settings."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Episodes = Annotated[
    int | None,
    typer.Option(
        min=1, max=100_000, help=f"Test episodes; {defaults.EPISODES}, or fewer if large."
    ),
]


def chosen_scenario(name: str, overrides: list[str] | None) -> "Scenario":
    from fedslice.common.settings import parse_assignments
    from fedslice.policies.assessment import prepare_scenario

    return prepare_scenario(name, parse_assignments(overrides or []))
