"""Turning a name, a folder, a class or a training result into a policy that is ready to act."""

import inspect
import pkgutil
import re
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError
from fedslice.common.ownership import checksum
from fedslice.common.progress import Progress, note
from fedslice.envs.parts import importing_from, is_program
from fedslice.envs.simulator import Simulator
from fedslice.policies.baselines.rule import Rule
from fedslice.policies.baselines.tuning import best_settings
from fedslice.policies.checkpoints import (
    POLICY_FORMAT,
    WEIGHTS_FILE,
    find_policy_folder,
    is_stock_checkpoint,
)
from fedslice.policies.policy import Policy
from fedslice.policies.ppo.hyperparameters import is_ppo
from fedslice.policies.runs import LEARNERS
from fedslice.policies.specs import parse_method
from fedslice.policies.training import TrainingResult

if TYPE_CHECKING:
    from fedslice.policies.ddqn.stored import StoredPolicy
    from fedslice.policies.ppo.stored import StoredPPO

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


def open_policy(
    name: PolicySource, simulator: Simulator, progress: Progress | None = None
) -> ReadyPolicy:
    """Load, or build and tune, a policy so that it can act in this simulator.

    Parameters
    ----------
    name
        A baseline's name, a folder with a trained policy, the result of training, a `Policy`
        class or its import path, or a `Policy` object. A class is tuned over its `grid`, and an
        object is used as it is. A name may fix arguments, as in "a3+hysteresis_db=3". The folder
        may be a checkpoint of one of RLlib's own algorithms, whose pickles are then run.
    simulator
        Where the policy will act.
    progress
        Follows the tuning.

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
        return tune(_checked(name, name.__name__), simulator, progress)
    if isinstance(name, TrainingResult):
        name = name.checkpoint
    if not isinstance(name, str | PathLike):
        raise UserError(
            "`policy` must be a name, a folder, a training result, or a Policy class or object; "
            f"got {type(name).__name__}"
        )
    if name not in BASELINES and (folder := as_path("policy", name)).is_dir():
        if not (stock := _stock_checkpoint(folder)):
            return ReadyPolicy(load_trained(folder).for_scenario(simulator.scenario))
        from fedslice.policies.rllib.stock import StockPolicy

        note(f"Opening {stock} as an RLlib checkpoint, which runs the code in its pickles.")
        return ReadyPolicy(StockPolicy(stock, simulator))
    ready = tune(policy_class(str(name)), simulator, progress)
    fixed = parse_method(str(name)).settings
    return ReadyPolicy(ready.policy, {k: v for k, v in ready.tuned.items() if k not in fixed})


def load_trained(folder: Path) -> "StoredPolicy | StoredPPO":
    """Read the newest policy that a folder holds. Only this loads torch, which rules do without."""
    from fedslice.policies.ddqn.stored import StoredPolicy
    from fedslice.policies.ppo.stored import StoredPPO

    folder = find_policy_folder(folder)
    card = POLICY_FORMAT.read(folder, only=()).description
    return StoredPPO.load(folder) if is_ppo(card) else StoredPolicy.load(folder)


def digest_of(folder: Path) -> str:
    """Return a digest of the weights that `open_policy` would find in a folder."""
    if stock := _stock_checkpoint(folder):
        return " ".join(checksum(path) for path in sorted(stock.rglob("module_state.*")))
    POLICY_FORMAT.verify(found := find_policy_folder(folder), [WEIGHTS_FILE])
    return checksum(found / WEIGHTS_FILE)


def _stock_checkpoint(folder: Path) -> Path | None:
    """Return another RLlib algorithm's checkpoint, or the newest one of its Tune trial."""
    found = [folder, *sorted(folder.glob("checkpoint_[0-9]*"))[-1:]]
    return next(filter(is_stock_checkpoint, found), None)


def policy_class(text: str) -> type[Policy]:
    """Return the class that a text names, with a grid of one point for each argument it fixes."""
    name, fixed, paper = parse_method(text)
    if name in LEARNERS:
        raise UserError(f"{name} must be trained first; then name the folder of that run")
    if paper:
        raise UserError(f"{name} does not learn, and so has no settings of the paper")
    kind = _imported(name)
    if fixed and isinstance(kind, type) and issubclass(kind, Policy):
        for key, value in fixed.items():
            if key in kind.grid and isinstance(value, str) != isinstance(kind.grid[key][0], str):
                raise UserError(f"{name}: {key} takes values such as {kind.grid[key][0]!r}")
        points = {key: (value,) for key, value in fixed.items()}
        narrowed: dict[str, Any] = {"grid": {**kind.grid, **points}}
        if issubclass(kind, Rule) and vars(kind).get("measured_grid"):
            narrowed["measured_grid"] = {**kind.measured_grid, **points}
            narrowed["starting_points"] = [{**each, **fixed} for each in kind.starting_points]
        kind = type(kind.__name__, (kind,), narrowed)
    return _checked(kind, name)


def _imported(name: str) -> object:
    """Import the class that a baseline's name or an import path stands for."""
    path = BASELINES.get(name, name)
    if not _IMPORT_PATH.fullmatch(path):
        raise UserError(
            f"{name} is not a folder, a baseline ({', '.join(BASELINES)}) or an import path "
            "such as my_module:MyPolicy"
        )
    if is_program(path.partition(":")[0]):
        raise UserError(f"{name} names no policy: its module is a program")
    try:
        with importing_from(Path.cwd()):
            return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import the policy {name}: {error}") from error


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
            f"{name} must be buildable from its grid's arguments and those given: {error}"
        ) from error
    return found


def tune(kind: type[Policy], simulator: Simulator, progress: Progress | None = None) -> ReadyPolicy:
    """Build the class with the settings that earn most on validation episodes."""
    best = best_settings(kind, simulator, progress)
    return ReadyPolicy(kind(**best), best)
