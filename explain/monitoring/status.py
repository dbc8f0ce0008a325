"""How the watched slices stand at one moment."""

import math
from dataclasses import asdict, dataclass

import pandas as pd

from fedslice.common.display import Displayable
from fedslice.explain.monitoring.scoring import Score


@dataclass(frozen=True)
class SliceStatus:
    """What a slice's newest row says. What is unknown, as all is once it is old, is NaN or None."""

    prediction: float = math.nan
    upper: float = math.nan
    sla: float = math.nan
    risk: float = math.nan  # the probability of exceeding the SLA
    headroom: float = math.nan  # in the load's unit
    coverage: float = math.nan  # over the recent rows
    in_range: bool | None = None
    stale: bool | None = None
    age_s: float = math.inf  # of that row


@dataclass(frozen=True, repr=False)
class Status(Displayable):
    """Each slice's status, under "" if the source names none.

    `score` is of the recent rows, as of the last poll that succeeded. `problem` says why the last
    one failed, and `notes` holds the server's warnings and the gaps.
    """

    slices: dict[str, SliceStatus]
    score: Score | None
    problem: str | None
    notes: tuple[str, ...]

    def _display(self) -> tuple[str, pd.DataFrame]:
        rows = {name: asdict(each) for name, each in self.slices.items()}
        text = self.problem or (self.score.summary if self.score else "")
        return text, pd.DataFrame.from_dict(rows, orient="index").rename_axis("slice")
