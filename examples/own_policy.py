"""Your own policy, in the comparison. From the folder that holds this file:

fedslice access compare paper --methods fdrl,a3,own_policy:ThriftyPolicy --out runs/mine
"""

from typing import ClassVar

import numpy as np

from fedslice.common.arrays import IntArray
from fedslice.envs.simulator import Observation
from fedslice.policies.policy import Policy


class ThriftyPolicy(Policy):
    """Each device asks for the pair that pays best once its bandwidth has a flat price."""

    grid: ClassVar = {"price_per_mhz": (0, 0.25, 0.5, 1)}  # tuned on validation episodes

    def __init__(self, price_per_mhz: float = 0) -> None:
        self.price_per_mhz = price_per_mhz

    def act(self, observation: Observation) -> IntArray:
        pairs = observation.candidates
        values = pairs.immediate_value() - self.price_per_mhz * pairs.need_mhz
        return np.asarray(np.where(pairs.allowed, values, -np.inf).argmax(axis=-1))
