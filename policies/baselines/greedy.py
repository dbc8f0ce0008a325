"""The third party's scheme selection with no learning behind it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.simulator import Observation
from fedslice.federation.access.third_party import ThirdParty, joint_actions
from fedslice.federation.access.vertical import REPORT_BYTES
from fedslice.policies.baselines.rule import FILTER_KS, MARGINS_DB, Rule


class JointGreedy(Rule):
    """Devices report their gain less a share of the handoff cost.

    A share under 1 stands in for foresight: the cost is paid once and the gain lasts.
    """

    grid: ClassVar[Mapping[str, Sequence[float]]] = {
        "cost_share": (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1)
    }
    measured_grid: ClassVar[Mapping[str, Sequence[float]]] = {
        **grid,
        "margin_db": MARGINS_DB,
        "filter_k": FILTER_KS,
    }
    starting_points = ({"cost_share": 0.4, "margin_db": 0, "filter_k": 4},)
    protocol = "joint"
    bytes_per_slot: float = REPORT_BYTES

    def __init__(
        self, cost_share: float = 0.5, margin_db: float = 0, filter_k: float | None = None
    ) -> None:
        self._cost_share, self._margin_db, self.filter_k = cost_share, margin_db, filter_k

    def act(self, observation: Observation) -> IntArray:
        return self._select(observation, observation.candidates.immediate_value(self._cost_share))

    def _select(self, seen: Observation, values: FloatArray) -> IntArray:
        cautious, no_prices = seen.with_margin(self._margin_db), np.zeros(seen.scenario.devices)
        return joint_actions(ThirdParty(seen.network), cautious, values, no_prices)
