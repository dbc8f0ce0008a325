"""`fedslice access ...`"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedslice.scripts.terminal import (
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
    from fedslice.envs.scenario import Scenario

app = typer.Typer(
    help="Access control: devices learn which slice and station to use.", no_args_is_help=True
)

ScenarioName = Annotated[
    str,
    typer.Argument(metavar="SCENARIO", help="paper, costly-handoff, city, or a YAML file."),
]
PolicyName = Annotated[
    str,
    typer.Argument(
        metavar="POLICY",
        help="A run, trial, checkpoint or export; gac, a3, greedy or milp; or module:Class.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the scenario, as in devices=100."),
]
RecipeOverrides = Annotated[
    list[str] | None,
    typer.Option("--train", metavar="KEY=VALUE", help="Change the training, as in gamma=0.8."),
]
Literally = Annotated[
    str | None,
    typer.Option("--preset", metavar="paper", help="Train with the paper's literal settings."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]
Rounds = Annotated[int, typer.Option(min=1, help="Federated rounds in all.")]
Episodes = Annotated[
    int | None, typer.Option(min=1, max=100_000, help="Test episodes; 16, or fewer if large.")
]


def _scenario(name: str, overrides: list[str] | None) -> "Scenario":
    from fedslice.common.settings import parse_assignments
    from fedslice.policies.assessment import prepare_scenario

    return prepare_scenario(name, parse_assignments(overrides or []))


@app.command()
def scenario(name: ScenarioName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Check a scenario and print it as YAML, ready to edit."""
    from fedslice.common.settings import parse_assignments
    from fedslice.envs.loading import load_scenario, scenario_yaml
    from fedslice.envs.simulator import Simulator

    Simulator(_scenario(name, overrides))
    as_written = load_scenario(name, parse_assignments(overrides or []))
    if as_json:
        print_json(as_written.model_dump(mode="json"))
    else:
        print(scenario_yaml(as_written), end="")


