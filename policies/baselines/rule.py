"""A built-in rule, which has more to tune where devices act on measurements."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from fedslice.policies.policy import Policy

FILTER_KS = (0, 2, 4, 6, 8, 11)
MARGINS_DB = (-6, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 2, 3)  # below 0 a rule overbooks


class Rule(Policy):
    """On measurements, `measured_grid` takes the place of `grid`.

    It has too many points to try them all, so it is searched one setting at a time, from the best
    of `starting_points`.
    """

    measured_grid: ClassVar[Mapping[str, Sequence[float]]] = {}
    starting_points: ClassVar[Sequence[Mapping[str, float]]] = ()
