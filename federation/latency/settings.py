"""How to train: the strategy, the network and the number of rounds."""

from dataclasses import dataclass

from fedslice.common.errors import UserError
from fedslice.federation.latency.model.architecture import NETWORKS
from fedslice.federation.latency.strategies import STRATEGIES

MAX_ROUNDS = 1_000_000


@dataclass(frozen=True)
class Settings:
    """`rounds` defaults to the strategy's own. `keep_all` turns off the screen for wrong units.

    `quorum` is the fewest slices with which to go on after losing some; by default, a majority.
    """

    strategy: str = "summed"
    network: str = "quantile"
    rounds: int | None = None
    seed: int = 0
    secure: bool = True
    keep_all: bool = False
    quorum: int | None = None

    def __post_init__(self) -> None:
        for option, name, known in (
            ("--strategy", self.strategy, STRATEGIES),
            ("--network", self.network, NETWORKS),
        ):
            if name not in known:
                raise UserError(f"{option} {name}: choose from {', '.join(known)}")
        if self.rounds is not None and not 1 <= self.rounds <= MAX_ROUNDS:
            raise UserError(f"--rounds {self.rounds}: the limits are 1 and {MAX_ROUNDS:,}")
        if self.quorum is not None and self.quorum < 1:
            raise UserError(f"--quorum {self.quorum}: it must be at least 1")

    @property
    def total_rounds(self) -> int:
        return self.rounds or STRATEGIES[self.strategy].default_rounds

    @property
    def gradient_rounds(self) -> int:
        """The same effort in single gradient steps, for the models that are trained beside it."""
        effort = self.total_rounds / STRATEGIES[self.strategy].default_rounds
        return max(1, round(effort * STRATEGIES["summed"].default_rounds))
