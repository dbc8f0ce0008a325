"""One test episode of a trained access policy, played only as far as someone looks."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.envs.admission import Outcome
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import Step, play

MAX_KEPT_LINKS = 10_000_000  # a whole step holds about 30 bytes for each device and station


@dataclass(frozen=True)
class Frame:
    """What the map shows of a slot. Arrays have a row for each device."""

    slot: int
    present: BoolArray
    position_m: FloatArray
    outcome: Outcome


class Playback:
    """Keeps every frame, and as many whole steps as fit. An older step is played again."""

    def __init__(self, folder: Path, scenario: Scenario) -> None:
        self.simulator = Simulator(scenario)
        self.policy = open_policy(folder, self.simulator).policy
        links = scenario.devices * len(self.simulator.layout.stations_m)
        self._room = max(1, MAX_KEPT_LINKS // links)
        self._frames: dict[int, Frame] = {}
        self._steps: OrderedDict[int, Step] = OrderedDict()
        self._playing: Iterator[Step] = iter(())
        self._lock = threading.RLock()  # requests come on threads of their own

    def frame(self, slot: int) -> Frame:
        with self._lock:
            if slot not in self._frames:
                self.step(slot)
            return self._frames[slot]

    def step(self, slot: int) -> Step:
        with self._lock:
            if slot < min(self._steps, default=slot + 1):
                self._steps.clear()
                self._playing = play(self.policy, self.simulator, episodes_for(Purpose.TEST, 1))
            while slot not in self._steps:
                self._keep(next(self._playing))
            return self._steps[slot]

    def _keep(self, step: Step) -> None:
        now, outcome = step.truth, Outcome(*(field[0] for field in step.outcome))
        self._frames[now.slot] = Frame(now.slot, now.present[0], now.position_m[0], outcome)
        self._steps[now.slot] = step
        if len(self._steps) > self._room:
            self._steps.popitem(last=False)
