"""`fedslice access ...`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedslice.policies import defaults
from fedslice.scripts.cli.access_options import (
    Episodes,
    Out,
    Overrides,
    PolicyName,
    ScenarioName,
    TrainingOverrides,
    TrainingPreset,
    chosen_scenario,
)
from fedslice.scripts.cli.experiments import compare, tune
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

app = typer.Typer(
    help="Access control: devices learn which slice and station to use.", no_args_is_help=True
)


@app.command()
def scenario(name: ScenarioName, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Check a scenario and print it as YAML, ready to edit."""
    from fedslice.common.settings import parse_assignments
    from fedslice.envs.loading import load_scenario, scenario_yaml
    from fedslice.envs.simulator import Simulator

    Simulator(chosen_scenario(name, overrides))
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
    from fedslice.common.settings import parse_assignments
    from fedslice.policies import training
    from fedslice.policies.ddqn.hyperparameters import PAPER_SCENARIO
    from fedslice.policies.runs import plan_run

    settings = {"method": method, "sealed": sealed, **parse_assignments(hyperparameters or [])}
    keep = {k: v for k, v in parse_assignments(overrides or []).items() if k in PAPER_SCENARIO}
    run = plan_run(chosen_scenario(name, overrides), settings, seed=seed, preset=preset, keep=keep)
    try:
        with progress_bar(f"training {run.hyperparameters.method}") as progress:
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

    chosen = chosen_scenario(name, overrides)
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
    rows += [(f"tuned {setting}", str(value)) for setting, value in report.tuned.items()]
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

    simulator, test = (
        Simulator(chosen_scenario(name, overrides)),
        Episode(Purpose.TEST, seed, episode),
    )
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


app.command()(compare)
app.command()(tune)
