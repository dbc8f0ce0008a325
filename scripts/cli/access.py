"""`fedslice access`: each command calls the public function of its name, and prints the result."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import fedslice
from fedslice.policies import defaults
from fedslice.scripts.cli.access_options import (
    Episodes,
    Out,
    Overrides,
    PolicyName,
    ScenarioName,
    TrainingOverrides,
    TrainingPreset,
    assignments,
)
from fedslice.scripts.cli.coverage import coverage
from fedslice.scripts.cli.experiments import compare, tune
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

app = typer.Typer(
    help="Access control: devices learn which slice and station to use.", no_args_is_help=True
)


@app.command("scenario")
def print_scenario(
    scenario: ScenarioName, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Check a scenario and print it as YAML, ready to edit."""
    from fedslice.envs.loading import scenario_yaml

    checked = fedslice.access_scenario(scenario, overrides=assignments(overrides))
    if as_json:
        print_json(checked.model_dump(mode="json"))
    else:
        print(scenario_yaml(checked), end="")


@app.command()
def train(
    scenario: ScenarioName,
    out: Out,
    method: Annotated[str, typer.Option(help="fdrl, fdrl-priced, hdrl, dac, cac or ppo.")] = "fdrl",
    rounds: Annotated[
        int | None,
        typer.Option(min=1, help=f"Rounds in all: {defaults.ROUNDS}, or a resumed run's plan."),
    ] = None,
    overrides: Overrides = None,
    hyperparameters: TrainingOverrides = None,
    preset: TrainingPreset = None,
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
    with progress_bar(f"training {method}") as progress:
        result = fedslice.train_access(
            scenario,
            out=out,
            method=method,
            rounds=rounds,
            hyperparameters=assignments(hyperparameters),
            preset=preset,
            sealed=sealed,
            seed=seed,
            resume=resume,
            force=force,
            save_every=save_every,
            address=address,
            runners=runners,
            runner_resource=runner_resource,
            progress=progress,
            overrides=assignments(overrides),
        )
    if as_json:
        print_json(asdict(result) | {"checkpoint": str(result.checkpoint)})
    else:
        results.print(f"{result.rounds} rounds, {result.device_updates:,} device updates")
        results.print(f"checkpoint: {result.checkpoint}")


@app.command()
def evaluate(
    policy: PolicyName,
    scenario: ScenarioName,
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
    with progress_bar("evaluating") as progress:
        figures = fedslice.evaluate_access(
            policy,
            scenario,
            episodes=episodes,
            bound=bound,
            trace=trace,
            kpis=kpis,
            seed=seed,
            force=force,
            progress=progress,
            overrides=assignments(overrides),
        )
    if as_json:
        print_json(dict(figures))
        return
    rows = [(metric, f"{value:,.3f}") for metric, value in figures.means.items()]
    rows += [(f"tuned {setting}", str(value)) for setting, value in figures["tuned"].items()]
    played = f"test episodes: {figures['episodes']}, protocol: {figures['protocol']}"
    results.print(f"{policy} on {scenario}, {played}")
    print_table("", ("metric", "mean"), rows)


@app.command()
def export(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="A run, trial or checkpoint.")],
    out: Out,
    device: Annotated[int | None, typer.Option(help="This device's network.")] = None,
    service: Annotated[str | None, typer.Option(help="This service type's network.")] = None,
) -> None:
    """Write one network as plain torch layers, and as a policy of its own."""
    fedslice.export_access(policy, out=out, device=device, service=service)
    results.print(f"exported: {out}")


@app.command()
def explain(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="A run, trial or checkpoint.")],
    scenario: ScenarioName,
    device: Annotated[int, typer.Option(min=0)],
    slot: Annotated[int, typer.Option(min=0)],
    episode: Annotated[int, typer.Option(min=0, help="Numbered as in evaluate's trace.")] = 0,
    overrides: Overrides = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say why a device took its pair, and not the runner-up or its former one."""
    from fedslice.explain.access.labels import feature_label

    decision = fedslice.explain_access(
        policy,
        scenario,
        device=device,
        slot=slot,
        episode=episode,
        seed=seed,
        overrides=assignments(overrides),
    )
    if as_json:
        print_json(asdict(decision) | {"sentences": decision.sentences})
        return
    results.print("\n".join(decision.sentences))
    if decision.contrasts:
        parts = [contrast.shapley for contrast in decision.contrasts]
        rows = [
            (feature_label(name), *(f"{each[name]:+.3f}" for each in parts)) for name in parts[0]
        ]
        header = ("feature", *(f"against {contrast.against}" for contrast in decision.contrasts))
        print_table("Shapley values of the features", header, rows)


app.command()(coverage)
app.command()(compare)
app.command()(tune)
