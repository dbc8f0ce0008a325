"""The arguments and options that the access commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedslice.policies import defaults

ScenarioName = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO",
        help="A YAML file, or streets, macro, paper, costly-handoff, city, 3gpp-uma or 3gpp-umi.",
    ),
]
PolicyName = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help="A run, trial, export, RLlib checkpoint or module:Class; or a baseline: gac, a3, "
        "a3-floor, a3-set1 to a3-set5, greedy, greedy-map or milp. "
        "a3+hysteresis_db=3 fixes a setting.",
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


def assignments(options: list[str] | None) -> dict[str, Any]:
    """Turn a repeated KEY=VALUE option into the mapping that the library takes."""
    from fedslice.common.settings import parse_assignments

    return parse_assignments(options or [])
