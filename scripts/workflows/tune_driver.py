"""What `compare` and `tune` share in driving Ray Tune."""

import io
import logging
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from ray import tune

from fedslice.common.cluster import environment_with
from fedslice.common.progress import Progress


class _StepCallback(tune.Callback):
    def __init__(self, show: Callable[[list[Any]], None]) -> None:
        self.show: Callable[[list[Any]], None] | None = show

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        if self.show:
            self.show(trials)

    def __getstate__(self) -> dict[str, None]:
        return {"show": None}  # Tune pickles its callbacks, and a terminal cannot be pickled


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
    """What a trial raised, without the traceback that Ray wraps around it."""
    cause = getattr(error, "cause", error)
    return f"{type(cause).__name__}: {cause}"
