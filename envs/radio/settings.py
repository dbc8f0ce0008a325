"""The `radio` section of a scenario."""

from typing import Literal

from pydantic import (
    Field,
    PositiveFloat,
)

from fedslice.envs.sections import Section


class Radio(Section):
    model: Literal["paper", "uma", "umi"] = "paper"
    power_dbm: float = Field(47, ge=-30, le=90)
    bandwidth_mhz: PositiveFloat = 20
    noise_dbm_per_hz: float = Field(-174, ge=-220, le=-100)
    max_spectral_efficiency: PositiveFloat = 7.4
    carrier_ghz: float = Field(3.5, ge=0.5, le=100)  # for uma and umi
    shadowing_db: float = Field(8, ge=0, le=30)  # for paper; the standard sets it for the others
    decorrelation_m: PositiveFloat = 50  # likewise
