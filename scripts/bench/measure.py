"""Taking rates and ratios."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Work = Callable[[], float]  # does some work, and returns how much

_MIN_SECONDS = 0.5


@dataclass(frozen=True)
class Race:
    """Rates of the same work, one for each repeat."""

    work: str
    unit: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def as_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "ratio": statistics.median(self.ratios),
            "spread": [min(self.ratios), max(self.ratios)],
        }


@dataclass(frozen=True)
class Timing:
    """A whole command, which has no peer."""

    work: str
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Call:
    """A function or an endpoint, once it is warm."""

    work: str
    milliseconds: float


Result = Race | Timing | Call


def rate(work: Work, clock: Callable[[], float] = time.perf_counter) -> float:
    started, done = clock(), 0.0
    while (seconds := clock() - started) < _MIN_SECONDS:
        done += work()
    return done / seconds


def rates_in_turn(
    works: Sequence[Work], repeats: int, clock: Callable[[], float] = time.perf_counter
) -> list[list[float]]:
    """Each one's rates after a warm-up. They take turns, so that a busy spell slows them alike."""
    for work in works:
        work()
    turns = [[rate(work, clock) for work in works] for _ in range(repeats)]
    return [list(own) for own in zip(*turns, strict=True)]
