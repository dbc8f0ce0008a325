"""A trained policy on disk: safetensors and JSON, which open without Ray and without pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from pydantic import BaseModel, Field

from fedslice.common.arrays import IntArray
from fedslice.common.errors import UserError
from fedslice.common.progress import note
from fedslice.common.storage import local_path
from fedslice.envs.observation import features_of
from fedslice.envs.parts import names_a_part
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import lay_out
from fedslice.envs.traffic import device_services
from fedslice.federation.access.exchange import Ledger
from fedslice.federation.access.outlook import MapReader
from fedslice.federation.access.radio_map import Grid, RadioMap
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import NetworkShape, QNetworks
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.ppo.hyperparameters import is_ppo
from fedslice.policies.stored_weights import StoredWeights, reading_policy

_MAP_FILE = "radio-map.safetensors"


class PolicyCard(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    hyperparameters: Hyperparameters = Field(alias="recipe")
    shape: NetworkShape
    observation: Annotated[str, names_a_part("full", "paper")]
    services: tuple[str, ...]
    owner_services: tuple[int, ...]  # each network's, as an index into `services`
    slots_trained: int
    place: str | None = None  # a digest of the layout and the channel to which the map belongs
    ledger: Ledger | None = None


@dataclass(frozen=True)
class StoredPolicy(StoredWeights[PolicyCard]):
    radio_map: RadioMap | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reading_policy(folder, _MAP_FILE) as (stored, weights):
            if is_ppo(stored.description):
                raise UserError(f"{folder} holds a policy of ppo, which has no Q-networks")
            card, radio_map = PolicyCard.model_validate(stored.description), None
            if card.place:
                radio_map = RadioMap.from_arrays(safetensors.numpy.load(stored.files[_MAP_FILE]))
            return cls(card, weights, radio_map)

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Path]:
        with super().writing(folder) as draft:
            if self.radio_map:
                (draft / _MAP_FILE).write_bytes(safetensors.numpy.save(self.radio_map.arrays()))
            yield draft

    def for_scenario(self, scenario: Scenario) -> LearnedPolicy:
        """Return the policy for any layout and any number of devices.

        Devices take the stored networks of their own service type in turn. After averaging these
        are all the type's global model. A single stored network serves every device.
        The radio map is used only in the place where it was made.
        """
        owners = np.zeros(1, dtype=int)
        if self.card.shape.owners > 1:
            services = device_services(scenario)
            owners = np.zeros_like(services)
            for service in np.unique(services):
                stored = self._owners_of(scenario.services[service].name)
                owners[services == service] = np.resize(stored, np.sum(services == service))
        networks, card = self.networks(owners.tolist()), self.card
        if features_of(card.observation).names != card.shape.extra_features:
            raise UserError(f"{card.observation} has other features than the policy was trained on")
        reader = self._map_reader(scenario, owners)
        return LearnedPolicy(
            networks, card.hyperparameters, card.observation, map_reader=reader, ledger=card.ledger
        )

    def _map_reader(self, scenario: Scenario, owners: IntArray) -> MapReader | None:
        if self.radio_map is None or not scenario.is_measured:
            return None
        grid, known = Grid(scenario, lay_out(scenario)), self.radio_map
        if grid.place != self.card.place or grid.width != known.sums.shape[1]:
            note(
                "The policy's radio map belongs to other sites or another channel, so it plays "
                "without one. Train it here to have a map."
            )
            known = RadioMap.empty(grid, shared=known.shared)
        return MapReader(grid, known, np.resize(owners, scenario.devices))

    def networks(self, owners: list[int]) -> QNetworks:
        networks = QNetworks(replace(self.card.shape, owners=len(owners)))
        try:
            networks.load_state_dict({name: each[owners] for name, each in self.weights.items()})
        except RuntimeError as error:
            raise UserError(
                f"the network {self.card.shape.network} has other layers than were trained"
            ) from error
        return networks

    def module(self, *, device: int | None = None, service: str | None = None) -> torch.nn.Module:
        """Return a device's or a service type's Q as plain layers: features in, a value out."""
        return self.networks([self._owner(device, service)]).module(0)

    def export(
        self, folder: Path, *, device: int | None = None, service: str | None = None
    ) -> None:
        """Write that one network as a policy of its own, and as `module.safetensors` for torch."""
        owner = self._owner(device, service)
        networks, its_service = self.networks([owner]), (self.card.owner_services[owner],)
        card = self.card.model_copy(update={"shape": networks.shape, "owner_services": its_service})
        radio_map = self.radio_map.of_owner(owner) if self.radio_map else None
        if local_path(folder).exists() and (folder.is_file() or any(folder.iterdir())):
            raise UserError(f"{folder} already exists; choose another path")
        with StoredPolicy(card, networks.state_dict(), radio_map).writing(folder) as draft:
            plain = safetensors.torch.save(networks.module(0).state_dict())
            (draft / "module.safetensors").write_bytes(plain)

    def _owner(self, device: int | None, service: str | None) -> int:
        owners = self.card.shape.owners
        if (device is None) == (service is None):
            raise UserError("name either a device or a service type")
        if owners == 1 and (service is None or service in self.card.services):
            return 0
        if device is None:
            if not self.card.hyperparameters.averages_weights and owners > 1:
                raise UserError(
                    f"this {self.card.hyperparameters.method} policy shared no weights, so it has "
                    "no model for a service type: name a device"
                )
            if changes := self.card.hyperparameters.changes_to_the_exchange():
                raise UserError(
                    f"with its {changes[0]}, devices of one type may differ: name a device"
                )
            return self._owners_of(str(service))[0]
        if not 0 <= device < owners:
            raise UserError(f"device {device}: the policy has devices 0 to {owners - 1}")
        return device

    def _owners_of(self, service: str) -> list[int]:
        names = [self.card.services[index] for index in self.card.owner_services]
        if service not in names:
            known = ", ".join(dict.fromkeys(names))
            raise UserError(f"the policy has no model for the service '{service}'; it has {known}")
        return [owner for owner, name in enumerate(names) if name == service]
