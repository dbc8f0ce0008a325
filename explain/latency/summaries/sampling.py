"""Which of its rows a slice uses for a summary."""

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.tasks import SliceData

FOLDS = 10  # sums are kept apart for random tenths of the rows, so that they can be bootstrapped


def fraction_for(rows: int, model: LatencyModel) -> float:
    """Return the fraction of every slice that makes about this many rows in all.

    With one fraction for all, sums weigh slices by their rows, and cost the same at any size.
    """
    return min(1.0, rows / model.target_histogram.rows)


def sample_folds(data: SliceData, fraction: float, purpose: str) -> list[FloatArray]:
    """Deal a repeatable sample of the training rows into `FOLDS` folds. Some may be empty."""
    random = data.random(purpose)
    rows = data.training.features
    rows = random.permutation(rows[random.random(len(rows)) < fraction])
    return [rows[fold::FOLDS] for fold in random.permutation(FOLDS)]


def sample_rows(data: SliceData, fraction: float, purpose: str) -> FloatArray:
    return np.concatenate(sample_folds(data, fraction, purpose))
