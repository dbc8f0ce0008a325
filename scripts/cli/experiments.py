"""The commands that run many trials: `access compare` and `access tune`."""

import json
from collections.abc import Mapping
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fedslice
from fedslice.common.arguments import MAX_SEED
from fedslice.policies import defaults
from fedslice.scripts.cli.access_options import (
    Out,
    Overrides,
    ScenarioName,
    TrainingOverrides,
    assignments,
)
from fedslice.scripts.cli.terminal import (
    Address,
    AsJson,
    Force,
    Resume,
    Seed,
    print_json,
    print_table,
    progress_bar,
    results,
)

if TYPE_CHECKING:
    import pandas as pd

#: A heading and a format for each figure. Headings have short lines, to leave room for names.
Columns = Mapping[str, tuple[str, str]]


def compare(
    scenario: ScenarioName,
    out: Out,
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Names, variants such as fdrl+gamma=0.8 or a3+hysteresis_db=3, module:Class, or "
            "folders of trained runs. LABEL=... renames one.",
        ),
    ] = None,
    devices: Annotated[
        str | None,
        typer.Option(metavar="M,N", help="By default 20,50,100 for paper and costly-handoff."),
    ] = None,
    over: Annotated[
        str | None, typer.Option(metavar="KEY=A,B", help="Compare over another scenario key.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Training seeds.")] = defaults.SEEDS,
    episodes: Annotated[
        int, typer.Option(min=1, max=100_000, help="Test episodes.")
    ] = defaults.EPISODES,
    milp_episodes: Annotated[
        int, typer.Option(min=1, help="How many of them milp plays.")
    ] = defaults.MILP_EPISODES,
    rounds: Annotated[int, typer.Option(min=1, help="Federated rounds.")] = defaults.ROUNDS,
    overrides: Overrides = None,
    hyperparameters: TrainingOverrides = None,
    seed: Seed = 0,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate several methods on the same test episodes, and write a report."""
    from fedslice.explain.access.report import REPORT_FILE
    from fedslice.explain.access.statistics import (
        paired_differences,
        played_by_all,
        played_in_full,
        summarise,
    )
    from fedslice.policies.experiments.comparison import PLAN_FILE, RESULTS_FILE, Plan

    with progress_bar("trials") as progress:
        found = fedslice.compare_access(
            scenario,
            out=out,
            methods=methods,
            devices=devices,
            over=over,
            seeds=seeds,
            rounds=rounds,
            episodes=episodes,
            milp_episodes=milp_episodes,
            hyperparameters=assignments(hyperparameters),
            seed=seed,
            resume=resume,
            force=force,
            address=address,
            progress=progress,
            overrides=assignments(overrides),
        )
    plan = Plan.load(out / PLAN_FILE)
    if as_json:
        leads = paired_differences(found, "efficiency", plan.methods[0], plan.axis)
        tables = {"efficiency": summarise(found, "efficiency", plan.axis), "lead_percent": leads}
        tables["reward_lead_percent"] = paired_differences(
            found, "reward", plan.methods[0], plan.axis
        )
        paths = {"results": str(out / RESULTS_FILE), "report": str(out / REPORT_FILE)}
        print_json(
            paths
            | {key: json.loads(each.to_json(orient="records")) for key, each in tables.items()}
        )
        return
    views = {"": played_in_full(found, plan.axis)}
    if len(views[""]) < len(found):
        views[", on the episodes that milp played"] = played_by_all(found, plan.axis)
    for note, view in views.items():
        for point in plan.points:
            _print_point(
                f"{scenario}, {plan.describe(point)}{note}", view[view[plan.axis] == point]
            )
    results.print(f"report: {out / REPORT_FILE}")


def _print_point(title: str, found: "pd.DataFrame") -> None:
    """Print each method's means, and then the first one's lead beside what each costs."""
    from fedslice.explain.access.report import lead_cell
    from fedslice.explain.access.statistics import paired_differences

    rows, first = found.groupby("method", sort=False), found["method"].iloc[0]
    means = rows.mean(numeric_only=True).dropna(axis=1)
    if "protocol" in found:
        means["protocol"] = rows["protocol"].first().fillna("-")
    print_methods(title, means.to_dict("index"))

    if (failures := means.filter(like="_failures").sum(axis=1)).any():
        means["failures"] = failures
    costs = means.assign(kb=means["bytes_sent"] / 1000).to_dict("index")
    for method, _, *lead in paired_differences(found, "reward", first).itertuples(index=False):
        percent, low, high, _ = lead_cell(*lead)
        costs[method]["lead"] = f"{percent} ({low} to {high})" if low else percent
    columns = {
        "lead": (f"lead of {first} in reward, %", ""),
        "handovers_per_km": ("handovers\na km", ".1f"),
        "failures": ("failures\na slot", ".2f"),
        "kb": ("kB a\nslot", ",.1f"),
    }
    _print_figures("", costs, columns)


def print_methods(title: str, means: Mapping[Any, Mapping[Any, float]]) -> None:
    """Print a row for each method, with the reward where the objective is not just efficiency."""
    is_efficiency = all(isclose(each["reward"], each["efficiency"]) for each in means.values())
    score = "efficiency" if is_efficiency else "reward"
    columns = {
        score: (score, ",.1f"),
        "bound_share": ("of the\nbound", ".1%"),
        "throughput_mbps": ("Mbit/s", ",.0f"),
        "served_share": ("served", ".1%"),
        "handoff_cost": ("handoff\ncost", ",.1f"),
        "protocol": ("protocol", ""),
    }
    _print_figures(title, means, columns)


def _print_figures(title: str, methods: Mapping[Any, Mapping[Any, Any]], columns: Columns) -> None:
    """Print the columns that any of the methods has."""
    keys = [key for key in columns if any(key in figures for figures in methods.values())]
    rows = [
        (
            method,
            *(format(figures[key], columns[key][1]) if key in figures else "-" for key in keys),
        )
        for method, figures in methods.items()
    ]
    print_table(title, ("method", *(columns[key][0] for key in keys)), rows)


def tune(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.yaml", help="What to search.")],
    out: Out,
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, help="Replaces the file's.")
    ] = None,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Search training settings, scenario keys and seeds with Ray Tune, and list the best trials."""
    from fedslice.policies.experiments.sweep import TABLE_FILE

    with progress_bar("trials") as progress:
        table = fedslice.tune_access(
            spec, out=out, seed=seed, resume=resume, force=force, address=address, progress=progress
        )
    if as_json:
        print_json({"trials": table.to_dict("records")})
        return
    best = table.head(10).drop(columns="trial")
    rows = [
        (
            Path(trial).name,
            *(f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row),
        )
        for trial, row in zip(table["trial"], best.itertuples(index=False), strict=False)
    ]
    print_table("Best trials, on validation episodes", ("trial", *best.columns), rows)
    results.print(f"best: {table['trial'][0]}\nall trials: {out / TABLE_FILE}")
