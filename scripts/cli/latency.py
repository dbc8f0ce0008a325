"""`fedslice latency`: train a model across slices, and predict with it."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import typer

from fedslice.common.errors import UserError
from fedslice.common.storage import refuse_overwrite
from fedslice.scripts.cli import explanations, latency_monitoring
from fedslice.scripts.cli.latency_output import in_unit, print_run, run_as_json, stage_bars
from fedslice.scripts.cli.terminal import (
    Address,
    AsJson,
    Force,
    Resume,
    Seed,
    messages,
    print_json,
    results,
)

app = typer.Typer(
    help="Federated latency prediction: slices train one model and keep their rows.",
    no_args_is_help=True,
)


def _option(panel: str, help: str, metavar: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        help=help, metavar=metavar, rich_help_panel=panel
    )
    return option


def _flag(panel: str, name: str, help: str) -> typer.models.OptionInfo:
    flag: typer.models.OptionInfo = typer.Option(name, help=help, rich_help_panel=panel)
    return flag


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="A table or source for each slice, or one to divide."),
    ] = None,
    preset: Annotated[
        str | None, _option("Columns", "amf: the paper's five features, in seconds.", "NAME")
    ] = None,
    target: Annotated[str | None, _option("Columns", "The column to predict.", "COL")] = None,
    features: Annotated[
        str | None, _option("Columns", "By default, all that are fit to be one.", "A,B")
    ] = None,
    controls: Annotated[
        str | None, _option("Columns", "Resources that a slice manager sets.", "A,B")
    ] = None,
    load: Annotated[str | None, _option("Columns", "The feature that users set.", "COL")] = None,
    time_column: Annotated[
        str | None, _option("Columns", "Test on each slice's latest rows.", "COL")
    ] = None,
    horizon: Annotated[
        str | None, _option("Columns", "Predict this far ahead, as in 5s or 10m.", "TIME")
    ] = None,
    slice_column: Annotated[
        str | None, _option("Slices", "Divide one file by this column.", "COL")
    ] = None,
    slices: Annotated[
        int | None, _option("Slices", "Divide one file into so many; up to 10 by default.", "N")
    ] = None,
    split: Annotated[
        Literal["iid", "profile", "load"] | None,
        _option("Slices", "Divide it at random (the default), by the controls or by the load."),
    ] = None,
    federation_file: Annotated[
        Path | None,
        typer.Option(
            "--federation",
            metavar="FILE",
            help="A YAML list of slices, each pinned to a node.",
            rich_help_panel="Slices",
        ),
    ] = None,
    quorum: Annotated[
        int | None, _option("Slices", "Stop below so many slices; a majority by default.", "N")
    ] = None,
    allow_few_slices: Annotated[
        bool, _flag("Slices", "--allow-few-slices", "Accept fewer than three across nodes.")
    ] = False,
    keep_all: Annotated[
        bool, _flag("Slices", "--keep-all", "Name no slice as seeming to use another unit.")
    ] = False,
    strategy: Annotated[
        str, _option("Training", "summed, fedavg, fedprox, median or trimmed-mean.", "NAME")
    ] = "summed",
    network: Annotated[
        str, _option("Training", "quantile, or paper for 5-20-20-20-20-1.", "NAME")
    ] = "quantile",
    rounds: Annotated[
        int | None, _option("Training", "By default 500, or 100 for fedavg and fedprox.", "N")
    ] = None,
    secure: Annotated[
        bool, _option("Training", "Mask what slices send, so that only its sum is seen.")
    ] = True,
    epsilon: Annotated[
        float | None, _option("Training", "Differential privacy for each row, at this budget.", "E")
    ] = None,
    delta: Annotated[float | None, _option("Training", "Its delta; 1e-6 by default.", "D")] = None,
    since: latency_monitoring.Since = None,
    until: latency_monitoring.Until = None,
    seed: Seed = 0,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a latency model. Slice managers read their own files and share no row."""
    from fedslice.scripts.workflows.latency import train_latency

    try:
        # Ray reports a dead worker on standard output, which belongs to the result.
        with redirect_stdout(sys.stderr), stage_bars() as progress:
            model = train_latency(
                files or (),
                target=target,
                preset=preset,
                features=_names(features),
                controls=_names(controls),
                load=load,
                time_column=time_column,
                slice_column=slice_column,
                slices=slices,
                split=split,
                federation_file=federation_file,
                since=since,
                until=until,
                horizon=horizon,
                strategy=strategy,
                network=network,
                rounds=rounds,
                seed=seed,
                secure=secure,
                epsilon=epsilon,
                delta=delta,
                quorum=quorum,
                allow_few_slices=allow_few_slices,
                keep_all=keep_all,
                out=out,
                resume=resume,
                force=force,
                address=address,
                progress=progress,
            )
    except KeyboardInterrupt:
        messages.print("Interrupted. The same command with --resume goes on from the last round.")
        raise typer.Exit(130) from None
    if as_json:
        print_json(run_as_json(model, out))
    else:
        print_run(model, out)


