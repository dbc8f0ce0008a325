"""One test episode of a trained access policy, played only as far as someone looks."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.choices import SlotChoices
from fedslice.explain.access.decision import Decision, decision_of
from fedslice.explain.access.events import Frame
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import Step, play

MAX_KEPT_LINKS = 10_000_000  # a whole step holds about 30 bytes for each device and station


class Playback:
    """Keeps every frame, and as many whole steps as fit. An older step is played again."""

    def __init__(self, checkpoint: Path, scenario: Scenario) -> None:
        self.simulator = Simulator(scenario)
        self.policy = open_policy(checkpoint, self.simulator).policy
        links = scenario.devices * self.simulator.links
        self._room = max(1, MAX_KEPT_LINKS // links)
        self._frames: dict[int, Frame] = {}
        self._steps: OrderedDict[int, Step] = OrderedDict()
        self._playing: Iterator[Step] = iter(())
        self._choices = lru_cache(1)(lambda slot: SlotChoices(self.policy, self.step(slot)))
        self._lock = threading.RLock()  # requests come on threads of their own

    def frame(self, slot: int) -> Frame:
        with self._lock:
            if slot not in self._frames:
                self.step(slot)
            return self._frames[slot]

    def decision(self, slot: int, device: int) -> Decision:
        with self._lock:
            return decision_of(self.policy, self._choices(slot), device)

    def step(self, slot: int) -> Step:
        with self._lock:
            if slot < min(self._steps, default=slot + 1):
                self._steps.clear()
                self._playing = play(self.policy, self.simulator, episodes_for(Purpose.TEST, 1))
            while slot not in self._steps:
                self._keep(next(self._playing))
            return self._steps[slot]

    def _keep(self, step: Step) -> None:
        frame = Frame.of(step)
        self._frames[frame.slot], self._steps[frame.slot] = frame, step
        if len(self._steps) > self._room:
            self._steps.popitem(last=False)
