"""`fedslice demo`: both papers, end to end."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from fedslice.common.errors import UserError
from fedslice.common.storage import refuse_overwrite
from fedslice.scripts.cli.experiments import print_methods
from fedslice.scripts.cli.latency_output import print_run, stage_bars
from fedslice.scripts.cli.terminal import (
    Address,
    AsJson,
    Force,
    Seed,
    print_json,
    progress_bar,
    results,
)

_SCENARIO, _ROUNDS, _EPISODES = "streets", 15, 4

#: The settings that tuning picks on that scenario. Finding them takes longer than the whole demo.
TUNED_RULES: dict[str, dict[str, float]] = {
    "greedy-map": {"cost_share": 0.4, "margin_db": -0.5, "filter_k": 2, "discount": 0.8},
    "greedy": {"cost_share": 0.5, "margin_db": -1.5, "filter_k": 0},
    "a3": {"trigger_ms": 480, "hysteresis_db": 3, "filter_k": 6, "margin_db": -0.5},
    "gac": {},
}


def demo(
    amf: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="EURECOM's AMF measurements, in place of synthetic ones."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default a new folder under runs/.")
    ] = None,
    seed: Seed = 0,
    address: Address = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train and compare access control, then train and explain a latency model."""
    from fedslice.explain.latency.report.writing import write_report
    from fedslice.federation.latency.synthetic import write_synthetic_amf
    from fedslice.scripts.workflows.latency import train_latency

    out = out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")
    refuse_overwrite(out, force=force)
    if amf and not amf.is_file():
        raise UserError(f"--amf {amf}: no such file")
    if amf is None:
        write_synthetic_amf(amf := out / "synthetic-amf.csv", seed=seed)

    with stage_bars() as progress:
        latency = train_latency(
            amf,
            preset="amf",
            slices=10,
            seed=seed,
            out=out / "latency",
            address=address,
            force=force,
            progress=progress,
        )
    report = write_report(out / "latency", out / "report", seed=seed, force=force).html
    access = _compare_access(out / "access", seed, force=force)
    if as_json:
        figures = {"mae": latency.errors.mae, "synthetic": latency.synthetic}
        print_json({"access": access, "latency": figures, "report": str(report)})
        return
    print_methods(f"Access control on {_SCENARIO}, {_EPISODES} test episodes", access)
    print_run(latency, out / "latency")
    results.print(f"\nreport: {report.absolute()}")
    results.print(f"console: {Path(sys.argv[0])} serve {out}")


def _compare_access(out: Path, seed: int, *, force: bool) -> dict[str, dict[str, float]]:
    from fedslice.policies.assessment import evaluate_policy, prepare_scenario
    from fedslice.policies.catalogue import PolicySource, policy_class
    from fedslice.policies.runs import Run
    from fedslice.policies.training import train

    scenario = prepare_scenario(_SCENARIO)
    with progress_bar("training fdrl") as progress:
        train(Run(scenario=scenario, seed=seed), out, _ROUNDS, force=force, progress=progress)
    rules = {name: policy_class(name)(**settings) for name, settings in TUNED_RULES.items()}
    policies: dict[str, PolicySource] = {"fdrl": out, **rules}
    means, bounds = {}, None
    with progress_bar("evaluating") as progress:
        for name, policy in policies.items():
            report = evaluate_policy(policy, scenario, _EPISODES, seed=seed, bound=bounds is None)
            if bounds is None:  # they belong to the episodes, which all the policies share
                bounds = report.evaluation.episodes["bound"].to_numpy()
            means[name] = report.evaluation.against(bounds).means()
            progress(len(means), len(policies))
    return means
