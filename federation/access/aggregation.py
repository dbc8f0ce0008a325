"""Rules that turn the devices' weights into a service type's model. The paper's is equation 8."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.parts import Part
from fedslice.federation.access.horizontal import Adder, plain_sum


@dataclass(frozen=True)
class Updates:
    """What reached the stations in one round from the devices of one service type.

    Attributes
    ----------
    weights
        A row for each sender, after quantisation. Those with no data, or that diverged, are left
        out. There is always at least one.
    devices, data_counts, age
        Each sender's number, the transitions behind its weights, and how many rounds late they are.
    previous
        The type's model after the round before; at first, the weights with which all began.
    memory
        Arrays of your own, such as a momentum. They are kept for each type, and in checkpoints.
    """

    weights: FloatArray
    devices: IntArray
    data_counts: IntArray
    age: IntArray
    previous: FloatArray
    memory: dict[str, FloatArray] = field(default_factory=dict)
    add: Adder = plain_sum  # masked, in a sealed run


class Aggregation(Part, ABC):
    """The base of your own rule, for the training setting `aggregation`. It needs `combine`.

    A new one is built for each call, so what must last goes in `updates.memory`.
    """

    _catalogue = __name__

    @abstractmethod
    def combine(self, updates: Updates) -> FloatArray:
        """Return one model for all the senders, or a row with a model for each of them."""


class WeightedMean(Aggregation):
    """The mean, weighted by amounts of data. It needs only a sum, and so can be sealed."""

    def combine(self, updates: Updates) -> FloatArray:
        shares = updates.data_counts[:, None] / updates.data_counts.max()
        total = updates.add(updates.devices, np.hstack([shares, shares * updates.weights]))
        mean: FloatArray = total[1:] / total[0]
        return mean


BUILT_IN = {"mean": WeightedMean}
