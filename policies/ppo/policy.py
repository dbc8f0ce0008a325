"""A trained PPO policy, in play and on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import safetensors.torch
import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.features import FEATURES
from fedslice.envs.observation import Observation, features_of
from fedslice.envs.parts import names_a_part
from fedslice.envs.scenario import Scenario
from fedslice.envs.turns import choose_in_turn
from fedslice.policies.checkpoints import POLICY_FORMAT, WEIGHTS_FILE
from fedslice.policies.ddqn.threads import threads_for
from fedslice.policies.policy import Policy
from fedslice.policies.ppo.hyperparameters import PPOHyperparameters
from fedslice.policies.ppo.networks import ActorCritic


class PPOPolicy(Policy):
    """Each device in turn takes its likeliest candidate among those with room."""

    protocol = "in turn"

    def __init__(self, hyperparameters: PPOHyperparameters, observes: str, seed: int = 0) -> None:
        self.hyperparameters, self.observes = hyperparameters, observes
        features = len(FEATURES) + len(features_of(observes).names)
        self.networks = ActorCritic(features, hyperparameters.hidden_units, seed)

    def act(self, observation: Observation) -> IntArray:
        features = observation.features_as(self.observes)
        # It learns in one place, to which each device sends its candidates, action and reward.
        self.bytes_per_slot = features.itemsize * (features[0, 0].size + 2)
        return choose_in_turn(self.planned(observation), self.logits(observation, features))

    def planned(self, seen: Observation) -> Observation:
        """Return the observation with the needs by which devices choose, margin included."""
        return seen.with_margin(self.hyperparameters.margin_db * seen.scenario.is_measured)

    def logits(self, seen: Observation, features: FloatArray) -> FloatArray:
        allowed = seen.candidates.allowed
        with torch.inference_mode(), threads_for(seen.conditions.present.size // 4):
            logits = self.networks.logits(torch.from_numpy(features), torch.from_numpy(allowed))
        return logits.double().numpy()


class _Card(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    hyperparameters: PPOHyperparameters = Field(alias="recipe")
    observation: Annotated[str, names_a_part("full", "paper")]
    slots_trained: int


@dataclass(frozen=True)
class StoredPPO:
    card: _Card
    weights: dict[str, torch.Tensor]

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
        stored = POLICY_FORMAT.read(folder, only=(WEIGHTS_FILE,))
        try:
            weights = safetensors.torch.load(stored.files[WEIGHTS_FILE])
            return cls(_Card.model_validate(stored.description), weights)
        except (KeyError, ValueError, SafetensorError) as error:
            raise UserError(f"{folder} is damaged: {error}") from error

    @contextmanager
    def writing(self, folder: Path) -> Iterator[Path]:
        """Store the policy, with the files that the block adds to the draft that it is given."""
        with POLICY_FORMAT.writing(folder, self.card.model_dump(mode="json")) as draft:
            (draft / WEIGHTS_FILE).write_bytes(safetensors.torch.save(self.weights))
            yield draft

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
