"""Running a comparison: a Ray Tune trial for each method, size and seed."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import pandas as pd

from fedslice.common.cluster import require_resources, start_ray
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.common.tables import write_csv
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.report import write_report
from fedslice.policies.catalogue import open_policy, policy_class
from fedslice.policies.checkpoints import CURVE_FILE, find_policy_folder
from fedslice.policies.evaluation import Evaluation, evaluate
from fedslice.policies.evaluation.bound import reward_bound
from fedslice.policies.experiments.comparison import (
    BOUND,
    COMPARISON_FORMAT,
    CURVES_FILE,
    RESULTS_FILE,
    Comparison,
    Plan,
    Trial,
    learns,
    load_comparison,
)
from fedslice.policies.policy import Policy
from fedslice.policies.training import train

_POINTS_ON_A_CURVE = 10

#: Policy classes under their names in a plan. Ray sends them to the trials, even from a notebook.
PolicyClasses = Mapping[str, type[Policy]]


def compare(
    plan: Plan,
    out: Path,
    *,
    classes: PolicyClasses | None = None,
    address: str | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Run the trials that `out` still lacks, then write the tables, the figures and the report."""
    classes = classes or {}
    _check(plan, classes)
    with plan.claim(out, resume=resume, force=force) as begin:
        results = [f"{_trial_folder(trial)}/{RESULTS_FILE}" for trial in plan.trials()]
        COMPARISON_FORMAT.refuse_strangers(out, results)
        if missing := _missing_trials(plan, out) if resume else plan.trials():
            start_ray(address)
            require_resources({"CPU": 1}, "a trial")
        begin()
        if missing:
            _run_trials(plan, classes, missing, out.absolute(), progress)
        _gather(plan, out)
        comparison = load_comparison(out)
        with COMPARISON_FORMAT.writing(out, remove=()) as draft:
            write_report(comparison, draft)
    return comparison


def _check(plan: Plan, classes: PolicyClasses) -> None:
    for name, values in (("`methods`", plan.methods), ("`devices`", plan.devices)):
        if len(set(values)) < len(values):
            raise UserError(f"{name} names one of them twice")
    for trial in plan.trials():
        if learns(trial.method):
            plan.run_of(trial)
        elif trial.method == BOUND:
            Simulator(plan.scenario_of(trial))
    for method in plan.methods:
        if not learns(method) and method not in classes:
            policy_class(method)


def _trial_folder(trial: Trial) -> str:
    name = re.sub(r"[^\w.+=-]", "_", trial.method)
    part = f"seed{trial.seed}" if learns(trial.method) else f"from{trial.episodes[0]}"
    return f"trials/{name}-{trial.devices}-{part}"


def _missing_trials(plan: Plan, out: Path) -> list[Trial]:
    own = COMPARISON_FORMAT.own_files(out)
    results = {trial: f"{_trial_folder(trial)}/{RESULTS_FILE}" for trial in plan.trials()}
    return [trial for trial, name in results.items() if not (name in own and (out / name).exists())]