@app.command()
def train(
    name: ScenarioName,
    out: Out,
    method: Annotated[str, typer.Option(help="fdrl, fdrl-priced, hdrl, dac or cac.")] = "fdrl",
    rounds: Rounds = 30,
    overrides: Overrides = None,
    recipe: RecipeOverrides = None,
    preset: Literally = None,
    sealed: Annotated[
        bool, typer.Option("--sealed", help="Encrypt reports, and mask weights in their sum.")
    ] = False,
    runners: Annotated[int, typer.Option(min=0, help="Remote environment runners.")] = 0,
    runner_resource: Annotated[
        str | None, typer.Option(metavar="NAME", help="Put them on nodes with this resource.")
    ] = None,
    save_every: Annotated[float, typer.Option(min=0, help="Seconds between checkpoints.")] = 30,
    seed: Seed = 0,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train every device's network on RLlib."""
    from fedslice.common.settings import parse_assignments
    from fedslice.policies import training
    from fedslice.policies.runs import plan_run

    settings = {"method": method, "sealed": sealed, **parse_assignments(recipe or [])}
    run = plan_run(_scenario(name, overrides), settings, seed=seed, preset=preset)
    try:
        with progress_bar(f"training {run.recipe.method}") as progress:
            result = training.train(
                run,
                out,
                rounds,
                placement=training.Placement(address, runners, runner_resource),
                resume=resume,
                force=force,
                save_every_s=save_every,
                progress=progress,
            )
    except training.TrainingInterrupted as interruption:
        messages.print(f"interrupted; saved {interruption}, go on with --resume")
        raise
    if as_json:
        print_json(asdict(result) | {"checkpoint": str(result.checkpoint)})
    else:
        results.print(f"{result.rounds} rounds, {result.device_updates:,} device updates")
        results.print(f"checkpoint: {result.checkpoint}")


@app.command()
def evaluate(
    policy: PolicyName,
    name: ScenarioName,
    episodes: Episodes = None,
    overrides: Overrides = None,
    bound: Annotated[
        bool, typer.Option("--bound", help="Add the share of what no policy can beat.")
    ] = False,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE.parquet", help="Write every device and slot.")
    ] = None,
    kpis: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a KPI table for each slice.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Measure a policy on test episodes that no training sees."""
    from fedslice.policies.assessment import evaluate_policy

    chosen = _scenario(name, overrides)
    with progress_bar("evaluating") as progress:
        report = evaluate_policy(
            policy,
            chosen,
            episodes,
            seed=seed,
            bound=bound,
            trace=trace,
            kpis=kpis,
            force=force,
            progress=progress,
        )
    if as_json:
        print_json(report.as_json())
        return
    rows = [(metric, f"{value:,.3f}") for metric, value in report.evaluation.means().items()]
    rows += [(f"tuned {setting}", f"{value:g}") for setting, value in report.tuned.items()]
    results.print(f"{policy} on {name}, {len(report.evaluation.episodes)} episodes")
    print_table("", ("metric", "mean"), rows)


@app.command()
def export(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="A run, trial or checkpoint.")],
    out: Out,
    device: Annotated[int | None, typer.Option(help="This device's network.")] = None,
    service: Annotated[str | None, typer.Option(help="This service type's network.")] = None,
) -> None:
    """Write one network as plain torch layers, and as a policy of its own."""
    from fedslice.policies.checkpoints import find_policy_folder
    from fedslice.policies.ddqn.stored import StoredPolicy

    StoredPolicy.load(find_policy_folder(policy)).export(out, device=device, service=service)
    results.print(f"exported: {out}")


@app.command()
def compare(
    name: ScenarioName,
    out: Out,
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="By default all but milp. Also module:Class, or a variant such as fdrl+gamma=0.8.",
        ),
    ] = None,
    devices: Annotated[
        str | None,
        typer.Option(metavar="M,N", help="By default 20,50,100 for paper and costly-handoff."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Training seeds.")] = 3,
    episodes: Episodes = None,
    milp_episodes: Annotated[int, typer.Option(min=1, help="How many of them milp plays.")] = 2,
    rounds: Rounds = 30,
    overrides: Overrides = None,
    recipe: RecipeOverrides = None,
    seed: Seed = 0,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate several methods on the same test episodes, and write a report."""
    from pydantic import ValidationError

    from fedslice.common.errors import UserError, describe_invalid
    from fedslice.common.settings import parse_assignments
    from fedslice.explain.access.report import REPORT_FILE
    from fedslice.explain.access.statistics import paired_differences, summarise
    from fedslice.policies.assessment import default_episodes
    from fedslice.policies.comparison import DEFAULT_METHODS, RESULTS_FILE, Plan
    from fedslice.scripts import access_comparison

    chosen = _scenario(name, overrides)
    sweeps_load = name in ("paper", "costly-handoff") and "devices" not in parse_assignments(
        overrides or []
    )
    try:
        plan = Plan(
            scenario=chosen,
            methods=_listed(methods) or DEFAULT_METHODS,
            devices=_listed(devices) or ((20, 50, 100) if sweeps_load else (chosen.devices,)),
            seeds=seeds,
            episodes=episodes or default_episodes(chosen),
            milp_episodes=milp_episodes,
            rounds=rounds,
            settings=parse_assignments(recipe or []),
            seed=seed,
        )
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from error
    with progress_bar("trials") as progress:
        found = access_comparison.compare(
            plan, out, address=address, resume=resume, force=force, progress=progress
        ).results
    if as_json:
        leads = paired_differences(found, "efficiency", plan.methods[0])
        tables = {"efficiency": summarise(found, "efficiency"), "lead_percent": leads}
        paths = {"results": str(out / RESULTS_FILE), "report": str(out / REPORT_FILE)}
        print_json(
            paths
            | {key: json.loads(each.to_json(orient="records")) for key, each in tables.items()}
        )
        return
    for count, rows in found.groupby("devices"):
        print_methods(
            f"{name}, {count} devices",
            {
                str(method): dict(own.mean(numeric_only=True))
                for method, own in rows.groupby("method", sort=False)
            },
        )
    results.print(f"report: {out / REPORT_FILE}")


def _listed(names: str | None) -> tuple[Any, ...]:
    return tuple(name.strip() for name in (names or "").split(",") if name.strip())


def print_methods(title: str, means: Mapping[str, Mapping[Any, float]]) -> None:
    columns = {
        "efficiency": ("efficiency", ",.1f"),
        "bound_share": ("of the bound", ".1%"),
        "throughput_mbps": ("Mbit/s", ",.0f"),
        "served_share": ("served", ".1%"),
        "handoff_cost": ("handoff cost", ",.1f"),
    }
    rows = [
        (method, *(f"{figures.get(key, math.nan):{style}}" for key, (_, style) in columns.items()))
        for method, figures in means.items()
    ]
    print_table(title, ("method", *(label for label, _ in columns.values())), rows)


@app.command()
def tune(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.yaml", help="What to search.")],
    out: Out,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**31 - 1, help="Replaces the file's.")
    ] = None,
    address: Address = None,
    resume: Resume = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Search training settings with Ray Tune, and list the best trials."""
    from fedslice.policies.search_space import read_sweep
    from fedslice.scripts.access_tuning import TABLE_FILE, run_sweep

    sweep = read_sweep(spec, seed)
    with progress_bar("trials") as progress:
        table = run_sweep(
            sweep, out, address=address, resume=resume, force=force, progress=progress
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


@app.command()
def explain(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="A run, trial or checkpoint.")],
    name: ScenarioName,
    device: Annotated[int, typer.Option(min=0)],
    slot: Annotated[int, typer.Option(min=0)],
    episode: Annotated[int, typer.Option(min=0, help="Numbered as in evaluate's trace.")] = 0,
    overrides: Overrides = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say why a device took its pair, and not the runner-up or its former one."""
    from fedslice.envs.randomness import Episode, Purpose
    from fedslice.envs.simulator import Simulator
    from fedslice.explain.access.decision import explain_slot
    from fedslice.policies.catalogue import open_policy

    simulator, test = Simulator(_scenario(name, overrides)), Episode(Purpose.TEST, seed, episode)
    decision = explain_slot(
        open_policy(str(policy), simulator).policy, simulator, test, device, slot
    )
    if as_json:
        print_json(asdict(decision) | {"sentences": decision.sentences})
        return
    results.print("\n".join(decision.sentences))
    if decision.contrasts:
        parts = [contrast.shapley for contrast in decision.contrasts]
        rows = [(feature, *(f"{each[feature]:+.3f}" for each in parts)) for feature in parts[0]]
        header = ("feature", *(f"against {contrast.against}" for contrast in decision.contrasts))
        print_table("Shapley values of the features", header, rows)
