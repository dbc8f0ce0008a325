"""PPO's actor and critic."""

import torch
from torch import nn

from fedslice.envs.features import GAIN_UNIT, IMMEDIATE_GAIN

_MASKED = -1e4  # as a logit. Minus infinity would make the entropy's gradient NaN


class ActorCritic(nn.Module):
    """The actor scores one candidate at a time, from the same head start as the DDQN's networks:
    the slot's known gain. The critic sees a device's mean, best and former candidate.
    """

    def __init__(self, features: int, hidden_units: int, seed: int = 0) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.actor = _two_layers(features, hidden_units)
            self.critic = _two_layers(3 * features, 2 * hidden_units)
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def logits(self, features: torch.Tensor, allowed: torch.Tensor) -> torch.Tensor:
        """Map (..., candidates, features) to (..., candidates), scoring only the allowed ones."""
        rows = features[allowed]
        scores = GAIN_UNIT * (rows[:, IMMEDIATE_GAIN] + self.actor(rows)[:, 0])
        masked = torch.full(allowed.shape, _MASKED)
        return masked.masked_scatter(allowed, self.log_sharpness.exp() * scores)

    def value(self, summary: torch.Tensor) -> torch.Tensor:
        """Map what `summarised` gives to the expected return."""
        values: torch.Tensor = self.critic(summary)[..., 0]
        return values


def summarised(
    features: torch.Tensor, allowed: torch.Tensor, is_last: torch.Tensor
) -> torch.Tensor:
    """Return the critic's inputs. Features are zero where a candidate is not allowed."""
    mean = features.sum(dim=-2) / allowed.sum(dim=-1, keepdim=True)
    former = (features * is_last[..., None]).sum(dim=-2)
    return torch.cat([mean, features.amax(dim=-2), former], dim=-1)


def turn_log_probabilities(
    logits: torch.Tensor, may_stay: torch.Tensor, offered: torch.Tensor, action: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the log probability of what each device did in a slot, and its policy's entropy.

    It first draws from all its candidates, and stays if that gives the one in `may_stay`.
    Otherwise it draws again among those `offered`, of which a device that stayed has none.
    """
    first = logits.log_softmax(dim=-1)
    second = logits.masked_fill(~offered, _MASKED).log_softmax(dim=-1)
    moved_on = first.masked_fill(may_stay, _MASKED).logsumexp(dim=-1)
    stayed, chose = (each.gather(-1, action[..., None])[..., 0] for each in (first, second))
    entropy = -(first.exp() * first).sum(dim=-1)
    return torch.where(offered.any(dim=-1), moved_on + chose, stayed), entropy


def _two_layers(inputs: int, width: int) -> nn.Sequential:
    last = nn.Linear(width, 1)
    nn.init.zeros_(last.weight)
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last
    )
