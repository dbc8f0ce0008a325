"""Measuring how fast work is done, and the records that the benchmarks return."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Work = Callable[[], float]  # does some work, and returns how much

_MIN_SECONDS = 0.5


@dataclass(frozen=True)
class Race:
    """Our rates and a peer's on the same work, one of each for every repeat."""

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
    """The time and peak memory of a whole command, or of a slot."""

    work: str
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Call:
    """The time that a function or an endpoint takes after a warm-up."""

    work: str
    milliseconds: float


@dataclass(frozen=True)
class Figure:
    """A measured number that is no time."""

    work: str
    value: float


Result = Race | Timing | Call | Figure


def rate(work: Work, clock: Callable[[], float] = time.perf_counter) -> float:
    """Repeat the work for at least half a second, and return the amount done per second."""
    started, done = clock(), 0.0
    while (seconds := clock() - started) < _MIN_SECONDS:
        done += work()
    return done / seconds


def rates_in_turn(
    works: Sequence[Work], repeats: int, clock: Callable[[], float] = time.perf_counter
) -> list[list[float]]:
    """Return `repeats` rates for each work, after a warm-up.

    The works take turns, so that a busy spell of the machine slows them alike.
    """
    for work in works:
        work()
    turns = [[rate(work, clock) for work in works] for _ in range(repeats)]
    return [list(own) for own in zip(*turns, strict=True)]
