"""Federated double DQN for access control, as an RLlib Algorithm."""

import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import concat_samples
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS

from fedslice.common.cluster import require_resources, start_ray
from fedslice.common.errors import UserError
from fedslice.common.storage import holds_something
from fedslice.envs import rllib as registry
from fedslice.federation.access.radio_map import RadioMap
from fedslice.policies.checkpoints import POLICY_FORMAT, find_policy_folder, verify_checkpoint
from fedslice.policies.ddqn.stored import PolicyCard, StoredPolicy
from fedslice.policies.rllib.config import FDRLConfig
from fedslice.policies.rllib.learner import VALID, StackedLearner
from fedslice.policies.rllib.remote import downloaded, locate, uploading
from fedslice.policies.rllib.runner import RADIO_MAP, BatchedRunner
from fedslice.policies.training import RunnersLostError

_Answer = TypeVar("_Answer")
_RUNNER_PATIENCE_S = 25
_log = logging.getLogger(__name__)


class RoundInterruptedError(Exception):
    """`stop_requested` was set. The algorithm is whole: save it, or call `train()` to go on."""


class FDRL(Algorithm):
    """One iteration is one federated round: a slot and an update for every device, many times over.

    `FederationCallback` then aggregates. If Ray is not running, an embedded one is started.
    """

    config: Any
    metrics: Any
    learner_group: Any
    env_runner_group: Any
    eval_env_runner_group: Any
    _logdir: Any
    stop_requested = False

    def __init__(self, config: Any = None, **kwargs: Any) -> None:
        start_ray()
        registry.register()
        super().__init__(FDRLConfig() if config is None else config, **kwargs)

    @classmethod
    def get_default_config(cls) -> FDRLConfig:
        return FDRLConfig()

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()  # type: ignore[no-untyped-call]
        else:  # RLlib would leave an empty folder in ~/ray_results on every run
            self._scratch = tempfile.TemporaryDirectory(prefix="fedslice-")
            self._logdir = self._scratch.name

    def setup(self, config: Any) -> None:
        runners = self.config.num_env_runners
        each = {
            "CPU": self.config.num_cpus_per_env_runner,
            **self.config.custom_resources_per_env_runner,
        }
        require_resources(
            {name: runners * amount for name, amount in each.items()}, f"running {runners} runners"
        )
        super().setup(config)
        self.learner: StackedLearner = self.learner_group._learner
        simulator = self.env_runner_group.local_env_runner.simulator
        self.scenario = simulator.scenario
        self.learner.serve(simulator)
        self._stored_map: tuple[RadioMap, Any] | None = None  # and its place in Ray's object store
        self.device_steps = 0

    def training_step(self) -> None:
        config = self.config
        round_end = (self.iteration + 1) * config.slots_per_round
        while (slot := self.learner.slots_trained) < round_end:
            if self.stop_requested:
                raise RoundInterruptedError
            slots = min(config.rollout_fragment_length, round_end - slot)
            batch = concat_samples(self._sample(slot, slots))
            self.device_steps += int(batch[DEFAULT_MODULE_ID][VALID].sum())  # type: ignore[index]
            (learned,) = self.learner_group.update(batch=batch, slots=slots)
            self.metrics.log_dict(learned, key=(LEARNER_RESULTS, DEFAULT_MODULE_ID), reduce="mean")
        reports = self.on_sampling_runners(lambda runner: runner.get_metrics())
        self.metrics.aggregate(reports, key=ENV_RUNNER_RESULTS)

    def _sample(self, first_slot: int, slots: int) -> list[Any]:
        """Weights travel with the request, so that a restarted runner never acts on stale ones."""
        weights, expected = self._weights(), max(self.config.num_env_runners, 1)

        def sample(runner: BatchedRunner) -> Any:
            runner.set_state(weights)
            return runner.sample(num_timesteps=slots, first_slot=first_slot)[0]

        deadline = time.monotonic() + _RUNNER_PATIENCE_S
        while True:
            healthy = self.env_runner_group.num_healthy_remote_workers() or 1
            batches = self.on_sampling_runners(sample)
            if len(batches) < healthy:
                _log.warning(
                    "%d of %d runners answered at slot %d", len(batches), expected, first_slot
                )
            if batches:
                return batches
            if time.monotonic() > deadline:
                raise RunnersLostError(f"no environment runner answers at slot {first_slot}")
            time.sleep(1)
            self.restore_env_runners(self.env_runner_group)

    def on_sampling_runners(self, call: Callable[[Any], _Answer]) -> list[_Answer]:
        """Return the answers of the remote runners that are alive, or else of the local one."""
        config = self.config
        device_slots = (
            self.scenario.devices * config.num_envs_per_env_runner * config.rollout_fragment_length
        )
        answers: list[_Answer] = self.env_runner_group.foreach_env_runner(
            call,
            local_env_runner=not config.num_env_runners,
            timeout_seconds=config.sample_timeout_s + device_slots / 2000,
        )
        return answers

    def push_weights(self) -> None:
        """Give every runner the learner's weights, prices and map, and wait until it has them.

        RLlib's `sync_weights` does not wait.
        """
        weights = self._weights()
        for group in filter(None, (self.env_runner_group, self.eval_env_runner_group)):
            group.foreach_env_runner(
                lambda runner: runner.set_state(weights),
                timeout_seconds=self.config.sample_timeout_s,
            )

    def _weights(self) -> dict[str, Any]:
        state = self.learner.stack.get_state(inference_only=True)
        weights: dict[str, Any] = {COMPONENT_RL_MODULE: {DEFAULT_MODULE_ID: state}}
        if known := self.learner.radio_map:
            remote = self.config.num_env_runners or self.config.evaluation_num_env_runners
            weights[RADIO_MAP] = self._reference_to(known) if remote else known
        return weights

    def _reference_to(self, known: RadioMap) -> Any:
        """Store each map once, since it is too large to travel with every request."""
        if self._stored_map is None or self._stored_map[0] is not known:
            self._stored_map = known, ray.put(known.arrays())
        return self._stored_map[1]

    def stored_policy(self) -> StoredPolicy:
        self.learner.charge_outside_changes()
        networks = self.learner.stack.online
        card = PolicyCard(
            hyperparameters=self.config.hyperparameters(),
            shape=networks.shape,
            observation=self.scenario.observation,
            services=tuple(service.name for service in self.scenario.services),
            slots_trained=self.learner.slots_trained,
            owner_services=tuple(self.learner.services.tolist()),
            ledger=replace(self.learner.exchange.ledger),
            place=self.learner.grid.place if self.learner.radio_map else None,
        )
        weights = {name: each.clone() for name, each in networks.state_dict().items()}
        return StoredPolicy(card, weights, self.learner.radio_map)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().get_state(*args, **kwargs) | {"device_steps": self.device_steps}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.device_steps = state.get("device_steps", self.device_steps)

    def save_to_path(
        self, path: str | Path | None = None, *, filesystem: Any = None, **options: Any
    ) -> str:
        """Write the checkpoint whole or not at all, with the stored policy in it."""
        remote, path = locate(path or tempfile.mkdtemp(), filesystem)
        with uploading(remote, path) if remote else nullcontext(Path(path)) as folder:
            if holds_something(folder) and not POLICY_FORMAT.own_files(folder):
                raise UserError(f"{path} must be a folder that is new, empty or a checkpoint")
            with self.stored_policy().writing(folder) as draft:
                super().save_to_path(draft, **options)
        return path

    def restore_from_path(
        self, path: str | Path, *, filesystem: Any = None, **options: Any
    ) -> None:
        """Restore from a checkpoint, or from the newest one of a run or a Tune trial."""
        with downloaded(*locate(path, filesystem)) as folder:
            if "component" not in options:
                folder = find_policy_folder(folder)
                verify_checkpoint(folder)
            super().restore_from_path(folder, **options)  # type: ignore[no-untyped-call]
        self.push_weights()
