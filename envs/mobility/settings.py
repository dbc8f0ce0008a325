"""The `mobility` section of a scenario."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fedslice.envs.parts import PART_NAME, names_a_part
from fedslice.envs.sections import Columns, File, OneOrMore, Range, Section, Share


class Hotspot(Section):
    """A square in which a share of the devices stay."""

    centre_m: tuple[float, float]
    width_m: PositiveFloat
    share: Share


class TrackColumns(Columns):
    id: Annotated[tuple[str, ...], OneOrMore] = ()  # which together tell tracks apart
    time: str | None = None


class Mobility(Section):
    """How devices move. A `file` of tracks takes the place of the model."""

    model: Annotated[str, names_a_part("straight", "waypoints", "streets", "still")] = "straight"
    speed_mps: Range = (1, 20)
    block_m: float = Field(100, ge=1)  # between two streets
    clearance_m: NonNegativeFloat = 0  # that devices which stand still keep from every site
    hotspots: tuple[Hotspot, ...] = ()
    file: File | None = None
    columns: TrackColumns = TrackColumns()
    keep_place: bool | None = None  # by default, tracks in degrees and those of SUMO do

    @model_validator(mode="after")
    def _hotspots_can_be_filled(self) -> Self:
        if sum(hotspot.share for hotspot in self.hotspots) > 1 + 1e-9:
            raise ValueError("the shares of the hotspots add up to more than 1")
        if self.hotspots and self.file:
            raise ValueError("devices that follow the tracks of a file cannot stay in hotspots")
        if self.file and PART_NAME.fullmatch(self.model):
            raise ValueError("give either a file of tracks or a model of your own")
        return self
