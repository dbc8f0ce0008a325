"""How to train. Every setting of a latency run has its one home here."""

from dataclasses import dataclass

from fedslice.common.arguments import as_seed, as_whole_number
from fedslice.common.errors import UserError
from fedslice.federation.latency.data.listing import MAX_FEDERATED_SLICES
from fedslice.federation.latency.model.architecture import NETWORKS, PRIVATE_NETWORK, Architecture
from fedslice.federation.latency.strategies import STRATEGIES, Strategy, SummedGradients

MAX_ROUNDS = 1_000_000
PRIVATE_ROUNDS = 1000
MIN_EPSILON, MAX_EPSILON = 0.1, 100
DEFAULT_DELTA = 1e-6


@dataclass(frozen=True)
class Settings:
    """How to train a latency model.

    Parameters
    ----------
    strategy
        `summed`, `fedavg`, `fedprox`, `median`, `trimmed-mean`, or a `Strategy` object.
    network
        `quantile`, or `paper` for the paper's.
    rounds
        By default the strategy's own, or 1,000 with `epsilon`.
    seed
        Makes the run repeatable, except for the secret draws of `epsilon`.
    secure
        Mask what the slices send, so that only its sum can be read.
    keep_all
        Take every slice's level as meant, and name none as seeming to use another unit.
    quorum
        The fewest slices with which to go on after losing some. By default, a majority.
    allow_few_slices
        Let a federation across nodes have fewer than three slices.
    epsilon, delta
        Train with differential privacy for each row. `delta` is 1e-6 by default.
    train_alone
        Have each slice also train by itself, to tell whether joining paid.

    Raises
    ------
    UserError
        If a setting is out of its limits, or could not be honoured beside another.
    """

    strategy: str | Strategy = "summed"
    network: str = "quantile"
    rounds: int | None = None
    seed: int = 0
    secure: bool = True
    keep_all: bool = False
    quorum: int | None = None
    allow_few_slices: bool = False
    epsilon: float | None = None
    delta: float | None = None
    train_alone: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.strategy, Strategy) and self.strategy not in tuple(STRATEGIES):
            raise UserError(
                f"`strategy` {self.strategy}: choose from {', '.join(STRATEGIES)}, "
                "or give a Strategy object"
            )
        if self.network not in NETWORKS:
            raise UserError(f"`network` {self.network}: choose from {', '.join(NETWORKS)}")
        object.__setattr__(self, "seed", as_seed(self.seed))
        for name, most in (("rounds", MAX_ROUNDS), ("quorum", MAX_FEDERATED_SLICES)):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_whole_number(name, value, 1, most))
        if self.epsilon is not None:
            self._check_private(self.epsilon)
        elif self.delta is not None:
            raise UserError("`delta` needs `epsilon`")

    def _check_private(self, epsilon: float) -> None:
        if not MIN_EPSILON <= epsilon <= MAX_EPSILON:
            raise UserError(f"`epsilon` {epsilon}: the limits are {MIN_EPSILON} and {MAX_EPSILON}")
        if self.delta is not None and not 1e-12 <= self.delta <= 0.01:
            raise UserError(f"`delta` {self.delta}: the limits are 1e-12 and 0.01")
        if self.chosen_strategy != SummedGradients() or not self.secure:
            raise UserError("`epsilon` needs the default `strategy`, and the secure sum")

    @property
    def chosen_strategy(self) -> Strategy:
        return STRATEGIES[self.strategy] if isinstance(self.strategy, str) else self.strategy

    @property
    def strategy_name(self) -> str:
        """A built-in strategy's name, or else its class with its arguments."""
        chosen = self.chosen_strategy
        arguments = ", ".join(f"{key}={value!r}" for key, value in vars(chosen).items())
        names = (name for name, known in STRATEGIES.items() if known == chosen)
        return next(names, f"{type(chosen).__name__}({arguments})")

    @property
    def architecture(self) -> Architecture:
        is_private = self.epsilon is not None and self.network == "quantile"
        return PRIVATE_NETWORK if is_private else NETWORKS[self.network]

    @property
    def fitting_rounds(self) -> int:
        default = self.chosen_strategy.default_rounds if self.epsilon is None else PRIVATE_ROUNDS
        return self.rounds or default

    def rounds_under(self, other: Strategy) -> int:
        """Return the same effort under another strategy, for a network that is trained beside."""
        effort = self.fitting_rounds / self.chosen_strategy.default_rounds
        return max(1, round(effort * other.default_rounds))