@app.command()
def predict(
    model: explanations.Model,
    file: Annotated[Path, typer.Argument(help="A table with the model's features.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table with answers added.")],
    sla: Annotated[
        str | None,
        typer.Option(
            metavar="X", help="Add the risk of exceeding X, as in 20ms, and the headroom."
        ),
    ] = None,
    slice_name: explanations.SliceName = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Add a prediction, a 90% interval and `in_range` to every row of a table."""
    from fedslice.common.tables import write_table
    from fedslice.federation.latency.model import load_model

    if out.is_dir():
        raise UserError(f"`out` {out} is a folder; name a CSV or Parquet file")
    refuse_overwrite(out, force=force)
    loaded = load_model(model)
    answered = loaded.predict_table(file, sla, slice_name)
    write_table(answered, out)

    is_empty = answered["prediction"].isna()
    blamed = answered["out_of_range"][~is_empty & ~answered["in_range"]]
    rows, incomplete, out_of_range = len(answered), int(is_empty.sum()), len(blamed)
    unit = loaded.schema.target.unit
    if incomplete:
        messages.print(f"{incomplete:,} of {rows:,} rows have an empty feature, so no prediction.")
    if out_of_range:
        messages.print(
            f"{out_of_range:,} of {rows:,} rows are unlike any measured, most often in "
            f"{blamed.mode()[0]}; see out_of_range."
        )
    if as_json:
        counts = {
            "rows": rows,
            "incomplete_rows": incomplete,
            "out_of_range": out_of_range,
        }
        print_json({"out": str(out), **counts, "unit": unit, "synthetic": loaded.synthetic})
    else:
        origin = ", from a model of synthetic data" if loaded.synthetic else ""
        results.print(f"Wrote the predictions to {out}{in_unit(unit)}{origin}.")


app.command()(explanations.explain)
app.command()(explanations.advise)
app.command()(latency_monitoring.fetch)
app.command()(latency_monitoring.score)
app.command()(latency_monitoring.update)
app.command()(latency_monitoring.template)


@app.command()
def share(
    model: explanations.Model,
    out: Annotated[Path, typer.Option(metavar="COPY", help="The model folder to write.")],
    slice_name: Annotated[
        str | None, typer.Option("--slice", metavar="NAME", help="Keep this slice's own part.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write a copy of a model that describes no slice but the one named."""
    from fedslice.federation.latency.model import load_model

    if out.resolve() == model.resolve():
        raise UserError("`out` is the model itself, whose other slices would be lost")
    copy = load_model(model).share(slice_name)
    copy.save(out, force=force)
    if as_json:
        print_json({"model": str(out), "slices": list(copy.slices)})
    else:
        kept = f"only the part of '{slice_name}'" if slice_name else "no slice's part"
        results.print(f"Wrote a copy with {kept} to {out}.")


@app.command()
def synthesize(
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write.")],
    rows: Annotated[int, typer.Option(min=1, max=10_000_000)] = 6000,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Write synthetic AMF measurements from a queueing model, for use with `--preset amf`."""
    from fedslice.federation.latency.synthetic import write_synthetic_amf

    refuse_overwrite(out, force=force)
    write_synthetic_amf(out, rows, seed)
    results.print(f"Wrote {rows:,} synthetic rows to {out}.")


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (listed or "").split(",") if name.strip())
