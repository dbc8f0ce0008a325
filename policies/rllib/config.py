"""The algorithm's configuration."""

from typing import Any, Self

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.util import log_once

from fedslice.common.errors import UserError
from fedslice.envs.observation import features_of
from fedslice.envs.parts import build
from fedslice.envs.rllib import ENV_NAME, scenario_of
from fedslice.federation.access.aggregation import Aggregation
from fedslice.federation.access.callback import FederationCallback
from fedslice.policies.ddqn.hyperparameters import Hyperparameters, make_hyperparameters
from fedslice.policies.rllib.honoured import refuse_what_is_not_honoured
from fedslice.policies.rllib.learner import StackedLearner
from fedslice.policies.rllib.module import StackedQModule
from fedslice.policies.rllib.runner import BatchedRunner
from fedslice.policies.runs import Run


class FDRLConfig(AlgorithmConfig):
    """`training()` takes the fields of `Hyperparameters`, which Tune can search.

    >>> config = FDRLConfig().environment(env_config={"scenario": "paper", "devices": 100})
    >>> algorithm = config.training(method="fdrl-priced", gamma=0.8).build_algo()
    """

    # RLlib leaves these without annotations.
    env: Any
    env_runner_cls: Any
    seed: Any
    merge_env_runner_states: Any

    def __init__(self, algo_class: type | None = None) -> None:
        from fedslice.policies.rllib.algorithm import FDRL

        super().__init__(algo_class=algo_class or FDRL)
        vars(self).update(Hyperparameters().model_dump())
        self.env = ENV_NAME
        self.env_runner_cls = BatchedRunner
        self.num_env_runners = 0
        self.seed = 0
        self.sample_timeout_s = 15
        self.evaluation_duration = 4
        self.callbacks_class = FederationCallback
        # There are no connectors whose states runners would have to exchange.
        self._dont_auto_sync_env_runner_states = True
        self.merge_env_runner_states = self.broadcast_env_runner_states = False

    @classmethod
    def for_run(cls, run: Run) -> Self:
        config = cls().training(**run.hyperparameters.model_dump()).debugging(seed=run.seed)
        return config.environment(env_config={"scenario": run.scenario.model_dump()})

    def training(self, **settings: Any) -> Self:
        for name, value in settings.items():
            if name not in Hyperparameters.model_fields:
                known = ", ".join(Hyperparameters.model_fields)
                raise UserError(f"FDRL has no training setting '{name}'; it has {known}")
            setattr(self, name, value)
        return self

    def update_from_dict(self, config_dict: Any) -> Self:
        # RLlib hands a few of its own settings back to `training()`, which this class does not use.
        own = {k: v for k, v in config_dict.items() if k not in _UNUSED_BY_FDRL}
        super().update_from_dict(own)
        vars(self).update({k: v for k, v in config_dict.items() if k not in own})  # to be refused
        return self

    def callbacks(self, callbacks_class: Any = None, **functions: Any) -> Self:
        """Your callbacks run after the federation's, which always stays."""
        classes = _listed(callbacks_class)
        if not _federates(classes):
            classes.insert(0, FederationCallback)
        if callbacks_class is not None:
            functions["callbacks_class"] = classes
        super().callbacks(**functions)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A checkpoint's pickled configuration lacks the settings that were added since.
        vars(self).update(Hyperparameters().model_dump() | state)

    def hyperparameters(self) -> Hyperparameters:
        return make_hyperparameters(
            {name: getattr(self, name) for name in Hyperparameters.model_fields}
        )

    def validate(self) -> None:
        build(self.hyperparameters().aggregation, Aggregation)
        if not _federates(_listed(self.callbacks_class)):
            raise UserError(
                "callbacks_class lacks FederationCallback, so nothing would be averaged; "
                "add your own with config.callbacks(...), which keeps it"
            )
        refuse_what_is_not_honoured(self, FDRLConfig())
        log_once("FDRL_on_new_api_stack")  # uses up a warning about a choice that FDRL never had
        super().validate()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=StackedQModule)

    def get_default_learner_class(self) -> type[StackedLearner]:
        return StackedLearner

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        observation = scenario_of(self.env_config).observation if self.env == ENV_NAME else "full"
        return {
            "recipe": self.hyperparameters().model_dump(),
            "extra_features": features_of(observation).names,
            "seed": self.seed,
        }


def _listed(callbacks_class: Any) -> list[type]:
    given = callbacks_class if isinstance(callbacks_class, list | tuple) else [callbacks_class]
    return [each for each in given if each is not None]


def _federates(classes: list[type]) -> bool:
    return any(issubclass(each, FederationCallback) for each in classes)


_UNUSED_BY_FDRL = ("model", "optimizer", "replay_buffer_config")
