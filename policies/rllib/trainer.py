"""The Algorithm as `train` drives it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fedslice.policies.policy import Policy
from fedslice.policies.rllib.algorithm import FDRL, RoundInterruptedError
from fedslice.policies.rllib.config import FDRLConfig
from fedslice.policies.runs import Run


class FDRLTrainer:
    def __init__(self, algorithm: FDRL) -> None:
        self.algorithm = algorithm

    @property
    def stop_requested(self) -> bool:
        return self.algorithm.stop_requested

    @stop_requested.setter
    def stop_requested(self, value: bool) -> None:
        self.algorithm.stop_requested = value

    @property
    def rounds(self) -> int:
        return int(self.algorithm.iteration)

    @property
    def slots_trained(self) -> int:
        return self.algorithm.learner.slots_trained

    @property
    def device_updates(self) -> int:
        return self.algorithm.learner.device_updates

    @property
    def device_steps(self) -> int:
        return self.algorithm.device_steps

    def train_round(self) -> dict[str, float] | None:
        try:
            result = self.algorithm.train()  # type: ignore[no-untyped-call]
        except RoundInterruptedError:
            return None
        return {
            "efficiency": result["env_runners"].get("efficiency"),
            "served_devices": result["env_runners"].get("served_devices"),
            "td_loss": result["learners"]["default_policy"]["td_loss"],
            **result["federation"],
        }

    def policy(self) -> Policy:
        self.algorithm.push_weights()
        policy: Policy = self.algorithm.env_runner_group.local_env_runner.policy
        return policy

    def save_to_path(self, folder: Path) -> None:
        self.algorithm.save_to_path(folder)

    def restore_from_path(self, folder: Path) -> None:
        self.algorithm.restore_from_path(folder)


@contextmanager
def fdrl_trainer(run: Run, runners: int, resources: Mapping[str, float]) -> Iterator[FDRLTrainer]:
    """Build the run's Algorithm with so many remote runners, and stop it after the block."""
    config = FDRLConfig.for_run(run).env_runners(
        num_env_runners=runners, custom_resources_per_env_runner=dict(resources)
    )
    algorithm = FDRL(config)
    try:
        yield FDRLTrainer(algorithm)
    finally:
        algorithm.stop()  # type: ignore[no-untyped-call]
