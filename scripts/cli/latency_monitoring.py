"""`fedslice latency fetch`, `score`, `update` and `template`: a model in daily use."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedslice.common.errors import UserError
from fedslice.scripts.cli.explanations import SYNTHETIC, Model, SliceName
from fedslice.scripts.cli.latency_output import figure, in_unit, print_run, run_as_json, stage_bars
from fedslice.scripts.cli.terminal import (
    Address,
    AsJson,
    Force,
    Seed,
    print_json,
    print_table,
    results,
)

if TYPE_CHECKING:
    from fedslice.explain.monitoring.scoring import Accuracy

Since = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="Read a source from here on: 7d ago, or a time. By default the source's own, or 7d.",
    ),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="And up to here; by default now.")]


def fetch(
    source: Annotated[Path, typer.Argument(metavar="SOURCE.yaml", help="Columns and queries.")],
    out: Annotated[Path, typer.Option(metavar="FILE.parquet", help="The table to write.")],
    since: Since = None,
    until: Until = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Join Prometheus's series, or Grafana's exports, into one table."""
    from fedslice.common.periods import time_text
    from fedslice.federation.latency.metrics.fetching import fetch_latency

    table = fetch_latency(source, since=since, until=until, out=out, force=force)
    first, last = (time_text(table["time"].iloc[row].timestamp()) for row in (0, -1))
    if as_json:
        described = {"rows": len(table), "columns": list(table), "period": [first, last]}
        print_json({"out": str(out), **described})
    else:
        results.print(f"Wrote {len(table):,} rows, from {first} to {last}, to {out}.")


def score(
    model: Model,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="New rows with their target: tables or sources."),
    ],
    sla: Annotated[
        str | None, typer.Option(metavar="X", help="Compare expected violations with real ones.")
    ] = None,
    slice_name: SliceName = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on new rows. The status is 1 if it has gone stale."""
    from fedslice.explain.monitoring.scoring import score_latency
    from fedslice.federation.latency.model import load_model

    trained = load_model(model)
    found = score_latency(trained, files, sla, slice_name, since=since, until=until)
    target = trained.schema.target
    if as_json:
        print_json(found.as_dict() | {"unit": target.unit, "synthetic": trained.synthetic})
    else:
        with_sla = found.violations is not None
        header = ("rows", "MAE", "bias", "holds", *(("over\nSLA", "expected") if with_sla else ()))
        for key, groups in (("day", found.days), ("slice", found.slices or {"all": found})):
            rows = [(name, *_cells(each, with_sla)) for name, each in groups.items()]
            if rows:
                title = f"Errors by {key}{in_unit(target.unit)}"
                print_table(title, (key, *header, "stale"), rows)
        results.print(f"{found.summary} {SYNTHETIC}" if trained.synthetic else found.summary)
    if found.stale:
        raise typer.Exit(1)


def _cells(own: "Accuracy", with_sla: bool) -> list[str]:
    shares = [own.coverage, *((own.violations, own.risk) if with_sla else ())]
    return [
        f"{own.rows:,}",
        figure(own.mae),
        figure(own.bias),
        *("-" if share is None else f"{share:.0%}" for share in shares),
        {True: "yes", False: "no", None: "unknown"}[own.stale],
    ]


def update(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="NEW", help="The model folder to write.")],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="New rows: tables or sources.")
    ] = None,
    federation_file: Annotated[
        Path | None,
        typer.Option("--federation", metavar="FILE", help="A YAML list of slices on their nodes."),
    ] = None,
    slice_name: Annotated[
        str | None, typer.Option("--slice", metavar="NAME", help="The one FILE is this slice's.")
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove this slice. Repeatable.")
    ] = None,
    since: Since = None,
    until: Until = None,
    rounds: Annotated[
        int | None, typer.Option(metavar="N", help="By default a fifth of a training's.")
    ] = None,
    quorum: Annotated[
        int | None, typer.Option(metavar="N", help="Stop below so many slices.")
    ] = None,
    allow_few_slices: Annotated[
        bool, typer.Option("--allow-few-slices", help="Accept fewer than three across nodes.")
    ] = False,
    seed: Seed = 0,
    address: Address = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a model on from its weights, calibrate it anew, and admit new slices."""
    from fedslice.federation.latency.model import load_model
    from fedslice.scripts.workflows.latency_update import update_latency

    old, files = load_model(model), files or []
    if slice_name and len(files) != 1:
        raise UserError("--slice names the slice of one FILE")
    # Ray reports a dead worker on standard output, which belongs to the result.
    with redirect_stdout(sys.stderr), stage_bars() as progress:
        new = update_latency(
            old,
            {slice_name: files[0]} if slice_name else files,
            federation_file=federation_file,
            since=since,
            until=until,
            drop=drop or (),
            rounds=rounds,
            seed=seed,
            quorum=quorum,
            allow_few_slices=allow_few_slices,
            out=out,
            force=force,
            address=address,
            progress=progress,
        )
    if new.regressor is old.regressor:  # only the slices' parts were fitted
        new = replace(new, training=replace(new.training, rounds=0))
    if as_json:
        print_json(run_as_json(new, out))
    else:
        print_run(new, out)


def template(
    name: Annotated[
        Literal["kubernetes", "alerts"],
        typer.Argument(help="A source for Kubernetes' metrics, or Prometheus's alert rules."),
    ],
) -> None:
    """Print a YAML file to start from."""
    from fedslice.explain.monitoring.templates import monitoring_template

    print(monitoring_template(name), end="")
