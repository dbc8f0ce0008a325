"""The whole of `fedslice access train`: rounds of RLlib training, saved as they go."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedslice.common.arguments import AnyPath, as_path
from fedslice.common.cluster import start_ray
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.envs.simulator import Simulator
from fedslice.policies.checkpoints import RUN_FILE, RUN_FORMAT, list_checkpoints, verify_checkpoint
from fedslice.policies.runs import Run, read_curve, save_progress

if TYPE_CHECKING:
    from fedslice.policies.rllib import FDRL


@dataclass(frozen=True)
class Placement:
    """Where sampling runs. With no remote runners it shares the learner's process."""

    address: str | None = None
    runners: int = 0
    resource: str | None = None  # a custom resource of the nodes that may host runners


@dataclass(frozen=True)
class TrainingResult:
    rounds: int  # these three count the whole run, earlier parts included
    device_updates: int
    device_steps: int
    train_seconds: float  # of this call, without starting Ray or saving
    checkpoint: Path


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C ended the run, after it was saved to the checkpoint that this names."""


def train(
    run: Run,
    out: AnyPath,
    rounds: int | None = None,
    *,
    placement: Placement = Placement(),
    resume: bool = False,
    force: bool = False,
    save_every_s: float = 30,
    validate_every: int | None = None,
    progress: Progress | None = None,
) -> TrainingResult:
    """Train until the run has `rounds` rounds in all; by default, as many as were planned for it.

    A resumed run ends as an unbroken one does.

    Parameters
    ----------
    run
        The scenario, the settings and the seed, as `plan_run` gives them.
    out
        The folder for the description, the learning curve and the last few checkpoints.
    rounds
        Federated rounds, those of earlier calls included.
    placement
        The Ray cluster, and the remote runners on it.
    resume, force
        Go on with the run in `out`, or replace it.
    save_every_s
        Seconds between checkpoints.
    validate_every
        Rounds between the curve's points of efficiency on validation episodes.
    progress
        Called after each round.

    Returns
    -------
    TrainingResult
        The work done, and the last checkpoint.

    Raises
    ------
    UserError
        If `out` is taken, damaged or from other settings, or the runners are lost.
    TrainingInterrupted
        After Ctrl-C, once the run is saved.
    """
    out = as_path("out", out)
    Simulator(run.scenario)  # refuses a bad scenario before Ray takes seconds to start
    planned = Run.load(out / RUN_FILE) if resume and RUN_FORMAT.own_files(out) else run
    rounds = rounds or planned.planned_rounds
    run = run.model_copy(update={"planned_rounds": rounds})
    with ExitStack() as stack:
        begin = stack.enter_context(run.claim(out, resume=resume, force=force))
        earlier = list_checkpoints(out)[-1:] if resume and RUN_FORMAT.own_files(out) else []
        for checkpoint in earlier:
            verify_checkpoint(checkpoint)
        algorithm = stack.enter_context(_algorithm(run, placement))
        begin()
        for checkpoint in earlier:
            algorithm.restore_from_path(checkpoint)
        saver = _Saver(algorithm, out)
        stack.enter_context(_stopping_on_interrupt(algorithm))
        seconds = _run_rounds(saver, rounds, save_every_s, validate_every, progress)
        done = (algorithm.iteration, algorithm.learner.device_updates, algorithm.device_steps)
        return TrainingResult(*done, seconds, saver.save())


@contextmanager
def _algorithm(run: Run, placement: Placement) -> Iterator["FDRL"]:
    if placement.resource and not placement.runners:
        raise UserError("`runner_resource` places remote runners: give `runners` as well")
    start_ray(placement.address)
    from fedslice.policies.ddqn.threads import threads_for
    from fedslice.policies.rllib import FDRL, FDRLConfig

    config = FDRLConfig.for_run(run).env_runners(
        num_env_runners=placement.runners,
        custom_resources_per_env_runner={placement.resource: 0.01} if placement.resource else {},
    )
    with threads_for(run.scenario.devices):
        algorithm = FDRL(config)
        try:
            yield algorithm
        finally:
            algorithm.stop()  # type: ignore[no-untyped-call]


class _Saver:
    """Holds the learning curve, and saves it with each checkpoint."""

    def __init__(self, algorithm: "FDRL", out: Path) -> None:
        self.algorithm, self._out = algorithm, out
        self.curve: list[Any] = []
        if algorithm.learner.slots_trained:
            earlier = read_curve(out)
            self.curve = earlier[earlier["round"] <= algorithm.iteration].to_dict("records")

    def save(self) -> Path:
        slots = self.algorithm.learner.slots_trained
        return save_progress(
            self._out, slots, pd.DataFrame(self.curve), self.algorithm.save_to_path
        )


def _run_rounds(
    saver: _Saver,
    rounds: int,
    save_every_s: float,
    validate_every: int | None,
    progress: Progress | None,
) -> float:
    from fedslice.policies.rllib.algorithm import RoundInterruptedError, RunnersLostError

    algorithm, seconds, saved_at = saver.algorithm, 0.0, time.monotonic()
    if validate_every and not saver.curve:
        saver.curve.append({"round": 0, "slots": 0, **_validation(algorithm)})
    while algorithm.iteration < rounds:
        started = time.monotonic()
        try:
            result = algorithm.train()  # type: ignore[no-untyped-call]
        except RoundInterruptedError:
            raise TrainingInterrupted(saver.save()) from None
        except RunnersLostError as error:
            raise UserError(f"{error}; saved {saver.save()}, go on with `resume=True`") from error
        seconds += time.monotonic() - started
        row = _curve_row(result, algorithm.learner.slots_trained)
        if validate_every and algorithm.iteration % validate_every == 0:
            row |= _validation(algorithm)
        saver.curve.append(row)
        if progress:
            progress(algorithm.iteration, rounds)
        if time.monotonic() - saved_at >= save_every_s:
            saver.save()
            saved_at = time.monotonic()
    return seconds


def _validation(algorithm: "FDRL") -> dict[str, float]:
    return {"validation_efficiency": algorithm.evaluate()["env_runners"]["efficiency"]}


def _curve_row(result: dict[str, Any], slots: int) -> dict[str, float]:
    return {
        "round": result["training_iteration"],
        "slots": slots,
        "efficiency": result["env_runners"].get("efficiency"),
        "served_devices": result["env_runners"].get("served_devices"),
        "td_loss": result["learners"]["default_policy"]["td_loss"],
        **result["federation"],
    }


@contextmanager
def _stopping_on_interrupt(algorithm: "FDRL") -> Iterator[None]:
    """Ctrl-C or SIGTERM asks for a stop at the next whole fragment. A second one does not wait."""

    def ask_to_stop(*_: object) -> None:
        if algorithm.stop_requested:
            raise KeyboardInterrupt
        algorithm.stop_requested = True

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if may_handle else ()
    former = {number: signal.signal(number, ask_to_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
