"""How a PPO policy acts."""

import torch

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.features import FEATURES
from fedslice.envs.observation import Observation, features_of
from fedslice.envs.turns import choose_in_turn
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
