"""`fedslice demo`: both papers, end to end."""

import sys
from collections.abc import Callable
from datetime import datetime
from functools import partial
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
    """Train and compare access control, and train and explain a latency model meanwhile."""
    from fedslice.common.cluster import running_beside, start_ray
    from fedslice.explain.latency.report.writing import write_report
    from fedslice.federation.latency.synthetic import write_synthetic_amf
    from fedslice.scripts.workflows.latency import train_latency

    out = out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")
    refuse_overwrite(out, force=force)
    if amf and not amf.is_file():
        raise UserError(f"--amf {amf}: no such file")
    if amf is None:
        write_synthetic_amf(amf := out / "synthetic-amf.csv", seed=seed)

    start_ray(address)
    training = partial(_train_fdrl, out.absolute() / "access", seed, force=force)
    with running_beside(training) as learning:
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
        access = _compare_access(learning, seed)
    if as_json:
        figures = {"mae": latency.errors.mae, "synthetic": latency.synthetic}
        print_json({"access": access, "latency": figures, "report": str(report)})
        return
    print_methods(f"Access control on {_SCENARIO}, {_EPISODES} test episodes", access)
    print_run(latency, out / "latency")
    results.print(f"\nreport: {report.absolute()}")
    results.print(f"console: {Path(sys.argv[0])} serve {out}")


def _train_fdrl(out: Path, seed: int, *, force: bool) -> Path:
    from fedslice.policies.assessment import prepare_scenario
    from fedslice.policies.runs import Run
    from fedslice.policies.training import train

    train(Run(scenario=prepare_scenario(_SCENARIO), seed=seed), out, _ROUNDS, force=force)
    return out


def _compare_access(learning: Callable[[], Path], seed: int) -> dict[str, dict[str, float]]:
    """Evaluate the rules while `fdrl` may still be training, and then `fdrl`."""
    from fedslice.policies.assessment import evaluate_policy, prepare_scenario
    from fedslice.policies.catalogue import policy_class
    from fedslice.policies.evaluation import Evaluation

    evaluate = partial(
        evaluate_policy, scenario=prepare_scenario(_SCENARIO), episodes=_EPISODES, seed=seed
    )
    rules: dict[str, Evaluation] = {}
    with progress_bar("evaluating the rules") as progress:
        for name, settings in TUNED_RULES.items():
            progress(len(rules), len(TUNED_RULES))
            rules[name] = evaluate(policy_class(name)(**settings), bound=not rules).evaluation
        progress(len(rules), len(TUNED_RULES))
    with progress_bar("training and evaluating fdrl") as progress:
        progress(0, 1)
        evaluations = {"fdrl": evaluate(learning()).evaluation, **rules}
        progress(1, 1)
    # The bounds belong to the episodes, which all the policies share.
    bounds = next(iter(rules.values())).episodes["bound"].to_numpy()
    return {name: each.against(bounds).means() for name, each in evaluations.items()}
