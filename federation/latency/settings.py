"""How to train: the strategy, the network and the number of rounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.errors import UserError
from fedslice.federation.latency.encoding import InputEncoding, TargetScale
from fedslice.federation.latency.histograms import Histogram
from fedslice.federation.latency.network import Network
from fedslice.federation.latency.regressor import Regressor
from fedslice.federation.latency.strategies import STRATEGIES

MAX_ROUNDS = 1_000_000
QUANTILES = (0.05, 0.5, 0.95)


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[int, ...]
    quantiles: tuple[float, ...]
    ramps: int

    def untrained(
        self,
        features: Sequence[Histogram],
        target: Histogram,
        seed: int,
        directions: Sequence[int] | None = None,
    ) -> Regressor:
        """With `directions`, the prediction rises (1) or falls (-1) with each feature."""
        encoding = InputEncoding.fit(features, self.ramps, directions)
        network = Network(len(encoding.feature), self.hidden, self.quantiles, bool(directions))
        weights = network.initial_weights(np.random.default_rng(seed))
        return Regressor(encoding, TargetScale.fit(target), network, weights)


NETWORKS = {
    "quantile": Architecture(hidden=(64, 64, 64), quantiles=QUANTILES, ramps=64),
    "paper": Architecture(hidden=(20, 20, 20, 20), quantiles=(0.5,), ramps=0),
}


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
