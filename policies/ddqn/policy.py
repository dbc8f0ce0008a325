"""From Q values to actions."""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.simulator import Observation
from fedslice.envs.turns import take_turns
from fedslice.federation.access.exchange import Ledger
from fedslice.federation.access.map_pooling import map_bytes_per_slot
from fedslice.federation.access.methods import METHODS
from fedslice.federation.access.outlook import MapReader, steady_outlook
from fedslice.federation.access.third_party import ThirdParty, joint_actions
from fedslice.federation.access.vertical import REPORT_BYTES
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import QNetworks
from fedslice.policies.ddqn.replay import row_length
from fedslice.policies.policy import Policy

_FLOAT_BYTES = 4


class View(NamedTuple):
    """A slot as the devices' networks take it."""

    seen: Observation  # with the needs and gains that the radio map forecasts, if there is one
    features: FloatArray  # (worlds, devices, candidates, features)


class LearnedPolicy(Policy):
    """Devices score their candidates, and then choose alone or through the third party."""

    def __init__(
        self,
        networks: QNetworks,
        hyperparameters: Hyperparameters,
        observes: str,
        third_party: ThirdParty | None = None,
        map_reader: MapReader | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.networks, self.observes, self.map_reader = networks, observes, map_reader
        self.method, self._hyperparameters = METHODS[hyperparameters.method], hyperparameters
        self.protocol = "joint" if self.method.joint else "in turn"
        self._third_party, self._ledger = third_party, ledger
        self.count_costs()

    def count_costs(self) -> None:
        """Work out the bytes and the rounds of a slot, which grow with the radio map."""
        settings, method = self._hyperparameters, self.method
        ledger = self._ledger
        if ledger is None:  # format 1 kept none, and had every device take part in every round
            ledger = Ledger(settings.slots_per_round)
            ledger.charge(settings.averages_weights, self.networks.rows().shape[1])
        device_slots = max(ledger.device_slots, 1)
        self.rounds_per_slot = ledger.uploads / device_slots
        reports_per_slot = method.prices / settings.slots_per_round / settings.vertical_every
        self.bytes_per_slot = (
            ledger.bytes / device_slots
            + REPORT_BYTES * (method.joint + reports_per_slot)
            + method.central * _FLOAT_BYTES * row_length(len(self.networks.shape.features))
        )
        if self.map_reader and self.map_reader.known.shared:
            slots = max(settings.map_every_slots, settings.slots_per_round)
            known, grid = self.map_reader.known, self.map_reader.grid
            self.bytes_per_slot += map_bytes_per_slot(known, grid, slots, sealed=settings.sealed)
            self.rounds_per_slot = max(self.rounds_per_slot, 1 / slots)

    def act(self, observation: Observation) -> IntArray:
        view = self.view(observation)
        return self.choose(view.seen, self.values(*view), jointly=self.method.joint)

    def view(self, seen: Observation) -> View:
        if not self.networks.shape.forecasts:
            return View(seen, seen.features_as(self.observes))
        outlook = self.map_reader.outlook(seen) if self.map_reader else steady_outlook(seen)
        parts = (outlook.seen.features_as(self.observes), outlook.features())
        return View(outlook.seen, np.concatenate(parts, axis=-1))

    def values(self, seen: Observation, features: FloatArray) -> FloatArray:
        """Return Q for every candidate, and minus infinity for those that are not allowed."""
        return np.where(seen.candidates.allowed, self.networks.score(features), -np.inf)

    def planned(self, seen: Observation) -> Observation:
        """Return the observation with the needs by which devices choose, margin included."""
        return seen.with_margin(self._hyperparameters.margin_db * seen.scenario.is_measured)

    def choose(self, seen: Observation, values: FloatArray, *, jointly: bool) -> IntArray:
        seen = self.planned(seen)
        if jointly:
            prices = self.networks.prices(seen.scenario.devices)
            return joint_actions(
                self._third_party or ThirdParty(seen.network), seen, values, prices
            )
        return take_turns(seen, values, values)[0]
