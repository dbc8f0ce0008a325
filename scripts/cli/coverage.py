"""`fedslice access coverage`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import fedslice
from fedslice.scripts.cli.access_options import Overrides, ScenarioName, assignments
from fedslice.scripts.cli.terminal import AsJson, Force, Seed, print_json, results


def coverage(
    scenario: ScenarioName,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also draw maps and curves.")
    ] = None,
    overrides: Overrides = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Sum up the coupling loss and SINR that a scenario's devices get."""
    found = fedslice.access_coverage(
        scenario, out=out, seed=seed, force=force, overrides=assignments(overrides)
    )
    if as_json:
        print_json(asdict(found))
    else:
        results.print(repr(found))
