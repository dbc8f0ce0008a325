"""What a model records of its training: how it was done, its test errors, and each slice's part."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Errors:
    """`r2` is None for a constant target. `coverage` is the share inside the 90% interval."""

    mae: float
    rmse: float
    r2: float | None
    rows: int
    coverage: float


@dataclass(frozen=True)
class SliceTrust:
    """Figures are None for a slice that was left out or has no test rows.

    `distance` is the largest Kolmogorov-Smirnov distance between one of the slice's features and
    the same feature at the others: 0 for alike, 1 for no overlap.
    """

    name: str
    rows: int
    incomplete_rows: int
    left_out: str | None
    errors: Errors | None
    mae_alone: float | None
    distance: float | None

    @property
    def coverage(self) -> float | None:
        return self.errors.coverage if self.errors else None


@dataclass(frozen=True)
class TrainingRecord:
    strategy: str
    network: str
    rounds: int
    seed: int
    secure: bool  # whether the orchestrator saw the slices' updates only as a sum
    curve: tuple[tuple[int, float], ...]  # (round, validation MAE)
