"""One trial of a comparison: made ready beside the driver, and carried out anywhere."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedslice.common.errors import UserError, naming_key
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.policies.catalogue import (
    PolicySource,
    digest_of,
    load_trained,
    open_policy,
    policy_class,
)
from fedslice.policies.checkpoints import CURVE_FILE
from fedslice.policies.evaluation import evaluate
from fedslice.policies.evaluation.bound import reward_bound
from fedslice.policies.experiments.comparison import (
    BOUND,
    COMPARISON_FORMAT,
    DEVICES_FILE,
    RESULTS_FILE,
    Plan,
    Trial,
)
from fedslice.policies.policy import Policy
from fedslice.policies.runs import Run
from fedslice.policies.training import check_run, train

_POINTS_ON_A_CURVE = 10

#: Classes and objects under their names in a plan. Ray sends them along, even from a notebook.
OwnPolicies = Mapping[str, type[Policy] | Policy]


@dataclass(frozen=True)
class Job:
    """A trial's whole input. With neither a run nor a policy, it works out the bound."""

    scenario: Scenario
    tests: list[Episode]
    policy: PolicySource | None = None
    run: Run | None = None
    rounds: int = 0
    digest: str | None = None  # of the policy's weights as the plan found them, if it is a folder


def prepare_jobs(plan: Plan, own: OwnPolicies, trials: list[Trial]) -> list[Job]:
    """Return each trial's job, having refused what would fail in it."""
    jobs, checked = [], set()
    for trial in trials:
        method, scenario = trial.method, plan.scenario_of(trial)
        tests = [Episode(Purpose.TEST, plan.seed, number) for number in trial.episodes]
        if plan.learns(method):
            run, rounds = plan.run_of(trial)
            job = Job(run.scenario, tests, run=run, rounds=rounds)
        else:
            policy = None if method == BOUND else own.get(method, plan.definition(method))
            job = Job(scenario, tests, policy, digest=plan.trained.get(method))
        if repr(job.scenario) not in checked:
            Simulator(job.scenario)
        if method not in checked:
            with naming_key(method):
                if job.run:
                    check_run(job.run)
                elif isinstance(job.policy, str) and method not in plan.trained:
                    policy_class(job.policy)
        checked |= {repr(job.scenario), method}
        jobs.append(job)
    return jobs


def carry_out(job: Job) -> dict[str, bytes]:
    """Train if need be, evaluate, and return the files of the results, the curve and the policy."""
    with tempfile.TemporaryDirectory() as scratch:
        kept = _carry_out_in(job, Path(scratch))
        return {file.name: file.read_bytes() for file in kept.iterdir()}


def _carry_out_in(job: Job, scratch: Path) -> Path:
    kept, policy = scratch / "kept", job.policy
    kept.mkdir()
    if job.run:
        every = max(job.rounds // _POINTS_ON_A_CURVE, 1)
        train(job.run, scratch / "run", job.rounds, save_every_s=float("inf"), validate_every=every)
        with load_trained(scratch / "run").writing(kept) as draft:
            (scratch / "run" / CURVE_FILE).rename(draft / CURVE_FILE)
        policy = kept

    simulator, numbers = Simulator(job.scenario), [test.number for test in job.tests]
    if policy is None:
        rows = pd.DataFrame({BOUND: [reward_bound(simulator, test) for test in job.tests]})
    else:
        ready = open_policy(policy, simulator)
        if job.digest and digest_of(Path(str(policy))) != job.digest:
            raise UserError(f"{policy} was trained anew or further since the comparison began")
        evaluation = evaluate(ready.policy, simulator, job.tests)
        tuned = " ".join(f"{key}={value}" for key, value in ready.tuned.items())
        rows = evaluation.episodes.assign(tuned=tuned, protocol=ready.policy.protocol)
        devices = evaluation.devices.assign(episode=lambda own: own["episode"] + numbers[0])
        devices.to_csv(kept / DEVICES_FILE, index=False, float_format="%.5g")
    rows.insert(0, "episode", numbers)
    rows.to_csv(kept / RESULTS_FILE, index=False)
    return kept


class TrialWriter:
    """An actor beside the driver, so that trials on other nodes need no shared disk."""

    def store(self, plan: Plan, trial: Trial, out: Path, files: dict[str, bytes]) -> None:
        plan.check_inputs(out)  # a file that was edited meanwhile would mix two networks
        named = {f"{plan.folder_of(trial)}/{name}": content for name, content in files.items()}
        COMPARISON_FORMAT.write(out, named, remove=())
