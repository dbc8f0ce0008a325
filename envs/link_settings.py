"""The `measurement` and `handover` sections of a scenario. They apply to `uma` and `umi`."""

from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from fedslice.envs.sections import Section


class MeasurementSettings(Section):
    """How well a device knows its channel and its place. Errors are standard deviations."""

    error_db: float = Field(1.2, ge=0, le=30)
    position_error_m: float = Field(3, ge=0, le=1000)  # along each axis
    velocity_error_mps: float = Field(0.5, ge=0, le=100)  # likewise
    filter_k: float = Field(4, ge=0, le=19)  # of the L3 filter, unless the policy sets its own


class HandoverSettings(Section):
    """Interruptions and failures, after 3GPP TR 36.839."""

    interruption_ms: float = Field(40, ge=0, le=60_000)
    q_out_db: float = Field(-8, ge=-100, le=100)
    q_in_db: float = Field(-6, ge=-100, le=100)
    t310_s: PositiveFloat = 1
    reestablish_s: float = Field(0.5, ge=0, le=3600)

    @model_validator(mode="after")
    def _q_in_is_the_higher(self) -> Self:
        if self.q_in_db < self.q_out_db:
            raise ValueError("q_in_db must be at least q_out_db")
        return self
