"""A trained PPO policy on disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field

from fedslice.common.errors import UserError
from fedslice.envs.parts import names_a_part
from fedslice.envs.scenario import Scenario
from fedslice.policies.ppo.hyperparameters import PPOHyperparameters
from fedslice.policies.ppo.policy import PPOPolicy
from fedslice.policies.stored_weights import StoredWeights, reading_policy


class _Card(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    hyperparameters: PPOHyperparameters = Field(alias="recipe")
    observation: Annotated[str, names_a_part("full", "paper")]
    slots_trained: int


@dataclass(frozen=True)
class StoredPPO(StoredWeights[_Card]):
    @classmethod
    def of(cls, policy: PPOPolicy, slots_trained: int) -> Self:
        card = _Card(
            hyperparameters=policy.hyperparameters,
            observation=policy.observes,
            slots_trained=slots_trained,
        )
        return cls(card, policy.networks.state_dict())

    @classmethod
    def load(cls, folder: Path) -> Self:
        with reading_policy(folder) as (stored, weights):
            return cls(_Card.model_validate(stored.description), weights)

    def for_scenario(self, scenario: Scenario) -> PPOPolicy:
        """Return the policy, which suits any layout and any number of devices."""
        policy = PPOPolicy(self.card.hyperparameters, self.card.observation)
        try:
            policy.networks.load_state_dict(self.weights)
        except RuntimeError as error:
            raise UserError(
                f"{self.card.observation} has other features than the policy was trained on"
            ) from error
        return policy
