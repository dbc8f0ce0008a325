"""What devices learn from. Reported figures never depend on it."""

from abc import ABC, abstractmethod

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.envs.admission import Outcome
from fedslice.envs.observation import Observation
from fedslice.envs.parts import Part


class Reward(Part, ABC):
    """The base of your own reward, for the scenario's key `reward`. It needs `__call__`.

    A new one is built whenever episodes begin, so it may keep a history of them.
    """

    _catalogue = __name__

    @abstractmethod
    def __call__(self, seen: Observation, outcome: Outcome) -> FloatArray:
        """Return each device's reward, shape (worlds, devices), given what it saw and got."""


class OwnReward(Reward):
    """The device's gain under the scenario's objective, less its handoff cost."""

    def __call__(self, seen: Observation, outcome: Outcome) -> FloatArray:
        return outcome.reward


class SharedReward(Reward):
    """The sum of those over the whole network, as in the paper."""

    def __call__(self, seen: Observation, outcome: Outcome) -> FloatArray:
        return np.repeat(outcome.reward.sum(axis=1, keepdims=True), seen.scenario.devices, axis=1)


BUILT_IN = {"own": OwnReward, "shared": SharedReward}
