"""The `sites` section of a scenario."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    model_validator,
)

from fedslice.envs.sections import File, Section

MAX_STATIONS = 2_000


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
    """Where the stations stand. A `file` takes the place of the layout and sets the area."""

    layout: Literal["listed", "random", "hexagonal"] = "listed"
    positions_m: tuple[tuple[float, float], ...] = Field((), max_length=MAX_STATIONS)
    count: int | None = Field(None, ge=1, le=MAX_STATIONS)
    seed: NonNegativeInt = 0
    file: File | None = None
    bbox: Box | None = None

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
        if self.bbox and self.file is None:
            raise ValueError("bbox selects rows of a file, and there is none")
        return self
