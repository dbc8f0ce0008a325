"""The third party's scheme selection with no learning behind it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from fedslice.common.arrays import IntArray
from fedslice.envs.simulator import Observation
from fedslice.federation.access.third_party import ThirdParty, joint_actions
from fedslice.federation.access.vertical import REPORT_BYTES
from fedslice.policies.policy import Policy


class JointGreedy(Policy):
    """Devices report their gain less a share of the handoff cost.

    A share under 1 stands in for foresight: the cost is paid once and the gain lasts.
    """

    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "cost_share": (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1)
    }
    bytes_per_slot = REPORT_BYTES

    def __init__(self, cost_share: float = 0.5) -> None:
        self._cost_share = cost_share

    def act(self, observation: Observation) -> IntArray:
        values = observation.candidates.immediate_value(self._cost_share)
        no_prices = np.zeros(observation.scenario.devices)
        return joint_actions(ThirdParty(observation.network), observation, values, no_prices)
