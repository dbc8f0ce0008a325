"""`fedslice latency explain` and `fedslice latency advise`. Neither starts Ray."""

import re
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedslice.common.errors import UserError
from fedslice.scripts.cli.terminal import (
    AsJson,
    Force,
    Seed,
    messages,
    print_json,
    print_table,
    progress_bar,
    results,
)

Model = Annotated[Path, typer.Argument(help="A folder written by `fedslice latency train`.")]
SliceName = Annotated[
    str | None, typer.Option("--slice", metavar="NAME", help="Answer for this slice.")
]
SYNTHETIC = "The model was trained on synthetic data."


def explain(
    model: Model,
    out: Annotated[Path, typer.Option(help="The folder for report.html and explanations.json.")],
    file: Annotated[Path | None, typer.Argument(help="Rows to explain one by one.")] = None,
    sla: Annotated[
        str | None, typer.Option(metavar="X", help="The SLA that the report's risks are for.")
    ] = None,
    slice_name: SliceName = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Explain a model with SHAP, LIME, RuleFit and partial dependence."""
    from fedslice.explain.latency.findings import METHODS
    from fedslice.explain.latency.report.writing import write_report

    with progress_bar("Explaining rows") if file else nullcontext() as progress:
        report = write_report(
            model,
            out,
            rows=file,
            slice_name=slice_name,
            sla=sla,
            seed=seed,
            force=force,
            progress=progress,
        )
    if report.incomplete_rows:
        messages.print(f"Rows left unexplained because a cell is empty: {report.incomplete_rows}")
    if as_json:
        print_json(asdict(report) | {"html": str(report.html), "json": str(report.json)})
        return
    shares = report.importance
    features = sorted(shares["shap"], key=lambda name: -shares["shap"][name])
    rows = [(name, *(f"{shares[method][name]:.1%}" for method in METHODS)) for name in features]
    print_table("Share of importance", ("feature", *METHODS.values()), rows)
    if report.synthetic:
        results.print(SYNTHETIC)
    results.print(f"Report: {report.html}")


def advise(
    model: Model,
    given: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=VALUE",
            help="The load, and any limit that is fixed; or every limit, to find the most load. "
            "Repeatable.",
        ),
    ],
    sla: Annotated[str, typer.Option(metavar="X", help="The most that the upper latency may be.")],
    price: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="The price of one unit of a limit. Repeatable. Without prices, each limit's "
            "largest measured value costs 1.",
        ),
    ] = None,
    slice_name: SliceName = None,
    form: Annotated[
        Literal["text", "kubernetes"],
        typer.Option("--format", help="kubernetes prints a patch, or exits with 1 for none."),
    ] = "text",
    container: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make it a whole patch, for this container.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the cheapest limits that meet an SLA at a load, or the most load that limits bear."""
    from fedslice.explain.latency import advice
    from fedslice.explain.latency.kubernetes import kubernetes_patch
    from fedslice.federation.latency.model import load_model

    if container and form != "kubernetes":
        raise UserError("--container needs --format kubernetes")
    trained = load_model(model)
    answer = advice.advise(
        trained, _pairs(given, "--given"), sla, _pairs(price or [], "--price"), slice_name
    )
    as_patch = form == "kubernetes"
    patch = kubernetes_patch(answer, container) if as_patch and answer.recommendation else None
    reason = f"{answer.reason} {SYNTHETIC}" if trained.synthetic else answer.reason
    if as_json:
        print_json(asdict(answer) | {"synthetic": trained.synthetic, "patch": patch})
    elif patch:
        print(f"# {SYNTHETIC}\n{patch}" if trained.synthetic else patch, end="")
    else:
        (messages if as_patch else results).print(reason)
    if as_patch and not patch:
        raise typer.Exit(1)


def _pairs(options: list[str], flag: str) -> dict[str, str]:
    """Read options of the form NAME=VALUE.

    A comma before a name parts two pairs, and one before a digit is a decimal comma.
    """
    pairs: dict[str, str] = {}
    for text in (part for option in options for part in re.split(r",(?=\s*[^\d\s].*=)", option)):
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name:
            raise UserError(f"{flag} '{text}' should have the form NAME=VALUE")
        if name in pairs:
            raise UserError(f"{flag} names {name} twice")
        pairs[name] = value
    return pairs
