"""`fedslice latency`: train a model across slices, and predict with it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedslice.common.errors import UserError
from fedslice.common.storage import refuse_overwrite
from fedslice.scripts.cli import explanations
from fedslice.scripts.cli.terminal import (
    Address,
    AsJson,
    Force,
    Resume,
    Seed,
    messages,
    print_json,
    print_table,
    progress_bar,
    results,
)

if TYPE_CHECKING:
    from fedslice.federation.latency.model.records import SliceTrust
    from fedslice.scripts.workflows.latency import LatencyRun

app = typer.Typer(
    help="Federated latency prediction: slices train one model and keep their rows.",
    no_args_is_help=True,
)


def _option(panel: str, help: str, metavar: str | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        help=help, metavar=metavar, rich_help_panel=panel
    )
    return option


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="A table for each slice, or one to divide."),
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
        str | None, _option("Columns", "Hold out the latest rows, not random ones.", "COL")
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
    federation: Annotated[
        Path | None, _option("Slices", "A YAML list of slices, each pinned to a node.", "FILE")
    ] = None,
    quorum: Annotated[
        int | None, _option("Slices", "Stop below so many slices; a majority by default.", "N")
    ] = None,
    keep_all: Annotated[
        bool,
        typer.Option(
            "--keep-all",
            help="Keep a slice that seems to use another unit.",
            rich_help_panel="Slices",
        ),
    ] = False,
    strategy: Annotated[
        str, _option("Training", "summed, fedavg, fedprox, median or trimmed-mean.", "NAME")
    ] = "summed",
    network: Annotated[
        str, _option("Training", "quantile, or paper for 5-20-20-20-20-1.", "NAME")
    ] = "quantile",
    rounds: Annotated[
        int | None, _option("Training", "By default 4000, or 100 for fedavg and fedprox.", "N")
    ] = None,
    secure: Annotated[
        bool, _option("Training", "Mask what slices send, so that only its sum is seen.")
    ] = True,
    seed: Seed = 0,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a latency model. Slice managers read their own files and share no row."""
    from fedslice.federation.latency.settings import Settings
    from fedslice.federation.latency.sources import Data
    from fedslice.scripts.workflows.latency import train_latency

    data = Data(
        files=tuple(files or ()),
        federation_file=federation,
        preset=preset,
        target=target,
        features=_names(features),
        controls=_names(controls),
        load=load,
        slice_column=slice_column,
        slices=slices,
        split=split,
        time_column=time_column,
    )
    settings = Settings(strategy, network, rounds, seed, secure, keep_all, quorum)
    try:
        # Ray reports a dead worker on standard output, which belongs to the result.
        with redirect_stdout(sys.stderr), stage_bars() as progress:
            run = train_latency(
                data,
                out,
                settings,
                address=address,
                resume=resume,
                force=force,
                progress=progress,
                notify=messages.print,
            )
    except KeyboardInterrupt:
        messages.print("Interrupted. The same command with --resume goes on from the last round.")
        raise typer.Exit(130) from None
    if as_json:
        print_json(_as_json(run, out))
    else:
        print_run(run, out)


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A folder that `train` wrote.")],
    file: Annotated[Path, typer.Argument(help="A table with the model's features.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table with answers added.")],
    sla: Annotated[
        float | None,
        typer.Option(metavar="X", help="Add the probability of exceeding X, in the target's unit."),
    ] = None,
    slice_name: Annotated[
        str | None, typer.Option("--slice", metavar="NAME", help="Use this slice's calibration.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Add a prediction, a 90% interval and `in_range` to every row of a table."""
    from fedslice.common.tables import read_table, write_csv
    from fedslice.federation.latency.model import load_model
    from fedslice.federation.latency.model.prediction import predict_table

    if out.is_dir():
        raise UserError(f"--out {out} is a folder; name a CSV file")
    refuse_overwrite(out, force=force)
    loaded = load_model(model)
    answered = predict_table(loaded, read_table(file), sla, slice_name)
    write_csv(answered, out)

    rows, incomplete = len(answered), int(answered["prediction"].isna().sum())
    out_of_range = int((~answered["in_range"]).sum()) - incomplete
    unit = loaded.schema.target.unit
    if incomplete:
        messages.print(f"{incomplete:,} of {rows:,} rows have an empty feature, so no prediction.")
    if out_of_range:
        messages.print(f"{out_of_range:,} of {rows:,} rows are unlike any measured; see in_range.")
    if as_json:
        counts = {
            "rows": rows,
            "incomplete_rows": incomplete,
            "out_of_range": out_of_range,
        }
        print_json({"out": str(out), **counts, "unit": unit, "synthetic": loaded.synthetic})
    else:
        origin = ", from a model of synthetic data" if loaded.synthetic else ""
        results.print(f"Wrote the predictions to {out}{_in(unit)}{origin}.")


app.command()(explanations.explain)
app.command()(explanations.advise)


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


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `progress` for `train_latency` that shows one bar after another."""
    with ExitStack() as stack:
        bars: dict[str, Callable[[int, int], None]] = {}

        def progress(stage: str, done: int, total: int) -> None:
            if stage not in bars:
                stack.close()
                bars[stage] = stack.enter_context(progress_bar(stage))
            bars[stage](done, total)

        yield progress


def print_run(run: "LatencyRun", out: Path) -> None:
    """The trust table and the test errors."""
    model, errors = run.model, run.model.errors
    target = model.schema.target
    origin = " (synthetic data)" if model.synthetic else ""
    print_table(
        f"Test errors of {target.label}{_in(target.unit)}{origin}",
        ("slice", "rows", "MAE alone", "MAE federated", "90% interval holds", "distance"),
        map(_trust_row, model.trust),
    )
    results.print(
        f"All slices: MAE {_figure(errors.mae)}, RMSE {_figure(errors.rmse)}, "
        f"R2 {_figure(errors.r2)}; intervals hold {errors.coverage:.0%} of {errors.rows:,} rows."
    )
    results.print(
        f"{model.training.rounds:,} rounds in {run.train_seconds:.1f} s, "
        f"summaries in {run.summary_seconds:.1f} s. The model is in {out}."
    )


def _trust_row(entry: "SliceTrust") -> tuple[str, ...]:
    federated = (
        "left out" if entry.left_out else _figure(entry.errors.mae if entry.errors else None)
    )
    coverage = "-" if entry.coverage is None else f"{entry.coverage:.0%}"
    distance = "-" if entry.distance is None else f"{entry.distance:.2f}"
    return entry.name, f"{entry.rows:,}", _figure(entry.mae_alone), federated, coverage, distance


def _as_json(run: "LatencyRun", out: Path) -> dict[str, object]:
    model = run.model
    return {
        "model": str(out),
        "synthetic": model.synthetic,
        "target": model.schema.target.name,
        "unit": model.schema.target.unit,
        "features": model.schema.feature_names,
        "strategy": model.training.strategy,
        "secure": model.training.secure,
        "rounds": model.training.rounds,
        "train_seconds": run.train_seconds,
        "summary_seconds": run.summary_seconds,
        **_error_keys(asdict(model.errors)),
        "left_out": [entry.name for entry in model.trust if entry.left_out],
        "slices": {entry.name: _slice_as_json(entry) for entry in model.trust},
    }


def _slice_as_json(entry: "SliceTrust") -> dict[str, object]:
    described = asdict(entry)
    del described["name"]
    return _error_keys(described.pop("errors") or {}) | described


def _error_keys(errors: dict[str, object]) -> dict[str, object]:
    figures = {key: errors.get(key) for key in ("mae", "rmse", "r2", "coverage")}
    return figures | {"test_rows": errors.get("rows", 0)}


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in (listed or "").split(",") if name.strip())


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def _in(unit: str) -> str:
    return f", in {unit}" if unit else ""
