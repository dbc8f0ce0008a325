"""The `bench` command."""

import statistics
from collections.abc import Iterable
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedslice.common.errors import UserError
from fedslice.scripts.bench.measure import Call, Figure, Race, Result, Timing
from fedslice.scripts.cli.terminal import AsJson, print_json, print_table, progress_bar


class Benchmark(StrEnum):
    TRAINING = "training"
    STEPPING = "stepping"
    HANDOVER = "handover"
    CITY = "city"
    DECIDING = "deciding"
    FEDAVG = "fedavg"
    EXPLAINING = "explaining"
    CALLS = "calls"
    COMMANDS = "commands"
    LARGE = "large"


def run_benchmark(name: Benchmark, repeats: int, peers: Path) -> Iterable[Result]:
    from fedslice.scripts.bench import breadth, calls, city, latency, simulation, training

    match name:
        case Benchmark.TRAINING:
            return training.races(repeats)
        case Benchmark.STEPPING:
            return simulation.stepping(repeats, peers)
        case Benchmark.HANDOVER:
            return simulation.handing_over(repeats, peers)
        case Benchmark.CITY:
            return city.slots(repeats)
        case Benchmark.DECIDING:
            return simulation.deciding(repeats)
        case Benchmark.FEDAVG:
            return latency.fedavg(repeats, peers)
        case Benchmark.EXPLAINING:
            return latency.explaining(repeats)
        case Benchmark.CALLS:
            return calls.time_calls(repeats)
        case Benchmark.COMMANDS:
            return breadth.time_commands(breadth.COMMANDS)
        case Benchmark.LARGE:
            return breadth.time_commands(breadth.LARGE_COMMANDS)


def bench(
    names: Annotated[
        list[Benchmark] | None,
        typer.Argument(metavar="[NAME]...", help=f"By default all: {', '.join(Benchmark)}."),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Turns for each side of a race.")] = 5,
    peers: Annotated[
        Path, typer.Option(metavar="DIR", help="Where pip installs the peers, once.")
    ] = Path("runs/peers"),
    as_json: AsJson = False,
) -> None:
    """Time fedslice beside its peers, and every interface on small and large inputs."""
    chosen, found = names or list(Benchmark), list[Result]()
    failures = []
    with progress_bar("benchmarks") as progress:
        for done, name in enumerate(chosen):
            progress(done, len(chosen))
            try:
                for result in run_benchmark(name, repeats, peers):
                    found.append(result)
            except UserError as error:  # the others are still worth having
                failures.append(str(error))
        progress(len(chosen), len(chosen))
    _print(found, repeats, as_json=as_json)
    if failures:
        raise UserError("\n".join(failures))


def _print(found: list[Result], repeats: int, *, as_json: bool) -> None:
    races = [each for each in found if isinstance(each, Race)]
    timings = [each for each in found if isinstance(each, Timing)]
    calls = [each for each in found if isinstance(each, Call)]
    figures = [each for each in found if isinstance(each, Figure)]
    if as_json:
        alone = {
            "timings": list(map(asdict, timings)),
            "calls": list(map(asdict, calls)),
            "figures": list(map(asdict, figures)),
        }
        print_json({"races": [race.as_json() for race in races], **alone})
        return
    if races:
        header = ("work", "ours", "peer", "theirs", "ratio", "spread")
        print_table(f"Medians of {repeats} turns", header, map(_race_row, races))
    if calls:
        times = [(each.work, _figure(each.milliseconds)) for each in calls]
        print_table("Functions and endpoints", ("call", "milliseconds"), times)
    if timings:
        rows = [(each.work, _figure(each.seconds), f"{each.peak_mib:,.0f}") for each in timings]
        print_table("In a new process", ("command or slot", "seconds", "peak MiB"), rows)
    if figures:
        values = [(each.work, f"{each.value:.2f}") for each in figures]
        print_table("Accuracy", ("figure", "value"), values)


def _race_row(race: Race) -> tuple[str, ...]:
    ours, theirs, ratio = (
        statistics.median(each) for each in (race.ours, race.theirs, race.ratios)
    )
    spread = f"{_figure(min(race.ratios))} to {_figure(max(race.ratios))}"
    return (
        f"{race.work}, {race.unit}",
        _figure(ours),
        race.peer,
        _figure(theirs),
        _figure(ratio),
        spread,
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
