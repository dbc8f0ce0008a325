"""Running a comparison: a Ray Tune trial for each method, value of the swept key and seed."""

import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from fedslice.common.cluster import on_this_node, require_resources, start_ray
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.common.tables import write_csv
from fedslice.explain.access.report import write_report
from fedslice.policies.checkpoints import CURVE_FILE
from fedslice.policies.evaluation import Evaluation
from fedslice.policies.experiments.comparison import (
    BOUND,
    COMPARISON_FORMAT,
    CURVES_FILE,
    DEVICES_FILE,
    RESULTS_FILE,
    Comparison,
    Plan,
    Trial,
    load_comparison,
)
from fedslice.policies.experiments.trials import (
    Job,
    OwnPolicies,
    TrialWriter,
    carry_out,
    prepare_jobs,
)


def compare(
    plan: Plan,
    out: Path,
    *,
    own: OwnPolicies | None = None,
    address: str | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Run the trials that `out` still lacks, then write the tables, the figures and the report."""
    resumes = resume and bool(COMPARISON_FORMAT.own_files(out))
    _check(plan)
    if resumes:
        _check(plan := plan.continuing(out))
    else:  # a resume must repeat the settings, whichever methods it adds
        plan.check_settings()
    missing = plan.missing_trials(out) if resumes else plan.trials()
    jobs = dict(zip(missing, prepare_jobs(plan, own or {}, missing), strict=True))
    with plan.claim(out, resume=resume, force=force) as begin:
        results = [f"{plan.folder_of(trial)}/{RESULTS_FILE}" for trial in plan.trials()]
        COMPARISON_FORMAT.refuse_strangers(out, [*results, DEVICES_FILE])
        if jobs:
            start_ray(address)
            require_resources({"CPU": 1}, "a trial")
        begin()
        if jobs:
            _run_trials(plan, jobs, out.absolute(), progress)
        _gather(plan, out)
        comparison = load_comparison(out, with_devices=True)
        with COMPARISON_FORMAT.writing(out, remove=()) as draft:
            write_report(comparison, draft)
    return comparison


def _check(plan: Plan) -> None:
    values = plan.over.values if plan.over else plan.devices
    if len(plan.points) < len(values):
        raise UserError(f"{'`over`' if plan.over else '`devices`'} names one of them twice")
    if len(set(plan.methods)) < len(plan.methods) or BOUND in plan.methods:
        raise UserError(f"`methods` names one of them twice, or one '{BOUND}'; give it a label")
    ((folder, count),) = Counter(
        plan.folder_of(each).lower() for each in plan.trials()
    ).most_common(1)
    if count > 1:
        raise UserError(f"two trials would share {folder}; give the methods other labels")


def _run_trials(plan: Plan, jobs: dict[Trial, Job], out: Path, progress: Progress | None) -> None:
    import ray
    from ray import tune

    from fedslice.scripts.workflows.tune_driver import cause_of, fit_quietly, reporting

    writer_class: Any = ray.remote(TrialWriter)
    writer = writer_class.options(num_cpus=0, scheduling_strategy=on_this_node()).remote()
    start, trials = Path.cwd(), list(jobs)
    # Each trial unpickles its own job, so that no policy object carries anything over to the next.
    stored = [ray.put(job) for job in jobs.values()]

    def trainable(config: dict[str, int]) -> None:
        # Tune moves to a folder of its own, where a user's policy would miss its files.
        with chdir(start if start.is_dir() else Path.cwd()):
            files = carry_out(ray.get(stored[config["trial"]]))
        ray.get(writer.store.remote(plan, trials[config["trial"]], out, files))

    def count() -> tuple[int, int]:
        total = len(plan.trials())
        return total - len(plan.missing_trials(out)), total

    with tempfile.TemporaryDirectory() as logs:
        tuner = tune.Tuner(
            trainable,
            param_space={"trial": tune.grid_search(range(len(trials)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=logs, verbose=0, callbacks=reporting(progress, lambda _: count())
            ),
        )
        results = fit_quietly(tuner)
        for result in results:
            if result.error and result.config:
                trial = trials[result.config["trial"]]
                raise UserError(
                    f"{trial.method} at {plan.describe(trial.point)} failed; the finished trials "
                    f"are kept for `resume=True`. {cause_of(result.error)}"
                )
    if plan.missing_trials(out):
        raise KeyboardInterrupt  # which Tune caught, to stop its trials


def _gather(plan: Plan, out: Path) -> None:
    keys = list(dict.fromkeys(["method", plan.axis, "devices", "seed"]))

    def stacked(name: str, trials: list[Trial]) -> pd.DataFrame:
        COMPARISON_FORMAT.verify(out, [f"{plan.folder_of(trial)}/{name}" for trial in trials])
        tables = [
            pd.read_csv(out / plan.folder_of(trial) / name).assign(
                **{"devices": plan.devices[0], plan.axis: trial.point},
                method=trial.method,
                seed=trial.seed,
            )
            for trial in trials
        ]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=keys)
        return table[[*keys, *table.columns.drop(keys)]]

    played = [trial for trial in plan.trials() if trial.method != BOUND]
    bounds = stacked(RESULTS_FILE, [trial for trial in plan.trials() if trial.method == BOUND])
    results = stacked(RESULTS_FILE, played)
    own_bounds = results.merge(bounds, "left", on=[plan.axis, "episode"])[BOUND].to_numpy()
    curves = stacked(CURVE_FILE, [trial for trial in played if plan.learns(trial.method)])
    own = COMPARISON_FORMAT.own_files(out)  # a trial of format 1 has no table of devices
    devices = stacked(
        DEVICES_FILE, [each for each in played if f"{plan.folder_of(each)}/{DEVICES_FILE}" in own]
    )
    with COMPARISON_FORMAT.writing(out, remove=()) as draft:
        write_csv(Evaluation(results).against(own_bounds).episodes, draft / RESULTS_FILE)
        write_csv(curves, draft / CURVES_FILE)
        write_csv(devices, draft / DEVICES_FILE)
