"""What a strategy is."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.strategies.optimiser import AdamState
from fedslice.federation.latency.tasks import Reply, SliceData, TaskResult

BATCH_ROWS = 64
SUM_LIMIT = 1e11  # an entry of an update, at most 1,000, times a slice's rows


@dataclass(frozen=True)
class Round:
    """What the orchestrator sends every slice: the model so far, and how far training is."""

    regressor: Regressor
    number: int
    rounds: int
    slices: int


class Strategy(Protocol):
    @property
    def default_rounds(self) -> int: ...

    def contribute(self, round: Round, data: SliceData) -> Reply[Any]:
        """A slice's work in one round."""

    def combine(self, round: Round, state: AdamState, outcome: TaskResult[Any]) -> AdamState:
        """The orchestrator's step."""


def weighted_by_rows(update: FloatArray, data: SliceData) -> Reply[None]:
    """A slice's term of a mean over rows. An update that has diverged counts for nothing."""
    if not np.abs(update).max() <= 1000:
        return Reply({"update": np.zeros_like(update), "rows": np.array(0)})
    rows = len(data.training)
    return Reply({"update": update * rows, "rows": np.array(rows)})
