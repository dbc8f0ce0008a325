"""What a model records of its training: how it was done, its test errors, and each slice's part."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fedslice.federation.latency.model.regressor import Adjustment

_NOTABLY_WORSE = 1.05
_NOTABLY_BETTER = 0.95


@dataclass(frozen=True)
class Errors:
    """Errors on test rows, in the target's unit."""

    mae: float
    rmse: float
    r2: float | None  # None for a constant target
    rows: int
    coverage: float  # the share inside the 90% interval
    mae_constant: float | None = None  # of always answering the slice's median
    mae_same_as_now: float | None = None  # with a horizon, of predicting no change

    @property
    def no_better_than_constant(self) -> bool:
        return bool(self.mae_constant and self.mae > _NOTABLY_BETTER * self.mae_constant)

    @property
    def no_better_than_now(self) -> bool:
        naive = self.mae_same_as_now
        return naive is not None and self.mae > _NOTABLY_BETTER * naive


@dataclass(frozen=True)
class SliceTrust:
    """What a slice brought, and whether joining paid for it.

    A figure is None if the slice was lost, has too few rows to tell it, or withheld it for
    differential privacy.
    """

    name: str
    rows: int | None = None
    incomplete_rows: int | None = None
    left_out: str | None = None  # why it was lost
    errors: Errors | None = None
    mae_alone: float | None = None
    #: The largest Kolmogorov-Smirnov distance between one of its features and the other slices'.
    distance: float | None = None

    @property
    def coverage(self) -> float | None:
        return self.errors.coverage if self.errors else None

    @property
    def worse_than_alone(self) -> bool:
        if self.errors is None or self.mae_alone is None:
            return False
        return self.errors.mae > _NOTABLY_WORSE * self.mae_alone


@dataclass(frozen=True)
class RiskCurve:
    """The share of a slice's own traffic that is expected to break each SLA."""

    slas: tuple[float, ...]
    shares: tuple[float, ...]


@dataclass(frozen=True)
class SlicePart:
    """All that a model knows of one named slice. It is stored apart, so that it can be withheld."""

    trust: SliceTrust
    adjustment: Adjustment = field(default_factory=Adjustment)
    sizing_adjustment: Adjustment = field(default_factory=Adjustment)
    score_bounds: tuple[float, float] | None = None
    risk: RiskCurve | None = None


@dataclass(frozen=True)
class Effort:
    """What a run cost. The times leave out starting Ray and reading the tables."""

    total_rounds: int  # every exchange with the slices, from first to last
    train_seconds: float
    summary_seconds: float


@dataclass(frozen=True)
class TrainingRecord:
    """How a model was trained."""

    strategy: str
    network: str
    rounds: int  # that fitted the latency network
    seed: int
    secure: bool  # whether updates were seen only as a sum, over three slices or more
    curve: tuple[tuple[int, float], ...]  # (round, validation MAE)
    held_out: str | None = None  # "random rows", "stretches of time" or "the latest rows"
    epsilon: float | None = None  # spent, if the training was differentially private
    delta: float | None = None
    trained_at: str | None = None  # in ISO 8601
    #: The first and last hour of all the rows, if they have dates and the run was not private.
    period: tuple[str, str] | None = None
    updates: int = 0  # how many times it has been updated since it was trained from nothing
    simulated_slices: bool = False  # whether they are known to have been dealt out of one table


def verdicts(errors: Errors, trust: Sequence[SliceTrust]) -> list[str]:
    """Return a sentence for each way in which the model did not pay."""
    sentences = []
    if errors.no_better_than_constant:
        sentences.append(
            f"The model is no better than a constant: its test MAE is {errors.mae:.3g}, and "
            f"always answering the slice's median gives {errors.mae_constant:.3g}."
        )
    for each in trust:
        if each.errors and each.worse_than_alone:
            sentences.append(
                f"Slice '{each.name}' does worse federated than alone: MAE "
                f"{each.errors.mae:.3g} against {each.mae_alone:.3g}, on {each.errors.rows:,} rows."
            )
    return sentences
