"""A scenario: everything that defines a network and its devices. Unknown keys are errors."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fedslice.envs.link_settings import HandoverSettings, MeasurementSettings
from fedslice.envs.mobility.settings import Mobility
from fedslice.envs.parts import names_a_part
from fedslice.envs.radio.settings import Radio
from fedslice.envs.sections import File, PositiveRange, Range, Section, Share
from fedslice.envs.sites.settings import Sites

MAX_DEVICES = 100_000
MAX_SLICES = 32
MAX_SERVICES = 8  # the vertical aggregation visits every coalition of them
MAX_SLOTS = 100_000


class Service(Section):
    name: str = Field(min_length=1)
    demand_mbps: PositiveRange
    delay_budget_ms: PositiveRange
    share: PositiveFloat = 1  # of the devices, in proportion to the other services' shares
    speed_mps: Range | None = None  # in place of mobility.speed_mps


class Traffic(Section):
    model: Annotated[str, names_a_part("redrawn")] = "redrawn"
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

    limits: dict[str, float | str] = Field(default_factory=dict)  # or text such as 512M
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
    measurement: MeasurementSettings = MeasurementSettings()
    handover: HandoverSettings = HandoverSettings()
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
    observation: Annotated[str, names_a_part("full", "paper")] = "full"
    reward: Annotated[str, names_a_part("own", "shared")] = "own"

    @property
    def is_measured(self) -> bool:
        """Whether devices act on measurements and links can fail, which the paper leaves out."""
        return self.radio.model != "paper" or self.radio.file is not None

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
        if self.radio.model == "paper" and (
            self.sites.sectors > 1 or self.sites.wrap_around or self.radio.indoor_share
        ):
            raise ValueError(
                "sites.sectors, sites.wrap_around and radio.indoor_share need a radio.model "
                "other than paper"
            )
        links = (self.measurement, self.handover)
        if not self.is_measured and links != (MeasurementSettings(), HandoverSettings()):
            raise ValueError("measurement and handover need radio.file or another radio.model")
        if len({service.name for service in self.services}) < len(self.services):
            raise ValueError("services: two of them have the same name")
        if self.registration and len(self.registration.slices) not in (1, len(self.slices)):
            raise ValueError(f"registration.slices: give one entry, or {len(self.slices)}")
        return self
