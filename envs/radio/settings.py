"""The `radio` section of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from fedslice.envs.parts import names_a_part
from fedslice.envs.sections import Columns, File, Section, Share


class Radio(Section):
    """The transmitters and the channel. A `file` of gains takes the place of the model."""

    model: Literal["paper", "uma", "umi"] = "paper"
    channel: Annotated[str, names_a_part()] | None = None  # your own, over the model or the file
    power_dbm: float = Field(47, ge=-30, le=90)
    bandwidth_mhz: PositiveFloat = 20
    noise_dbm_per_hz: float = Field(-174, ge=-220, le=-100)
    noise_figure_db: float = Field(0, ge=0, le=30)
    max_spectral_efficiency: PositiveFloat = 7.4
    linked_sites: int | None = Field(None, ge=16)  # by default all of up to 128, or else 64

    # For the model paper. The standard sets these for the others.
    shadowing_db: float = Field(8, ge=0, le=30)
    decorrelation_m: PositiveFloat = 50

    # For uma and umi.
    carrier_ghz: float = Field(3.5, ge=0.5, le=100)
    own_variation_db: float = Field(2, ge=0, le=30)  # each device's, on top of the place's channel
    redraw_place: bool = False  # new fields in each episode, as in the drops of a calibration
    indoor_share: Share = 0
    antenna_elements: int = Field(10, ge=1, le=64)  # in a sector's column
    tilt_deg: float = Field(12, ge=-30, le=60)  # below the horizon

    # For a file, which also takes own_variation_db and decorrelation_m.
    file: File | None = None
    columns: Columns = Columns()
    reach_m: PositiveFloat = 50  # how far from a point its value holds

    @model_validator(mode="after")
    def _a_file_holds_the_whole_loss(self) -> Self:
        if self.file and (self.indoor_share or self.redraw_place):
            raise ValueError("the gains of a file allow neither indoor_share nor redraw_place")
        return self
