"""Turning a name, a folder, a class or a training result into a policy that is ready to act."""

import inspect
import pkgutil
import re
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError
from fedslice.envs.parts import importing_from
from fedslice.envs.simulator import Simulator
from fedslice.federation.access.methods import METHODS
from fedslice.policies.baselines.tuning import best_settings
from fedslice.policies.checkpoints import find_policy_folder
from fedslice.policies.policy import Policy
from fedslice.policies.training import TrainingResult

BASELINES = {
    "gac": "fedslice.policies.baselines.gac:MostFreeBandwidth",
    "a3": "fedslice.policies.baselines.a3:EventA3",
    "a3-floor": "fedslice.policies.baselines.a3:EventA3WithFloor",
    **{f"a3-set{n}": f"fedslice.policies.baselines.a3:A3Set{n}" for n in range(1, 6)},
    "greedy": "fedslice.policies.baselines.greedy:JointGreedy",
    "greedy-map": "fedslice.policies.baselines.greedy_map:GreedyWithMap",
    "milp": "fedslice.policies.baselines.milp:SlotOptimum",
}
_IMPORT_PATH = re.compile(r"\w+(\.\w+)*[.:]\w+")


#: A baseline's name, an import path, a folder, a training result, or a `Policy` class or object.
PolicySource = str | PathLike[str] | TrainingResult | type[Policy] | Policy


@dataclass(frozen=True)
class ReadyPolicy:
    policy: Policy
    tuned: dict[str, float] = field(default_factory=dict)


def open_policy(name: PolicySource, simulator: Simulator) -> ReadyPolicy:
    """Load, or build and tune, a policy so that it can act in this simulator.

    Parameters
    ----------
    name
        A baseline's name, a folder with a trained policy, the result of training, a `Policy`
        class or its import path, or a `Policy` object. A class is tuned over its `grid`, and an
        object is used as it is.
    simulator
        Where the policy will act.

    Returns
    -------
    ReadyPolicy
        The policy, and the arguments that tuning chose.

    Raises
    ------
    UserError
        If `name` is none of these, or the stored policy is damaged or does not fit the scenario.
    """
    if isinstance(name, Policy):
        return ReadyPolicy(name)
    if isinstance(name, type):
        return tune(_checked(name, name.__name__), simulator)
    if isinstance(name, TrainingResult):
        name = name.checkpoint
    if not isinstance(name, str | PathLike):
        raise UserError(
            "`policy` must be a name, a folder, a training result, or a Policy class or object; "
            f"got {type(name).__name__}"
        )
    if name not in BASELINES and (folder := as_path("policy", name)).is_dir():
        from fedslice.policies.ddqn.stored import StoredPolicy  # baselines start without torch

        stored = StoredPolicy.load(find_policy_folder(folder))
        return ReadyPolicy(stored.for_scenario(simulator.scenario))
    if name in METHODS:
        raise UserError(f"{name} must be trained first; then name the folder of that run")
    return tune(policy_class(str(name)), simulator)


def policy_class(name: str) -> type[Policy]:
    """Import the class that a baseline's name or an import path stands for."""
    path = BASELINES.get(name, name)
    if not _IMPORT_PATH.fullmatch(path):
        raise UserError(
            f"{name} is not a folder, a baseline ({', '.join(BASELINES)}) or an import path "
            "such as my_module:MyPolicy"
        )
    try:
        with importing_from(Path.cwd()):
            found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import the policy {name}: {error}") from error
    return _checked(found, name)


def _checked(found: object, name: str) -> type[Policy]:
    """Refuse anything but a `Policy` class that tuning can build."""
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise UserError(f"{name} is not a subclass of fedslice.policies.policy.Policy")
    if inspect.isabstract(found):
        raise UserError(f"{name} needs a method act(self, observation)")
    try:
        inspect.signature(found).bind(**found.grid)
    except TypeError as error:
        raise UserError(
            f"{name} must be buildable from its grid's arguments alone: {error}"
        ) from error
    return found


def tune(kind: type[Policy], simulator: Simulator) -> ReadyPolicy:
    """Build the class with the settings that earn most on validation episodes."""
    best = best_settings(kind, simulator)
    return ReadyPolicy(kind(**best), best)
