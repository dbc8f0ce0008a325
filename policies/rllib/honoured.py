"""Which of RLlib's settings FDRL honours. It refuses the others, which would silently do nothing.

The list is of what works, so that a setting which RLlib adds later is refused too.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback

from fedslice.common.errors import UserError
from fedslice.policies.ddqn.hyperparameters import Hyperparameters

_HOOKS = {
    "on_algorithm_init",
    "on_checkpoint_loaded",
    "on_env_runners_recreated",
    "on_evaluate_end",
    "on_evaluate_start",
    "on_train_result",
}
_HONOURED = {
    *Hyperparameters.model_fields,
    *(f"callbacks_{hook}" for hook in _HOOKS),
    *("algo_class", "callbacks_class", "disable_env_checking", "env", "env_config", "seed"),
    # Where it runs.
    *("num_env_runners", "num_cpus_per_env_runner", "custom_resources_per_env_runner"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    *("extra_python_environs_for_driver", "extra_python_environs_for_worker"),
    # Faults.
    *("sample_timeout_s", "restart_failed_env_runners", "ignore_env_runner_failures"),
    *("max_num_env_runner_restarts", "delay_between_env_runner_restarts_s"),
    *("env_runner_health_probe_timeout_s", "env_runner_restore_timeout_s"),
    *("num_consecutive_env_runner_failures_tolerance", "validate_env_runners_after_construction"),
    # Evaluation and logs.
    *("evaluation_interval", "evaluation_duration", "evaluation_duration_unit"),
    *("evaluation_num_env_runners", "evaluation_sample_timeout_s", "custom_evaluation_function"),
    *("evaluation_config", "log_level", "log_sys_usage", "logger_config", "logger_creator"),
    # What RLlib notes for itself.
    *("class", "_is_atari", "_is_frozen", "_per_module_overrides", "simple_optimizer"),
}
_A_NETWORK = "give a fedslice.QNetwork to training(network=...)"
_FEATURES = "give fedslice.Features as the scenario's observation"
_INSTEAD = {
    "model_config": _A_NETWORK,
    "model": _A_NETWORK,
    "rl_module_spec": _A_NETWORK,
    "env_to_module_connector": _FEATURES,
    "observation_filter": _FEATURES,
    "learner_connector": "give a fedslice.Reward as the scenario's reward",
    "clip_rewards": "give a fedslice.Reward as the scenario's reward",
    "num_learners": "the devices are stacked in one local learner",
    "explore": "set training(exploration_noise=..., epsilon=...)",
    "policies": "every device has a network of its own; training(method='cac') shares one",
}


def refuse_what_is_not_honoured(config: Any, default: Any) -> None:
    """Name each setting that differs from the default configuration's and has no effect."""
    if config.in_evaluation:  # RLlib derives it from a configuration that has passed
        return
    names = [*_changed(config, default), *_idle_hooks(config), *_evaluation_changes(config)]
    if names:
        listed = (f"{name} ({_INSTEAD[name]})" if name in _INSTEAD else name for name in names)
        raise UserError(
            f"FDRL does not honour {', '.join(listed)}. It steps all devices in one batch, without "
            "RLlib's episodes and connectors; RLlib's own algorithms on the environment have them"
        )


def _changed(config: Any, default: Any) -> Iterator[str]:
    bases = {"env_runner_cls": default.env_runner_cls, "_learner_class": default.learner_class}
    if set(config.policies) != set(default.policies):
        yield "policies"
    for name, value in vars(config).items():
        if name == "policies" or name.startswith("__"):  # RLlib's to rewrite, and Tune's own
            continue
        if name in _HONOURED or (name in vars(default) and value == vars(default)[name]):
            continue
        if not (isinstance(value, type) and issubclass(value, bases.get(name, ()))):
            yield name.lstrip("_")


def _idle_hooks(config: Any) -> Iterator[str]:
    given = config.callbacks_class
    hooks = [name for name in vars(RLlibCallback) if name.startswith("on_") and name not in _HOOKS]
    for kind in given if isinstance(given, list | tuple) else [given]:
        for hook in hooks:
            if getattr(kind, hook) is not getattr(RLlibCallback, hook):
                yield f"{kind.__name__}.{hook}"


def _evaluation_changes(config: Any) -> Iterator[str]:
    """Evaluation may play another scenario, and never explores."""
    changes = config.evaluation_config or {}
    if not isinstance(changes, Mapping):
        yield "an evaluation_config that is no dict"
        return
    for name, value in changes.items():
        if name != "env_config" and (name, value) != ("explore", False):
            yield f"evaluation_config.{name}"
