"""What happened in a slot: handovers, failures, lost service and outages."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import STATION_HANDOFF
from fedslice.envs.causes import Cause
from fedslice.envs.scenario import Outage, Scenario
from fedslice.policies.evaluation import Step

EVENT_KINDS = {
    "outage": "outages",
    "failure": "failures",
    "drop": "lost service",
    "handoff": "handovers",
}


@dataclass(frozen=True)
class Event:
    kind: str
    device: int | None
    words: str


@dataclass(frozen=True)
class Frame:
    """What is kept of a slot's first world. Arrays have a row for each device."""

    scenario: Scenario
    slot: int
    present: BoolArray
    position_m: FloatArray
    outcome: Outcome
    was_served: BoolArray
    former_slice: IntArray
    former_station: IntArray

    @classmethod
    def of(cls, step: Step) -> "Frame":
        now, last = step.truth, step.seen.attachment
        outcome = Outcome(*(field[0] for field in step.outcome))
        before = (last.held_mhz[0] > 0, last.slice[0], last.station[0])
        return cls(
            step.seen.scenario, now.slot, now.present[0], now.position_m[0], outcome, *before
        )

    @cached_property
    def marked(self) -> dict[str, BoolArray]:
        """The devices that had each kind of event."""
        outcome = self.outcome
        return {
            "failure": outcome.link_failed | (outcome.cause == Cause.HANDOVER_FAILED),
            "drop": self.was_served & self.present & ~outcome.served,
            "handoff": outcome.handoff_kind > 0,
        }

    def events(self, kind: str = "", device: int | None = None) -> Iterator[Event]:
        """Yield the events, the gravest first; or only those of one kind, or of one device."""
        if kind == "outage" or (not kind and device is None):
            for outage in self.scenario.outages:
                if self.slot in (outage.start_slot, outage.end_slot):
                    change = "went down" if self.slot == outage.start_slot else "came back"
                    yield Event("outage", None, f"{stations_of(outage)} {change}")
        for each, devices in self.marked.items():
            for number in np.flatnonzero(devices).tolist() if kind in ("", each) else ():
                if device in (None, number):
                    yield Event(each, number, self._words(each, number))

    def _words(self, kind: str, device: int) -> str:
        outcome, j, k = self.outcome, self.former_slice[device], self.former_station[device]
        if kind == "failure":
            if outcome.link_failed[device]:
                own = outcome.station[device] if outcome.served[device] else k
                return f"lost its radio link to station {own}"
            return f"failed a handover from station {k}"
        if kind == "drop":
            return f"lost service at station {k}"
        to_slice, to_station = outcome.slice[device], outcome.station[device]
        if outcome.handoff_kind[device] < STATION_HANDOFF:
            return f"changed from slice {j} to {to_slice} at station {k}"
        change = f", and from slice {j} to {to_slice}" if j != to_slice else ""
        return f"moved from station {k} to {to_station}{change}"


def stations_of(outage: Outage) -> str:
    numbers = ", ".join(map(str, outage.stations))
    return f"Stations {numbers}" if len(outage.stations) > 1 else f"Station {numbers}"