def run_trial(plan: Plan, classes: PolicyClasses, trial: Trial, scratch: Path) -> Path:
    """Train if need be, evaluate, and return a folder of the results, curve and policy."""
    kept = scratch / "kept"
    kept.mkdir()
    scenario, name = plan.scenario_of(trial), trial.method
    if learns(trial.method):
        from fedslice.policies.ddqn.stored import StoredPolicy

        run, rounds = plan.run_of(trial)
        every = max(rounds // _POINTS_ON_A_CURVE, 1)
        train(run, scratch / "run", rounds, save_every_s=float("inf"), validate_every=every)
        with StoredPolicy.load(find_policy_folder(scratch / "run")).writing(kept) as draft:
            (scratch / "run" / CURVE_FILE).rename(draft / CURVE_FILE)
        scenario, name = run.scenario, str(kept)

    simulator = Simulator(scenario)
    tests = [Episode(Purpose.TEST, plan.seed, number) for number in trial.episodes]
    if trial.method == BOUND:
        rows = pd.DataFrame({BOUND: [reward_bound(simulator, test) for test in tests]})
    else:
        ready = open_policy(classes.get(name, name), simulator)
        rows = evaluate(ready.policy, simulator, tests).episodes
        rows["tuned"] = " ".join(f"{key}={value}" for key, value in ready.tuned.items())
    rows.insert(0, "episode", list(trial.episodes))
    rows.to_csv(kept / RESULTS_FILE, index=False)
    return kept


class _TrialWriter:
    """An actor beside the driver, so that trials on other nodes need no shared disk."""

    def store(self, plan: Plan, out: Path, files: dict[str, bytes]) -> None:
        plan.check_inputs(out)  # a file that was edited meanwhile would mix two networks
        COMPARISON_FORMAT.write(out, files, remove=())


def _run_trials(
    plan: Plan, classes: PolicyClasses, missing: list[Trial], out: Path, progress: Progress | None
) -> None:
    import ray
    from ray import tune
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from fedslice.scripts.workflows.tune_driver import cause_of, fit_quietly, reporting

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    writer_class: Any = ray.remote(_TrialWriter)
    writer = writer_class.options(num_cpus=0, scheduling_strategy=here).remote()
    start = Path.cwd()

    def trainable(config: dict[str, int]) -> None:
        trial = missing[config["trial"]]
        # Tune moves to a folder of its own, where a user's policy would miss its files.
        with tempfile.TemporaryDirectory() as scratch, chdir(start if start.is_dir() else scratch):
            kept = run_trial(plan, classes, trial, Path(scratch))
            files = {
                f"{_trial_folder(trial)}/{file.name}": file.read_bytes() for file in kept.iterdir()
            }
        ray.get(writer.store.remote(plan, out, files))

    def count() -> tuple[int, int]:
        total = len(plan.trials())
        return total - len(_missing_trials(plan, out)), total

    with tempfile.TemporaryDirectory() as logs:
        tuner = tune.Tuner(
            trainable,
            param_space={"trial": tune.grid_search(range(len(missing)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=logs, verbose=0, callbacks=reporting(progress, lambda _: count())
            ),
        )
        results = fit_quietly(tuner)
        for result in results:
            if result.error and result.config:
                trial = missing[result.config["trial"]]
                raise UserError(
                    f"{trial.method} at {trial.devices} devices failed; the finished trials are "
                    f"kept for `resume=True`. {cause_of(result.error)}"
                )
    if _missing_trials(plan, out):
        raise KeyboardInterrupt  # which Tune caught, to stop its trials


def _gather(plan: Plan, out: Path) -> None:
    folders = {trial: out / _trial_folder(trial) for trial in plan.trials()}

    def stacked(name: str, trials: list[Trial]) -> pd.DataFrame:
        COMPARISON_FORMAT.verify(out, [f"{_trial_folder(trial)}/{name}" for trial in trials])
        keys = ["method", "devices", "seed"]
        tables = [
            pd.read_csv(folders[trial] / name).assign(**{key: getattr(trial, key) for key in keys})
            for trial in trials
        ]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=keys)
        return table[[*keys, *table.columns.drop(keys)]]

    bounds = stacked(RESULTS_FILE, [trial for trial in folders if trial.method == BOUND])
    results = stacked(RESULTS_FILE, [trial for trial in folders if trial.method != BOUND])
    own_bounds = results.merge(bounds, "left", on=["devices", "episode"])[BOUND].to_numpy()
    curves = stacked(CURVE_FILE, [trial for trial in folders if learns(trial.method)])
    with COMPARISON_FORMAT.writing(out, remove=()) as draft:
        write_csv(Evaluation(results).against(own_bounds).episodes, draft / RESULTS_FILE)
        write_csv(curves, draft / CURVES_FILE)
