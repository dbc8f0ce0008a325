"""The settings of a PPO run."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from fedslice.envs.sections import Section, Share


class PPOHyperparameters(Section):
    method: Literal["ppo"] = "ppo"
    gamma: float = Field(0.85, ge=0, lt=1)
    gae_lambda: Share = 0.8
    lr: float = Field(0.003, gt=0, le=1)
    clip: float = Field(0.2, gt=0, le=1)
    entropy_weight: NonNegativeFloat = 0.003
    epochs: int = Field(2, ge=1, le=100)
    minibatches: int = Field(16, ge=1, le=4096)
    hidden_units: int = Field(32, ge=1, le=1024)
    margin_db: float = Field(0, ge=-10, le=10)  # where devices act on measurements
    slots_per_round: PositiveInt = 50
    num_envs_per_env_runner: int = Field(2, ge=1, le=256)


def is_ppo(card: Mapping[str, Any]) -> bool:
    """Tell whether a stored policy's description is that of a PPO policy."""
    settings = card.get("recipe")
    return isinstance(settings, dict) and settings.get("method") == "ppo"
