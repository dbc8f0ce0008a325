"""What a strategy is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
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


class Strategy(ABC):
    """A way to turn the slices' work into one network. Subclass it to write your own.

    It is sent to the slices in every round, and keeps no state of its own between rounds.

    Attributes
    ----------
    default_rounds
        How many rounds to train for, unless the user says.
    """

    default_rounds: int = 500

    @abstractmethod
    def contribute(self, round: Round, data: SliceData) -> Reply[Any]:
        """Do one slice's work in a round. Only the total of the `summed` arrays can be read."""

    @abstractmethod
    def combine(self, round: Round, state: AdamState, result: TaskResult[Any]) -> AdamState:
        """Take the orchestrator's step, and return the state with the new `weights`."""

    def for_sizing(self) -> "Strategy":
        """Return the strategy that trains the sizing model, whose weights are never negative."""
        return self

    def slowed(self, share: float) -> "Strategy":
        """Return the strategy with this share of its step size, to update a trained model."""
        return self


def require(holds: bool, message: str) -> None:
    """Refuse a strategy's argument."""
    if not holds:
        raise UserError(message)


def weighted_by_rows(update: FloatArray, data: SliceData) -> Reply[None]:
    """Return a slice's term of a mean over rows. A diverged update counts for nothing."""
    if not np.abs(update).max() <= 1000:
        return Reply({"update": np.zeros_like(update), "rows": np.array(0)})
    rows = len(data.training)
    return Reply({"update": update * rows, "rows": np.array(rows)})
