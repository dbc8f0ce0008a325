"""The settings of a training run."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError, model_validator

from fedslice.common.errors import UserError, describe_invalid
from fedslice.envs.parts import names_a_part
from fedslice.envs.scenario import Scenario
from fedslice.envs.sections import Section, Share
from fedslice.federation.access.methods import METHODS, MethodName
from fedslice.federation.access.radio_map import can_be_mapped


class Hyperparameters(Section):
    """Each field is also an attribute of `FDRLConfig`, and so a key that Tune can search."""

    method: MethodName = "fdrl"
    gamma: float = Field(0.85, ge=0, lt=1)
    lr: float = Field(0.005, gt=0, le=1)
    final_lr_share: Share = 0.05
    decay_slots: PositiveInt = 1500  # over which the rate and the exploration fall
    batch_size: int = Field(32, ge=1, le=4096)
    replay_capacity: PositiveInt = 2000
    target_update_slots: PositiveInt = 25
    hidden_units: int = Field(25, ge=1, le=1024)
    immediate_gain: bool = True
    exploration_noise: NonNegativeFloat = 1
    epsilon: Share = 0
    slots_per_round: PositiveInt = 50
    vertical_every: PositiveInt = 2  # rounds
    price_scale: NonNegativeFloat = 4
    share: bool | Literal["weights", "map"] = True  # what devices pool, if their method does
    radio_map: bool = True  # these three apply where devices act on measurements
    map_every_slots: PositiveInt = 250
    margin_db: float = Field(0, ge=-10, le=10)
    sealed: bool = False
    network: Annotated[str, names_a_part("mlp")] = "mlp"
    aggregation: Annotated[str, names_a_part("mean")] = "mean"
    participation: float = Field(1, gt=0, le=1)  # the share of devices that send in a round
    staleness: int = Field(0, ge=0, le=1000)  # the most rounds that an update arrives late
    weight_bits: int = Field(32, ge=1, le=32)
    rollout_fragment_length: int = Field(10, ge=1, le=1000)
    num_envs_per_env_runner: int = Field(2, ge=1, le=256)

    @model_validator(mode="after")
    def _the_exchange_can_happen(self) -> Self:
        for name in self.changes_to_the_exchange():
            if not self.averages_weights:
                raise ValueError(f"{name} has no effect where devices share no weights")
            if self.sealed:
                raise ValueError(f"{name} must keep its default when sealed, for masks to cancel")
        return self

    def changes_to_the_exchange(self) -> list[str]:
        """Return the settings by which a round differs from the paper's mean over all devices."""
        names = ("aggregation", "participation", "staleness", "weight_bits")
        return [
            name for name in names if getattr(self, name) != type(self).model_fields[name].default
        ]

    @property
    def averages_weights(self) -> bool:
        return METHODS[self.method].averages and self.share in (True, "weights")

    @property
    def shares_map(self) -> bool:
        method = METHODS[self.method]
        return (method.averages or method.central) and self.share in (True, "map")

    def forecasts(self, scenario: Scenario) -> bool:
        """Return whether devices that train in this scenario build a radio map and read it."""
        return self.radio_map and can_be_mapped(scenario) and scenario.observation != "paper"

    def decayed(self, slot: int, final_share: float) -> float:
        """Return a factor that falls in a line from 1 to `final_share`, and stays there."""
        return 1 - (1 - final_share) * min(slot / self.decay_slots, 1)


#: The paper's literal settings: those of the hyperparameters, then those of the scenario.
PAPER_HYPERPARAMETERS: Mapping[str, Any] = {
    "gamma": 0.99,
    "lr": 0.001,
    "final_lr_share": 1,
    "slots_per_round": 2000,
    "target_update_slots": 5,
    "immediate_gain": False,
    "exploration_noise": 0,
    "epsilon": 0.1,
}
PAPER_SCENARIO: Mapping[str, Any] = {"observation": "paper", "reward": "shared", "grant": "uniform"}


def make_hyperparameters(settings: Mapping[str, Any]) -> Hyperparameters:
    try:
        return Hyperparameters.model_validate(settings)
    except ValidationError as error:
        raise UserError(f"training settings: {describe_invalid(error)}") from error
