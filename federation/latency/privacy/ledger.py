"""The privacy budget, and what has been spent of it.

A row trains, validates or tests, whatever the other rows are. So each of the three parts has the
whole budget to itself, and a run spends the most that any part does (parallel composition).
"""

import math
import warnings
from dataclasses import dataclass, field
from typing import Literal

Part = Literal["training", "validation", "test"]

_RENYI_ORDERS = (*(1 + step / 8 for step in range(1, 40)), *range(6, 33), 48, 64, 128, 256, 512)


@dataclass(frozen=True)
class Charge:
    """So many Gaussian releases, each on a Poisson sample of the rows of one part."""

    part: Part
    noise: float  # the noise's standard deviation over the most that one row can change
    sample_rate: float = 1.0
    count: int = 1


@dataclass
class PrivacyLedger:
    epsilon: float
    delta: float
    charges: list[Charge] = field(default_factory=list)

    @property
    def spent(self) -> float:
        """The epsilon of everything charged so far."""
        parts = {charge.part for charge in self.charges}
        return max((self._epsilon_with(Charge(part, 1, count=0)) for part in parts), default=0.0)

    def least_noise(self, part: Part, sample_rate: float = 1.0, count: int = 1) -> float:
        """Return the noise at which so many more releases use up what this part has left."""
        too_little, enough = 0.05, 1e6
        while enough / too_little > 1.002:
            noise = math.sqrt(too_little * enough)
            if self._epsilon_with(Charge(part, noise, sample_rate, count)) <= self.epsilon:
                enough = noise
            else:
                too_little = noise
        return enough

    def _epsilon_with(self, further: Charge) -> float:
        # Importing opacus brings torch, which takes seconds and which nothing else here needs.
        from opacus.accountants.analysis import rdp  # type: ignore[import-untyped]

        orders = list(_RENYI_ORDERS)
        divergences = sum(
            rdp.compute_rdp(
                q=each.sample_rate, noise_multiplier=each.noise, steps=each.count, orders=orders
            )
            for each in (*self.charges, further)
            if each.part == further.part
        )
        with warnings.catch_warnings(action="ignore"):  # that another order might be tighter
            epsilon, _ = rdp.get_privacy_spent(orders=orders, rdp=divergences, delta=self.delta)
        return float(epsilon)
