"""A scenario: everything that defines a network and its devices. Unknown keys are errors."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fedslice.common.quantities import parse_quantity

MAX_DEVICES = 50_000
MAX_STATIONS = 2_000
MAX_LINKS = 10_000_000  # devices times stations
MAX_SLICES = 32
MAX_SERVICES = 8  # the vertical aggregation visits every coalition of them
MAX_SLOTS = 100_000


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("expected [lowest, highest]")
    return bounds


Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ordered)]
PositiveRange = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ordered)]
Quantity = Annotated[float, BeforeValidator(lambda value: parse_quantity(str(value)))]  # or 512M
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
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


class Radio(Section):
    model: Literal["paper", "uma", "umi"] = "paper"
    power_dbm: float = Field(47, ge=-30, le=90)
    bandwidth_mhz: PositiveFloat = 20
    noise_dbm_per_hz: float = Field(-174, ge=-220, le=-100)
    max_spectral_efficiency: PositiveFloat = 7.4
    carrier_ghz: float = Field(3.5, ge=0.5, le=100)  # for uma and umi
    shadowing_db: float = Field(8, ge=0, le=30)  # for paper; the standard sets it for the others
    decorrelation_m: PositiveFloat = 50  # likewise


class Mobility(Section):
    """How devices move. A `file` of tracks takes the place of the model."""

    model: Literal["straight", "waypoints"] = "straight"
    speed_mps: Range = (1, 20)
    file: File | None = None


class Service(Section):
    name: str = Field(min_length=1)
    demand_mbps: PositiveRange
    delay_budget_ms: PositiveRange


class Traffic(Section):
    redraw_probability: Share = 0.02
    burst_ms: NonNegativeFloat = 5
    arriving_share: Share = 0
    leaving_share: Share = 0


class Slice(Section):
    """The paper's T_j, R_j, core rate and b_jk. Those left out follow the scenario's `spread`."""

    core_delay_ms: NonNegativeFloat
    rate_mbps: PositiveFloat
    core_mbps: PositiveFloat | None = None
    bandwidth_mhz: tuple[NonNegativeFloat, ...] | None = None


class Spread(Section):
    """Each station shares its bandwidth equally among some of the slices, taken in rotation."""

    slices_per_station: PositiveInt = 4
    core_mbps_per_mhz: PositiveFloat = 4


class HandoffCost(Section):
    slice: NonNegativeFloat = 0.5
    station: NonNegativeFloat = 1.5
    both: NonNegativeFloat = 2.0

    @model_validator(mode="after")
    def _both_costs_most(self) -> Self:
        if self.both < max(self.slice, self.station):
            raise ValueError("`both` must cost at least as much as `slice` and as `station`")
        return self


class Outage(Section):
    """The stations neither serve nor interfere from `start_slot` until just before `end_slot`."""

    stations: tuple[NonNegativeInt, ...] = Field(min_length=1)
    start_slot: NonNegativeInt
    end_slot: PositiveInt

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end_slot <= self.start_slot:
            raise ValueError("end_slot must come after start_slot")
        return self


class Amf(Section):
    """One slice's AMF: its limits and background load for the latency model, or else its waits.

    `wait_s` gives the registration time with 1, 2, ... requests at once. Further ones queue.
    """

    limits: dict[str, Quantity] = {}
    background_load: NonNegativeFloat = 0
    wait_s: tuple[NonNegativeFloat, ...] = ()


class Registration(Section):
    model: File | None = None
    slices: tuple[Amf, ...] = Field(min_length=1)  # one for each slice, or one for all

    @model_validator(mode="after")
    def _one_source_of_waits(self) -> Self:
        for amf in self.slices:
            if self.model and amf.wait_s:
                raise ValueError("give either a model or wait_s")
            if not self.model and (amf.limits or amf.background_load or not amf.wait_s):
                raise ValueError("without a model, each slice takes wait_s and nothing else")
        return self


class Scenario(Section):
    devices: int = Field(50, ge=1, le=MAX_DEVICES)
    slots: int = Field(100, ge=1, le=MAX_SLOTS)
    slot_s: PositiveFloat = 1
    area_m: tuple[PositiveFloat, PositiveFloat] = (1060, 1060)
    sites: Sites
    radio: Radio = Radio()
    mobility: Mobility = Mobility()
    services: tuple[Service, ...] = Field(min_length=1, max_length=MAX_SERVICES)
    traffic: Traffic = Traffic()
    slices: tuple[Slice, ...] = Field(min_length=1, max_length=MAX_SLICES)
    spread: Spread = Spread()
    handoff_cost: HandoffCost = HandoffCost()
    round_cost: NonNegativeFloat = 0.5  # what one device's part in one federated round costs
    outages: tuple[Outage, ...] = ()
    registration: Registration | None = None
    candidate_stations: int = Field(4, ge=2, le=16)
    objective: Literal["efficiency", "throughput", "served"] = "efficiency"
    served_bonus: NonNegativeFloat = 0  # added to the gain of each served device
    grant: Literal["minimum", "uniform"] = "minimum"
    observation: Literal["full", "paper"] = "full"
    reward: Literal["own", "shared"] = "own"

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        for index, service in enumerate(self.services):
            if not any(
                offer.rate_mbps >= service.demand_mbps[0]
                and offer.core_delay_ms < service.delay_budget_ms[1]
                for offer in self.slices
            ):
                raise ValueError(
                    f"services.{index}: no slice can carry '{service.name}'; one needs a rate_mbps "
                    f"of {service.demand_mbps[0]:g} or more and a core_delay_ms under "
                    f"{service.delay_budget_ms[1]:g}"
                )
        if len({service.name for service in self.services}) < len(self.services):
            raise ValueError("services: two of them have the same name")
        if self.registration and len(self.registration.slices) not in (1, len(self.slices)):
            raise ValueError(f"registration.slices: give one entry, or {len(self.slices)}")
        return self
