"""The whole of `fedslice access train`: rounds of training, saved as they go."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from fedslice.common.arguments import AnyPath, as_path
from fedslice.common.cluster import start_ray
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.envs.parts import build
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.federation.access.aggregation import Aggregation
from fedslice.policies.checkpoints import RUN_FILE, RUN_FORMAT, list_checkpoints, verify_checkpoint
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.evaluation import evaluate
from fedslice.policies.policy import Policy
from fedslice.policies.ppo.hyperparameters import PPOHyperparameters
from fedslice.policies.runs import Run, read_curve, save_progress

MAX_TRAINED_DEVICES = 50_000  # which take up to 6 GB

_VALIDATION_EPISODES = 4
_DEFAULT_VALIDATE_EVERY = 5  # rounds, on one episode
_MAX_SLOTS_VALIDATED_BY_DEFAULT = 1000  # a longer episode would outlast the rounds between


class Trainer(Protocol):
    """What learns: the RLlib Algorithm, or PPO."""

    stop_requested: bool

    @property
    def rounds(self) -> int: ...
    @property
    def slots_trained(self) -> int: ...
    @property
    def device_updates(self) -> int: ...
    @property
    def device_steps(self) -> int: ...

    def train_round(self) -> dict[str, float] | None:
        """Return the round's figures, or None if it stopped on request."""

    def policy(self) -> Policy: ...
    def save_to_path(self, folder: Path) -> None: ...
    def restore_from_path(self, folder: Path) -> None: ...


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


class RunnersLostError(UserError):
    """No runner answers. The algorithm is whole and can be saved."""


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
        Rounds between the curve's points on four validation episodes. By default it has points on
        one episode, after the first round and every fifth.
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
    check_run(run)
    planned = Run.load(out / RUN_FILE) if resume and RUN_FORMAT.own_files(out) else run
    rounds = rounds or planned.planned_rounds
    run = run.model_copy(update={"planned_rounds": rounds})
    with ExitStack() as stack:
        begin = stack.enter_context(run.claim(out, resume=resume, force=force))
        earlier = list_checkpoints(out)[-1:] if resume and RUN_FORMAT.own_files(out) else []
        for checkpoint in earlier:
            verify_checkpoint(checkpoint)
        trainer = stack.enter_context(_trainer(run, placement))
        begin()
        for checkpoint in earlier:
            trainer.restore_from_path(checkpoint)
        saver = _Saver(trainer, out)
        stack.enter_context(_stopping_on_interrupt(trainer))
        validator = _Validator(run.scenario, validate_every)
        seconds = _run_rounds(saver, rounds, save_every_s, validator, progress)
        done = (trainer.rounds, trainer.device_updates, trainer.device_steps)
        return TrainingResult(*done, seconds, saver.save())


def check_run(run: Run) -> None:
    """Refuse a user's network or aggregation that cannot be built, and a run too large to train."""
    settings = run.hyperparameters
    if run.scenario.devices > MAX_TRAINED_DEVICES:
        raise UserError(
            f"devices: at most {MAX_TRAINED_DEVICES:,} train together; a policy that is trained "
            "with fewer can be evaluated with more"
        )
    if isinstance(settings, Hyperparameters):
        build(settings.aggregation, Aggregation)
        if settings.network != "mlp":
            from fedslice.policies.ddqn.architecture import QNetwork

            build(settings.network, QNetwork)


@contextmanager
def _trainer(run: Run, placement: Placement) -> Iterator[Trainer]:
    if placement.resource and not placement.runners:
        raise UserError("`runner_resource` places remote runners: give `runners` as well")
    if isinstance(run.hyperparameters, PPOHyperparameters):
        if placement != Placement():
            raise UserError("ppo trains in this process, and takes no `address` or `runners`")
        from fedslice.policies.ddqn.threads import threads_for
        from fedslice.policies.ppo.trainer import PPOTrainer

        with threads_for(run.scenario.devices):
            yield PPOTrainer(run.scenario, run.hyperparameters, run.seed)
        return
    start_ray(placement.address)
    from fedslice.policies.ddqn.threads import threads_for
    from fedslice.policies.rllib.trainer import fdrl_trainer

    resources = {placement.resource: 0.01} if placement.resource else {}
    with threads_for(run.scenario.devices), fdrl_trainer(run, placement.runners, resources) as fdrl:
        yield fdrl


class _Saver:
    """Holds the learning curve, and saves it with each checkpoint."""

    def __init__(self, trainer: Trainer, out: Path) -> None:
        self.trainer, self._out = trainer, out
        self.curve: list[Any] = []
        if trainer.slots_trained:
            earlier = read_curve(out)
            self.curve = earlier[earlier["round"] <= trainer.rounds].to_dict("records")

    def save(self) -> Path:
        trainer, curve = self.trainer, pd.DataFrame(self.curve)
        return save_progress(self._out, trainer.slots_trained, curve, trainer.save_to_path)


class _Validator:
    def __init__(self, scenario: Scenario, every: int | None) -> None:
        self._simulator, self.every = Simulator(scenario), every

    def figures(self, trainer: Trainer) -> dict[str, float]:
        """Return the curve's columns of validation, if this round has them."""
        if self.every:
            count, is_due = _VALIDATION_EPISODES, trainer.rounds % self.every == 0
        else:
            count, is_due = 1, trainer.rounds == 1 or trainer.rounds % _DEFAULT_VALIDATE_EVERY == 0
            is_due &= self._simulator.scenario.slots <= _MAX_SLOTS_VALIDATED_BY_DEFAULT
        if not is_due:
            return {}
        episodes = episodes_for(Purpose.VALIDATION, count)
        means = evaluate(trainer.policy(), self._simulator, episodes).means()
        figures = {f"validation_{name}": means[name] for name in ("efficiency", "reward")}
        return figures | {"validation_episodes": count}


def _run_rounds(
    saver: _Saver,
    rounds: int,
    save_every_s: float,
    validator: _Validator,
    progress: Progress | None,
) -> float:
    trainer, seconds, saved_at = saver.trainer, 0.0, time.monotonic()
    if validator.every and not saver.curve:
        saver.curve.append({"round": 0, "slots": 0, **validator.figures(trainer)})
    while trainer.rounds < rounds:
        started, cpu_started = time.monotonic(), time.process_time()
        try:
            figures = trainer.train_round()
        except RunnersLostError as error:
            raise UserError(f"{error}; saved {saver.save()}, go on with `resume=True`") from error
        if figures is None:
            raise TrainingInterrupted(saver.save())
        seconds += time.monotonic() - started
        row = {"round": trainer.rounds, "slots": trainer.slots_trained, **figures}
        row["cpu_s"] = time.process_time() - cpu_started
        saver.curve.append(row | validator.figures(trainer))
        if progress:
            progress(trainer.rounds, rounds)
        if time.monotonic() - saved_at >= save_every_s:
            saver.save()
            saved_at = time.monotonic()
    return seconds


@contextmanager
def _stopping_on_interrupt(trainer: Trainer) -> Iterator[None]:
    """Ctrl-C or SIGTERM asks for a stop at the next whole fragment. A second one does not wait."""

    def ask_to_stop(*_: object) -> None:
        if trainer.stop_requested:
            raise KeyboardInterrupt
        trainer.stop_requested = True

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if may_handle else ()
    former = {number: signal.signal(number, ask_to_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
