"""From Q values to actions."""

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.simulator import Observation
from fedslice.federation.access.methods import METHODS
from fedslice.federation.access.third_party import ThirdParty, joint_actions
from fedslice.federation.access.vertical import REPORT_BYTES
from fedslice.policies.ddqn.alone import choose_alone
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import QNetworks
from fedslice.policies.ddqn.replay import ROW_LENGTH
from fedslice.policies.policy import Policy

_FLOAT_BYTES = 4


class LearnedPolicy(Policy):
    """Devices score their candidates, and then choose alone or through the third party."""

    def __init__(
        self,
        networks: QNetworks,
        hyperparameters: Hyperparameters,
        observes: str,
        third_party: ThirdParty | None = None,
    ) -> None:
        self.networks, self.method, self.observes = (
            networks,
            METHODS[hyperparameters.method],
            observes,
        )
        self._third_party = third_party
        self.rounds_per_slot = self.method.averages / hyperparameters.slots_per_round
        model_bytes = _FLOAT_BYTES * networks.rows().shape[1]
        reports_per_slot = (
            self.method.prices * self.rounds_per_slot / hyperparameters.vertical_every
        )
        self.bytes_per_slot = (
            2 * model_bytes * self.rounds_per_slot
            + REPORT_BYTES * (self.method.joint + reports_per_slot)
            + self.method.central * _FLOAT_BYTES * ROW_LENGTH
        )

    def act(self, observation: Observation) -> IntArray:
        values = self.values(observation, observation.features_as(self.observes))
        return self.choose(observation, values, jointly=self.method.joint)

    def values(self, seen: Observation, features: FloatArray) -> FloatArray:
        """Q for every candidate, and minus infinity for those that are not allowed."""
        return np.where(seen.candidates.allowed, self.networks.score(features), -np.inf)

    def choose(self, seen: Observation, values: FloatArray, *, jointly: bool) -> IntArray:
        if jointly:
            prices = self.networks.prices(seen.scenario.devices)
            return joint_actions(
                self._third_party or ThirdParty(seen.network), seen, values, prices
            )
        held, order = seen.attachment.held_mhz > 0, seen.conditions.turn_order
        return choose_alone(seen.network, seen.candidates, values, held, order)
