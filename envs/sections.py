"""What every section of a scenario is made of."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("expected [lowest, highest]")
    return bounds


def _absolute(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError(f"there is no home folder {path.parts[0]}") from None


def _as_list(value: object) -> object:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


#: Lets a key that takes a list take a single value too, or null for none.
OneOrMore = BeforeValidator(_as_list)

Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ordered)]
PositiveRange = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ordered)]
File = Annotated[Path, AfterValidator(_absolute)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _yes_is_no_number(cls, value: object, field: ValidationInfo) -> object:
        # YAML reads yes and off as truth values, which pydantic would take for 1 and 0.
        if isinstance(value, bool) and cls.model_fields[str(field.field_name)].annotation in (
            int,
            float,
        ):
            raise ValueError("expected a number")
        return value


class Columns(Section):
    """The names of a file's coordinate columns, where they are not the usual ones."""

    longitude: str | None = None
    latitude: str | None = None
    x: str | None = None  # in metres, unless the column says otherwise
    y: str | None = None

    @model_validator(mode="after")
    def _one_pair(self) -> Self:
        named = {key for key in Columns.model_fields if getattr(self, key)}
        if named not in (set(), {"longitude", "latitude"}, {"x", "y"}):
            raise ValueError("name both longitude and latitude, or both x and y")
        return self
