"""Running a sweep: Ray Tune over the algorithm's settings."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedslice.common.cluster import require_resources, start_ray
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.common.tables import write_csv
from fedslice.envs.simulator import Simulator
from fedslice.policies.experiments.sweep import (
    EXPERIMENT,
    SWEEP_FORMAT,
    TABLE_FILE,
    TUNER_FILE,
    Sweep,
    is_scenario_key,
)
from fedslice.policies.runs import plan_run
from fedslice.policies.training import check_run

if TYPE_CHECKING:
    from ray.tune import Tuner

_ROUNDS_BETWEEN_SAVES = 5


def run_sweep(
    sweep: Sweep,
    out: Path,
    *,
    address: str | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return a row for each trial, best first, scored on validation episodes.

    On a cluster of several machines, `out` must be on a disk that they share, as Tune requires.
    """
    Simulator(sweep.scenario)
    check_run(plan_run(sweep.scenario, sweep.train))
    with sweep.claim(out, resume=resume, force=force) as begin:
        start_ray(address)
        require_resources({"CPU": 1 + sweep.runners}, f"a trial with {sweep.runners} runners")
        from fedslice.scripts.workflows.tune_driver import cause_of, fit_quietly

        begin()
        results = fit_quietly(_tuner(sweep, out.absolute(), resume, progress))
        if results.errors:
            error = results.errors[0]
            raise UserError(f"a trial failed; go on with `resume=True`. {cause_of(error)}")
        if results.num_terminated < _trial_count(sweep):
            raise KeyboardInterrupt  # which Tune caught, to save its state
        sweep.check_inputs(out)
        table = pd.DataFrame([_row(sweep, result) for result in results])
        table = _ranked(sweep, table)
        with SWEEP_FORMAT.writing(out, remove=()) as draft:
            write_csv(table, draft / TABLE_FILE)
    return table


def _ranked(sweep: Sweep, table: pd.DataFrame) -> pd.DataFrame:
    """Rank settings by their mean over the seeds, so that a lucky seed does not win."""
    order = ["rounds", sweep.metric]
    if "seed" in sweep.search:
        settings = table[[_column(name) for name in sweep.search if name != "seed"]]
        groups = table.groupby([*(settings[name].astype(str) for name in settings), "rounds"])
        table.insert(1, "mean_over_seeds", groups[sweep.metric].transform("mean"))
        order.insert(1, "mean_over_seeds")
    return table.sort_values(order, ascending=False, ignore_index=True)


def _column(name: str) -> str:
    return "scenario.reward" if name == "reward" else name  # which is a metric too


def _trial_count(sweep: Sweep) -> int:
    return sweep.samples * math.prod(len(each.grid or [0]) for each in sweep.search.values())


def _row(sweep: Sweep, result: Any) -> dict[str, Any]:
    return {
        sweep.metric: result.metrics["evaluation"]["env_runners"][sweep.metric],
        "rounds": result.metrics["training_iteration"],
        **{
            _column(name): (
                result.config["env_config"] if is_scenario_key(name) else result.config
            )[name]
            for name in sweep.search
        },
        "trial": result.path,
    }


def _search_space(sweep: Sweep) -> dict[str, Any]:
    from ray import tune

    from fedslice.policies.rllib import FDRLConfig

    draw: dict[str, Callable[[list[Any]], Any]] = {
        "grid": tune.grid_search,
        "choice": tune.choice,
        "uniform": lambda ends: tune.uniform(*ends),
        "loguniform": lambda ends: tune.loguniform(*ends),
    }
    varied = {name: draw[each.way()[0]](sweep.values(name)) for name, each in sweep.search.items()}
    run = plan_run(sweep.scenario, sweep.train, seed=sweep.seed)
    changes = {name: varied.pop(name) for name in sweep.search if is_scenario_key(name)}
    config = FDRLConfig.for_run(run).environment(env_config=changes)
    config.debugging(seed=varied.pop("seed", sweep.seed))
    config.training(**varied).evaluation(evaluation_interval=1)
    config.env_runners(num_env_runners=sweep.runners)
    return dict(config.to_dict())


def _tuner(sweep: Sweep, out: Path, resume: bool, progress: Progress | None) -> "Tuner":
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search import BasicVariantGenerator

    from fedslice.policies.rllib import FDRL
    from fedslice.scripts.workflows.tune_driver import migrated_tuner, reporting

    experiment = str(out / EXPERIMENT)
    if resume and tune.Tuner.can_restore(experiment):
        SWEEP_FORMAT.write(out, {TUNER_FILE: migrated_tuner(out / TUNER_FILE)}, remove=())
        return tune.Tuner.restore(
            experiment, FDRL, resume_errored=True, param_space=_search_space(sweep)
        )
    scheduler: Any = sweep.asha and ASHAScheduler(
        max_t=sweep.rounds,
        grace_period=min(sweep.asha.grace_rounds, sweep.rounds),
        reduction_factor=sweep.asha.reduction_factor,
    )

    def count(trials: list[Any]) -> tuple[int, int]:
        return sum(trial.is_finished() for trial in trials), _trial_count(sweep)

    return tune.Tuner(
        FDRL,
        param_space=_search_space(sweep),
        tune_config=tune.TuneConfig(
            metric=f"evaluation/env_runners/{sweep.metric}",
            mode="max",
            num_samples=sweep.samples,
            scheduler=scheduler,
            search_alg=BasicVariantGenerator(
                random_state=sweep.seed,
                constant_grid_search="seed" in sweep.search,  # each seed gets the same draws
            ),
            trial_dirname_creator=lambda trial: f"trial_{trial.trial_id}",
        ),
        run_config=tune.RunConfig(
            name=EXPERIMENT,
            storage_path=str(out),
            stop={"training_iteration": sweep.rounds},
            checkpoint_config=tune.CheckpointConfig(
                num_to_keep=2, checkpoint_frequency=_ROUNDS_BETWEEN_SAVES, checkpoint_at_end=True
            ),
            verbose=0,
            callbacks=reporting(progress, count),
        ),
    )
