"""The `sites` section of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from fedslice.envs.sections import Columns, File, OneOrMore, Section

MAX_STATIONS = 2_000
RINGS = {7: 1, 19: 2, 37: 3, 61: 4}  # around the middle site, by the number of sites


class Box(Section):
    """In degrees, or in metres if the file is."""

    south: float
    west: float
    north: float
    east: float

    @model_validator(mode="after")
    def _has_an_inside(self) -> Self:
        if self.south >= self.north or self.west >= self.east:
            raise ValueError("south must be less than north, and west less than east")
        return self


class Sites(Section):
    """Where the sites stand. A `file` takes the place of the layout and sets the area."""

    layout: Literal["listed", "random", "hexagonal"] = "listed"
    positions_m: tuple[tuple[float, float], ...] = Field((), max_length=MAX_STATIONS)
    count: int | None = Field(None, ge=1, le=MAX_STATIONS)
    spacing_m: PositiveFloat | None = None  # of a hexagonal layout, which otherwise fills the area
    wrap_around: bool = False
    sectors: int = Field(1, ge=1, le=6)  # the stations of a site; a single one radiates all round
    seed: NonNegativeInt = 0  # of the place: a random layout, shadowing and lines of sight
    file: File | None = None

    # For a file.
    columns: Columns = Columns()
    bbox: Box | None = None
    radio: Annotated[tuple[str, ...], OneOrMore] = ()  # OpenCelliD's generation, such as LTE
    mcc: Annotated[tuple[NonNegativeInt, ...], OneOrMore] = ()  # its country
    net: Annotated[tuple[NonNegativeInt, ...], OneOrMore] = ()  # its operator
    mast_m: NonNegativeFloat | None = None  # rows so near each other are one site

    @model_validator(mode="after")
    def _has_stations(self) -> Self:
        listed = len(self.positions_m)
        if (
            self.file is None
            and self.layout == "listed"
            and (not listed or self.count not in (None, listed))
        ):
            raise ValueError(
                "give positions_m, a file, or a count with the layout random or hexagonal"
            )
        if self.file is None and self.layout != "listed" and (listed or not self.count):
            raise ValueError(f"the layout {self.layout} takes a count; positions_m needs `listed`")
        if self.file is None and (self.bbox or self.radio or self.mcc or self.net):
            raise ValueError("bbox, radio, mcc and net select rows of a file, and there is none")
        return self

    @model_validator(mode="after")
    def _grid_is_whole(self) -> Self:
        if self.spacing_m and self.layout != "hexagonal":
            raise ValueError("spacing_m needs the layout hexagonal")
        if self.wrap_around and (self.file or not self.spacing_m or self.count not in RINGS):
            raise ValueError(
                "wrap_around needs the layout hexagonal with spacing_m, no file, and a count of "
                + " or ".join(map(str, RINGS))
            )
        return self
