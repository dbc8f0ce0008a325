"""The interface that every access policy meets, yours included."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.simulator import Observation


class Policy(ABC):
    """Chooses a candidate for every device. It is built with no arguments, or with those of `grid`.

    A policy that remembers anything starts afresh when `observation.conditions.slot` is 0.
    """

    #: Values to try for the constructor's arguments. The best on validation episodes are used.
    grid: ClassVar[Mapping[str, Sequence[float]]] = {}

    #: How devices come to their choices: all at once, each seeing what earlier ones left, or
    #: through one party that knows them all. Results show it, since each is an advantage.
    protocol: Literal["at once", "in turn", "joint"] = "at once"

    #: What the method has one device send and receive in a slot, learning included.
    bytes_per_slot: float = 0

    #: How often its devices take part in a federated round, each at the scenario's `round_cost`.
    rounds_per_slot: float = 0

    #: The L3 filter coefficient that it has devices use, in place of `measurement.filter_k`.
    filter_k: float | None = None

    @abstractmethod
    def act(self, observation: Observation) -> IntArray:
        """Choose for every device.

        Parameters
        ----------
        observation
            All that may be known at the start of the slot, for several worlds at once.

        Returns
        -------
        IntArray
            An index into `observation.candidates` for each device, shape (worlds, devices).
            Index 0 asks for nothing.
        """

    def take_rewards(self, rewards: FloatArray) -> None:  # noqa: B027
        """Hear what each device earned by the last `act`, shape (worlds, devices), if need be."""
