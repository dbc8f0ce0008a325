"""`fedslice access ...`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    from fedslice.scripts.access_evaluation import prepare_scenario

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
    from fedslice.scripts.access_evaluation import evaluate_policy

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
