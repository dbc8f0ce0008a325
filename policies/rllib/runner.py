"""An EnvRunner that steps many worlds of the simulator at once."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import ray
from ray.rllib.core import COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.checkpoints import Checkpointable

from fedslice.common.errors import UserError
from fedslice.envs.observation import features_of
from fedslice.envs.parallel_env import AccessEnv
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.rllib import ENV_NAME, RLlibAccessEnv
from fedslice.envs.simulator import Simulator
from fedslice.envs.traffic import device_services
from fedslice.federation.access.outlook import MapReader
from fedslice.federation.access.radio_map import Grid, RadioMap
from fedslice.federation.access.sealed import SealedThirdParty
from fedslice.federation.access.third_party import ThirdParty
from fedslice.federation.access.vertical import Valuation, write_reports
from fedslice.policies.ddqn.explorer import Explorer
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.evaluation import evaluate
from fedslice.policies.rllib.learner import LOSS, ROWS, TILE, VALID
from fedslice.policies.rllib.module import StackedQModule, stacked_spaces

RADIO_MAP = "radio_map"  # in the state that the algorithm pushes


class BatchedRunner(EnvRunner, Checkpointable):
    def __init__(self, *, config: Any, env_creator: Any = RLlibAccessEnv, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._env_creator, self._hyperparameters, self._run_seed = (
            env_creator,
            config.hyperparameters(),
            config.seed or 0,
        )
        self.make_env()
        self.make_module()
        network, scenario = self.simulator.network, self.simulator.scenario
        self._third_party = (
            SealedThirdParty(network, scenario.devices) if config.sealed else ThirdParty(network)
        )
        reader, self._map_source = None, None
        if self.module.online.shape.forecasts:
            grid = Grid(scenario, self.simulator.layout)
            nothing = RadioMap.empty(grid, shared=self._hyperparameters.shares_map)
            reader = MapReader(grid, nothing, np.arange(scenario.devices))
        self.policy = LearnedPolicy(
            self.module.online,
            self._hyperparameters,
            scenario.observation,
            self._third_party,
            reader,
        )
        self.explorer = Explorer(
            self.simulator,
            self.policy,
            self._hyperparameters,
            self._run_seed,
            self.worker_index or 0,
        )
        self._warm_up()

    def _warm_up(self) -> None:
        """Compile the loops now, lest the first call for samples look like a hang."""
        if self.policy.method.prices:
            self.aggregate_vertically()
        self.explorer.play(2)
        self.explorer.seek(0)

    def make_env(self) -> None:
        context = EnvContext(self.config.env_config, self.worker_index or 0)
        self.env = env = self._env_creator(context)
        if type(env) is not RLlibAccessEnv or type(env.par_env) is not AccessEnv:
            raise UserError(
                f"FDRL steps the simulator of RLlibAccessEnv directly, and would bypass whatever "
                f"{type(getattr(env, 'par_env', env)).__name__} in {type(env).__name__} adds"
            )
        if env.par_env.flat:
            raise UserError("FDRL scores one candidate at a time, and takes no flat observation")
        self.simulator: Simulator = env.par_env.simulator

    def make_module(self) -> None:
        observations, actions = stacked_spaces(self.simulator, self._hyperparameters)
        self.module = StackedQModule(
            observation_space=observations,
            action_space=actions,
            model_config=self.config.model_config,
            inference_only=True,
        )
        extra = features_of(self.simulator.scenario.observation).names
        if self.module.online.shape.extra_features != extra:
            raise UserError(f"extra features need the environment {ENV_NAME}, by that name")

    def get_spaces(self) -> dict[str, Any]:
        spaces = stacked_spaces(self.simulator, self._hyperparameters)
        return dict.fromkeys((INPUT_ENV_SPACES, DEFAULT_MODULE_ID), spaces)

    def assert_healthy(self) -> None:
        assert self.simulator.observation is not None

    def sample(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        first_slot: int | None = None,
        **_: Any,
    ) -> list[MultiAgentBatch]:
        """Explore for some slots from `first_slot` of the run. RLlib's evaluation names no slot,
        and gets whole validation episodes with no exploration.
        """
        scenario = self.simulator.scenario
        if first_slot is None:
            return self._validate(num_episodes or -(-(num_timesteps or 0) // scenario.slots))
        if first_slot != self.explorer.slot:  # a runner that was restarted, or missed a call
            self.explorer.seek(first_slot)
        fragment = self.explorer.play(
            num_timesteps or self._hyperparameters.rollout_fragment_length
        )
        steps = len(fragment.rows)
        self.metrics.log_value("efficiency", fragment.efficiency.sum() / steps, reduce="mean")
        self.metrics.log_value("served_devices", fragment.served.sum() / steps, reduce="mean")
        self.metrics.log_value(keys.NUM_ENV_STEPS_SAMPLED_LIFETIME, steps, reduce="lifetime_sum")
        columns: dict[str, Any] = {ROWS: fragment.rows, VALID: fragment.valid}
        if fragment.readings:
            columns |= {TILE: fragment.readings.tile, LOSS: fragment.readings.loss}
        return [SampleBatch(columns).as_multi_agent()]

    def _validate(self, count: int) -> list[MultiAgentBatch]:
        if not count:
            return []
        scenario, runner = self.simulator.scenario, self.worker_index or 0
        episodes = [Episode(Purpose.VALIDATION, 0, number, runner) for number in range(count)]
        means = evaluate(self.policy, copy.copy(self.simulator), episodes).means()
        for name in ("efficiency", "reward", "served_share", "throughput_mbps", "handoff_cost"):
            self.metrics.log_value(name, means[name], reduce="mean")
        self.metrics.log_value(
            keys.EPISODE_RETURN_MEAN, means["reward"] * scenario.slots, reduce="mean"
        )
        self.metrics.log_value(keys.NUM_EPISODES, count, reduce="sum")
        return [SampleBatch({VALID: np.ones(count * scenario.slots, dtype=bool)}).as_multi_agent()]

    def aggregate_vertically(self) -> Valuation:
        """Services are valued on their gains, since Q already has the last prices in it."""
        self.explorer.install_best_scheme()
        options, scenario = self.explorer.typical_candidates(), self.simulator.scenario
        reports, _ = write_reports(options, options.gain)
        return self._third_party.value(reports, device_services(scenario), len(scenario.services))

    def get_metrics(self) -> Any:
        reduced = self.metrics.reduce()
        self.metrics.reset()  # or training's figures would show up as NaN in an evaluation
        return reduced

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **_: Any
    ) -> dict[str, Any]:
        state = {"explorer": self.explorer.get_state()}
        if self._check_component(COMPONENT_RL_MODULE, components, not_components):
            state[COMPONENT_RL_MODULE] = {DEFAULT_MODULE_ID: self.module.get_state()}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if (weights := state.get(COMPONENT_RL_MODULE)) is not None:
            weights = ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights
            self.module.set_state(weights[DEFAULT_MODULE_ID])
        if RADIO_MAP in state:
            self._read_map(state[RADIO_MAP])
        if "explorer" in state:
            self.explorer.set_state(state["explorer"])

    def _read_map(self, source: Any) -> None:
        """Take up a map, or a reference to its arrays, unless it is the one in use already."""
        if self.policy.map_reader and source != self._map_source:
            known = (
                source if isinstance(source, RadioMap) else RadioMap.from_arrays(ray.get(source))
            )
            self.policy.map_reader = replace(self.policy.map_reader, known=known)
            self.policy.count_costs()
            self._map_source = source

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {"config": self.config}
