"""The page that plays a test episode of a run on a map, and explains each device's decisions."""

import itertools
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from fedslice.common.errors import UserError
from fedslice.envs.coverage import Reception, reception_over_ground
from fedslice.envs.scenario import Scenario
from fedslice.envs.traffic import device_services
from fedslice.explain.access.events import Frame, stations_of
from fedslice.explain.console import map_backgrounds
from fedslice.explain.console.map_backgrounds import Background
from fedslice.explain.console.map_drawing import draw_map
from fedslice.explain.console.pages import Context, Fields, chosen
from fedslice.explain.console.playback import Playback
from fedslice.policies.ddqn.policy import LearnedPolicy

MAX_LISTED_EVENTS = 100


class EpisodeMap:
    """Answers the page for one checkpoint."""

    def __init__(self, checkpoint: Path, scenario: Scenario, slots: int) -> None:
        self._playback, self._scenario = Playback(checkpoint, scenario), scenario
        self._slots, self._layout = slots, self._playback.simulator.layout
        self._background = lru_cache(4)(self._draw_background)

    def answer(self, fields: Fields, options: dict[str, dict[str, str]]) -> Context:
        scenario, playback = self._scenario, self._playback
        zoom, kind, under = (
            chosen(fields, n, options[n]) for n in ("zoom", "events", "background")
        )
        device = _index(fields, "device", scenario.devices) if fields["device"].strip() else None
        asked = _index(fields, "slot", self._slots)
        slot = self._seek(asked, fields["seek"], kind, device)
        frame = playback.frame(slot)
        is_there = device is not None and frame.present[device]
        events = frame.events(kind)
        return {
            "fields": {**fields, "slot": str(slot), "seek": ""},
            "numbers": {"slot": slot},
            "sought_in_vain": fields["seek"] if slot == asked else "",
            "frame": frame,
            "device": device,
            "service": scenario.services[device_services(scenario)[device or 0]].name,
            "decision": playback.decision(slot, device or 0) if is_there else None,
            "drawing": draw_map(self._layout, frame, device, int(zoom), kind),
            "background": self._background(under, (device or 0) * (under == "learnt")),
            "events": list(itertools.islice(events, MAX_LISTED_EVENTS)),
            "more_events": sum(1 for _ in events),
            "outages": [(stations_of(outage), outage) for outage in scenario.outages],
            "slice_use": self._slice_use(frame),
        }

    def _seek(self, slot: int, direction: str, kind: str, device: int | None) -> int:
        """Return the nearest slot in that direction with such an event, or else `slot`."""
        slots = {"next": range(slot + 1, self._slots), "previous": range(slot - 1, -1, -1)}
        frames = map(self._playback.frame, slots.get(direction, ()))
        return next((frame.slot for frame in frames if any(frame.events(kind, device))), slot)

    def _slice_use(self, frame: Frame) -> list[tuple[int, float]]:
        """Return each slice's devices, and the share of its bandwidth that they take."""
        outcome, count = frame.outcome, len(self._scenario.slices)
        slices = outcome.slice[outcome.served]
        used_mhz = np.bincount(slices, outcome.bandwidth_mhz[outcome.served], count)
        shares = used_mhz / self._playback.simulator.network.bandwidth_mhz.sum(axis=1)
        return list(zip(np.bincount(slices, minlength=count), shares, strict=True))

    @cached_property
    def _ground(self) -> Reception:
        return reception_over_ground(self._scenario, self._layout, 0)

    def _draw_background(self, name: str, device: int) -> Background | None:
        if name == "sinr":
            return map_backgrounds.true_sinr(self._layout, self._ground)
        if name == "loss":
            return map_backgrounds.true_loss(self._layout, self._ground)
        if name == "learnt":
            policy = self._playback.policy
            if not isinstance(policy, LearnedPolicy) or policy.map_reader is None:
                raise UserError("background: these devices were trained without a radio map")
            return map_backgrounds.learnt_loss(policy.map_reader, self._ground, device)
        return None


def _index(fields: Fields, name: str, count: int) -> int:
    text = fields[name].strip()
    if not (text.isdecimal() and len(text) < 10 and int(text) < count):
        raise UserError(f"{name}: give a whole number from 0 to {count - 1}")
    return int(text)
