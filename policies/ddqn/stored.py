"""A trained policy on disk: safetensors and JSON, which open without Ray and without pickle."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import safetensors.torch
import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError

from fedslice.common.errors import UserError
from fedslice.common.storage import local_path
from fedslice.envs.scenario import Scenario
from fedslice.envs.traffic import device_services
from fedslice.policies.checkpoints import POLICY_FORMAT
from fedslice.policies.ddqn.hyperparameters import Hyperparameters
from fedslice.policies.ddqn.networks import NetworkShape, QNetworks
from fedslice.policies.ddqn.policy import LearnedPolicy

_WEIGHTS_FILE = "policy.safetensors"


class PolicyCard(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    hyperparameters: Hyperparameters = Field(alias="recipe")
    shape: NetworkShape
    observation: Literal["full", "paper"]
    services: tuple[str, ...]  # network i belongs to a device of type i modulo their number
    slots_trained: int


@dataclass(frozen=True)
class StoredPolicy:
    card: PolicyCard
    weights: dict[str, torch.Tensor]

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = POLICY_FORMAT.read(folder, only=(_WEIGHTS_FILE,))
        try:
            weights = safetensors.torch.load(stored.files[_WEIGHTS_FILE])
            return cls(PolicyCard.model_validate(stored.description), weights)
        except (KeyError, ValueError, SafetensorError) as error:
            raise UserError(f"{folder} is damaged: {error}") from error

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Path]:
        """Store the policy, with the files that the block adds to the draft that it is given."""
        with POLICY_FORMAT.writing(folder, self.card.model_dump(mode="json")) as draft:
            (draft / _WEIGHTS_FILE).write_bytes(safetensors.torch.save(self.weights))
            yield draft

    def for_scenario(self, scenario: Scenario) -> LearnedPolicy:
        """The policy for any layout and any number of devices.

        Devices take the stored networks of their own service type in turn. After averaging these
        are all the type's global model. A single stored network serves every device.
        """
        owners = np.zeros(1, dtype=int)
        if self.card.shape.owners > 1:
            services = device_services(scenario)
            owners = np.zeros_like(services)
            for service in np.unique(services):
                stored = self._owners_of(scenario.services[service].name)
                owners[services == service] = np.resize(stored, np.sum(services == service))
        return LearnedPolicy(
            self.networks(owners.tolist()), self.card.hyperparameters, self.card.observation
        )

    def networks(self, owners: list[int]) -> QNetworks:
        networks = QNetworks(replace(self.card.shape, owners=len(owners)))
        networks.load_state_dict({name: tensor[owners] for name, tensor in self.weights.items()})
        return networks

    def module(
        self, *, device: int | None = None, service: str | None = None
    ) -> torch.nn.Sequential:
        """One device's or one service type's Q as plain layers: features in, one value out."""
        return self.networks([self._owner(device, service)]).sequential(0)

    def export(
        self, folder: Path, *, device: int | None = None, service: str | None = None
    ) -> None:
        """Write that one network as a policy of its own, and as `module.safetensors` for torch."""
        networks = self.networks([self._owner(device, service)])
        card = self.card.model_copy(update={"shape": networks.shape})
        if local_path(folder).exists() and (folder.is_file() or any(folder.iterdir())):
            raise UserError(f"{folder} already exists; choose another path")
        with StoredPolicy(card, networks.state_dict()).writing(folder) as draft:
            plain = safetensors.torch.save(networks.sequential(0).state_dict())
            (draft / "module.safetensors").write_bytes(plain)

    def _owner(self, device: int | None, service: str | None) -> int:
        owners = self.card.shape.owners
        if (device is None) == (service is None):
            raise UserError("name either a device or a service type")
        if owners == 1 and (service is None or service in self.card.services):
            return 0
        if device is None:
            if self.card.hyperparameters.method == "dac":
                raise UserError("dac has no model for a service type: name a device")
            return self._owners_of(str(service))[0]
        if not 0 <= device < owners:
            raise UserError(f"device {device}: the policy has devices 0 to {owners - 1}")
        return device

    def _owners_of(self, service: str) -> range:
        known = self.card.services[: self.card.shape.owners]
        if service not in known:
            raise UserError(
                f"the policy has no model for the service '{service}'; it has {', '.join(known)}"
            )
        return range(known.index(service), self.card.shape.owners, len(self.card.services))
