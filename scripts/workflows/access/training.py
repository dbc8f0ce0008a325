"""Training the devices' networks, and exporting one of them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fedslice.common.arguments import AnyPath, as_path, as_seed, as_whole_number
from fedslice.common.display import Displayable
from fedslice.common.progress import Progress, note
from fedslice.envs.loading import ScenarioSource
from fedslice.policies.checkpoints import find_policy_folder
from fedslice.policies.ddqn.hyperparameters import PAPER_SCENARIO
from fedslice.policies.runs import plan_run, read_curve
from fedslice.policies.training import Placement, TrainingInterrupted, TrainingResult, train
from fedslice.scripts.workflows.access.scenarios import (
    Overrides,
    all_changes,
    as_settings,
    chosen_scenario,
)

_ROUNDS_SHOWN = 5


@dataclass(frozen=True, repr=False)
class AccessRun(Displayable, TrainingResult):
    """What `train_access` returns. Any function that takes a policy takes this.

    Attributes
    ----------
    rounds, device_updates, device_steps
        The work of the whole run, including that before a resume.
    train_seconds
        The time that this call trained for, without starting Ray or saving.
    checkpoint, folder
        The newest checkpoint, and the run's folder that holds it.
    curve
        A DataFrame with a row for each round.
    """

    @property
    def folder(self) -> Path:
        return self.checkpoint.parent

    @property
    def curve(self) -> pd.DataFrame:
        return read_curve(self.folder)

    def _display(self) -> tuple[str, pd.DataFrame | None]:
        text = f"{self.rounds} rounds and {self.device_updates:,} device updates, in {self.folder}"
        if not self.checkpoint.exists():
            return f"{text} (since removed)", None
        curve = self.curve.set_index("round").loc[: self.rounds]
        last = curve.filter(["efficiency", "served_devices", "td_loss", "entropy"]).tail(
            _ROUNDS_SHOWN
        )
        return f"{text}\nThe last rounds, while exploring:", last


def train_access(
    scenario: ScenarioSource = "paper",
    *,
    out: AnyPath,
    method: str = "fdrl",
    rounds: int | None = None,
    hyperparameters: Overrides = None,
    preset: str | None = None,
    sealed: bool = False,
    seed: int = 0,
    resume: bool = False,
    force: bool = False,
    save_every: float = 30,
    address: str | None = None,
    runners: int = 0,
    runner_resource: str | None = None,
    progress: Progress | None = None,
    overrides: Overrides = None,
    **keys: Any,
) -> AccessRun:
    """Train every device's network on RLlib, and save the run. This starts Ray.

    Parameters
    ----------
    scenario, overrides, **keys
        The scenario and changes to it, as for `access_scenario`.
    out
        The folder for the checkpoints and the learning curve.
    method
        "fdrl", "fdrl-priced", "hdrl", "dac" or "cac"; or the baseline "ppo", which needs no Ray.
    rounds
        Federated rounds in all. By default 30, or what a resumed run had planned.
    hyperparameters
        Changes to the training, as in ``{"gamma": 0.8}``. "network" takes a `QNetwork` of your
        own, and "aggregation" an `Aggregation`.
    preset
        "paper" trains with the paper's literal settings.
    sealed
        Encrypt the devices' reports, and mask their weights in the sum.
    seed
        Makes the run repeatable.
    resume, force
        Go on from the run that `out` holds, or replace it.
    save_every
        Seconds between checkpoints.
    address
        The Ray cluster to join, as for `start_ray`. By default RAY_ADDRESS, or else a private Ray.
    runners, runner_resource
        How many remote environment runners to use, and a resource that their nodes must have.
    progress
        Called with the rounds done and the rounds in all.

    Returns
    -------
    AccessRun
        The work done, the checkpoint and the learning curve.

    Raises
    ------
    UserError
        If a setting is invalid, or `out` holds results and neither `resume` nor `force` is set.
    KeyboardInterrupt
        After Ctrl-C, once the run is saved.

    Examples
    --------
    >>> fedslice.train_access("paper", devices=6, rounds=2, out="runs/small").rounds
    2
    """
    settings: dict[str, Any] = {"method": method} | ({"sealed": sealed} if sealed else {})
    settings |= as_settings("hyperparameters", hyperparameters)
    changes = all_changes(overrides, keys)
    run = plan_run(
        chosen_scenario(scenario, overrides, keys),
        settings,
        seed=as_seed(seed),
        preset=preset,
        keep={key: value for key, value in changes.items() if key in PAPER_SCENARIO},
    )
    try:
        result = train(
            run,
            as_path("out", out),
            None if rounds is None else as_whole_number("rounds", rounds, 1),
            placement=Placement(address, as_whole_number("runners", runners, 0), runner_resource),
            resume=resume,
            force=force,
            save_every_s=save_every,
            progress=progress,
        )
    except TrainingInterrupted as interruption:
        note(f"interrupted; saved {interruption}, go on with `resume=True`")
        raise
    return AccessRun(**asdict(result))


def export_access(
    policy: AnyPath | TrainingResult,
    *,
    out: AnyPath,
    device: int | None = None,
    service: str | None = None,
) -> Path:
    """Write one trained network as plain torch layers, and as a policy of its own.

    Parameters
    ----------
    policy
        What `train_access` returned, or the folder of a run, a trial or a checkpoint.
    out
        A new folder. Its `module.safetensors` loads into a `torch.nn.Sequential`.
    device, service
        Whose network to write: one device's, or one service type's. Give one of the two.

    Returns
    -------
    Path
        `out`, which any function that takes a policy takes.

    Raises
    ------
    UserError
        If the policy is damaged or has no such network, or `out` exists.
    """
    from fedslice.policies.ddqn.stored import StoredPolicy  # importing torch takes seconds

    source = policy.checkpoint if isinstance(policy, TrainingResult) else as_path("policy", policy)
    folder = as_path("out", out)
    if device is not None:
        device = as_whole_number("device", device, 0)
    StoredPolicy.load(find_policy_folder(source)).export(folder, device=device, service=service)
    return folder
