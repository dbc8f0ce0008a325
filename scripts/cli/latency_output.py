"""How a latency run shows on the terminal, and as JSON."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from fedslice.common.progress import Progress, StageProgress
from fedslice.scripts.cli.terminal import print_table, progress_bar, results

if TYPE_CHECKING:
    from fedslice.federation.latency.model import LatencyModel
    from fedslice.federation.latency.model.records import Errors, SlicePart


@contextmanager
def stage_bars() -> Iterator[StageProgress]:
    """Yield a `progress` for `train_latency` that shows one bar after another."""
    with ExitStack() as stack:
        bars: dict[str, Progress] = {}

        def progress(stage: str, done: int, total: int) -> None:
            if stage not in bars:
                stack.close()
                bars[stage] = stack.enter_context(progress_bar(stage))
            bars[stage](done, total)

        yield progress


def print_run(model: "LatencyModel", out: Path) -> None:
    """Print the trust table and the test errors."""
    errors, target, training = model.errors, model.schema.target, model.training
    origin = " (synthetic data)" if model.synthetic else ""
    print_table(
        f"Test errors of {target.label}{in_unit(target.unit)}, on {training.held_out}{origin}",
        ("slice", "rows", "level", "MAE alone", "MAE federated", "90% interval holds", "distance"),
        map(_trust_row, model.slices.values()),
    )
    results.print(
        f"All slices: MAE {figure(errors.mae)}, RMSE {figure(errors.rmse)}, "
        f"R2 {figure(errors.r2)}; intervals hold {errors.coverage:.0%} of {errors.rows:,} rows."
    )
    if errors.mae_same_as_now is not None:
        results.print(
            f'That is {model.schema.horizon_s:g} s ahead, where "same as now" has an MAE of '
            f"{figure(errors.mae_same_as_now)}."
        )
    if training.period:
        results.print(f"The rows are from {' to '.join(training.period)}.")
    if training.epsilon is not None:
        results.print(f"Privacy spent: epsilon {training.epsilon:.3g}, delta {training.delta:g}.")
    if effort := model.effort:
        results.print(
            f"{training.rounds:,} rounds in {effort.train_seconds:.1f} s, "
            f"summaries in {effort.summary_seconds:.1f} s. The model is in {out}."
        )


def _trust_row(part: "SlicePart") -> tuple[str, ...]:
    entry = part.trust
    return (
        entry.name,
        "-" if entry.rows is None else f"{entry.rows:,}",
        figure(part.adjustment.level),
        figure(entry.mae_alone),
        "left out" if entry.left_out else figure(entry.errors.mae if entry.errors else None),
        "-" if entry.coverage is None else f"{entry.coverage:.0%}",
        "-" if entry.distance is None else f"{entry.distance:.2f}",
    )


def run_as_json(model: "LatencyModel", out: Path) -> dict[str, object]:
    training = model.training
    spent = {"epsilon": training.epsilon, "delta": training.delta} if training.epsilon else {}
    return {
        "model": str(out),
        "synthetic": model.synthetic,
        "target": model.schema.target.name,
        "unit": model.schema.target.unit,
        "features": model.schema.feature_names,
        "strategy": training.strategy,
        "secure": training.secure,
        "rounds": training.rounds,
        "held_out": training.held_out,
        "trained_at": training.trained_at,
        "period": training.period,
        "updates": training.updates,
        "horizon_seconds": model.schema.horizon_s,
        **spent,
        **(asdict(model.effort) if model.effort else {}),
        **_error_keys(model.errors),
        "no_better_than_constant": model.errors.no_better_than_constant,
        "left_out": [entry.name for entry in model.trust if entry.left_out],
        "slices": {name: _slice_as_json(part) for name, part in model.slices.items()},
    }


def _slice_as_json(part: "SlicePart") -> dict[str, object]:
    keys = ("rows", "incomplete_rows", "left_out", "mae_alone", "worse_than_alone", "distance")
    described = {key: getattr(part.trust, key) for key in keys}
    return _error_keys(part.trust.errors) | described | {"level": part.adjustment.level}


def _error_keys(errors: "Errors | None") -> dict[str, object]:
    keys = ("mae", "rmse", "r2", "coverage", "mae_constant", "mae_same_as_now")
    figures: dict[str, object] = {key: getattr(errors, key, None) for key in keys}
    return figures | {"test_rows": errors.rows if errors else 0}


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def in_unit(unit: str) -> str:
    return f", in {unit}" if unit else ""
