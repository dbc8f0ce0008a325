"""What `compare` and `tune` share in driving Ray Tune."""

import io
import logging
import pickle
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune

from fedslice.common.cluster import environment_with
from fedslice.common.errors import UserError
from fedslice.common.progress import Progress


class _StepCallback(tune.Callback):
    def __init__(self, show: Callable[[list[Any]], None]) -> None:
        self.show = show

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        self.show(trials)

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune stores its callbacks. An idle one holds no terminal, and names no module of ours.
        return tune.Callback, ()


class _ReleasedUnpickler(pickle.Unpickler):
    """Release 0.1 did store its own callback, from a module that has moved since."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "fedslice.scripts.sweeps":
            return tune.Callback
        return super().find_class(module, name)


def migrated_tuner(path: Path) -> bytes:
    """Return Tune's stored state of an experiment, in a form that this release can restore."""
    try:
        state = _ReleasedUnpickler(io.BytesIO(path.read_bytes())).load()
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is damaged ({error}); start again with `force=True`") from error
    # Tune would refuse a scenario that has gained keys. The sweep's own check is made already.
    state["__flattened_param_space_keys"] = None
    migrated: bytes = cloudpickle.dumps(state)
    return migrated


def reporting(
    progress: Progress | None, count: Callable[[list[Any]], tuple[int, int]]
) -> list[tune.Callback]:
    """Callbacks that pass what `count` makes of Tune's trials to `progress`."""
    return [_StepCallback(lambda trials: progress(*count(trials)))] if progress else []


def fit_quietly(tuner: tune.Tuner) -> Any:
    """Tune's `ResultGrid`, without its own printing. A failed trial is the caller's to report."""
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        # Tune would otherwise warn of every wait for a free CPU.
        patient = {"TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1e9"}
        with redirect_stdout(io.StringIO()), environment_with(patient):
            return tuner.fit()
    finally:
        logger.setLevel(level)


def cause_of(error: Exception) -> str:
    """Return what a trial raised, without the traceback that Ray wraps around it."""
    cause = getattr(error, "cause", error)
    return f"{type(cause).__name__}: {cause}"
