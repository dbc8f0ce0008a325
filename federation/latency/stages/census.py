"""The first rounds: how many rows each slice has, and the histograms of all of them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.histograms import Histogram, discover_histograms, tally
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData


@dataclass(frozen=True)
class RowCounts:
    training: int
    validation: int
    test: int
    incomplete: int

    @property
    def complete(self) -> int:
        return self.training + self.validation + self.test


def count_rows(federation: Federation) -> dict[str, RowCounts]:
    return federation.run(_count_rows).open


def shared_histograms(
    federation: Federation, features: int
) -> tuple[tuple[Histogram, ...], Histogram]:
    """The histograms of the features and of the target, over every slice's training rows."""

    def census(edges: Sequence[FloatArray]) -> list[FloatArray]:
        return list(federation.run(partial(_tally, edges)).totals.values())

    *of_features, of_target = discover_histograms(census, features + 1)
    return tuple(of_features), of_target


def _count_rows(data: SliceData) -> Reply[RowCounts]:
    sizes = len(data.training), len(data.validation), len(data.test)
    return Reply(open=RowCounts(*sizes, data.incomplete_rows))


def _tally(edges: Sequence[FloatArray], data: SliceData) -> Reply[None]:
    columns = np.vstack([data.training.features.T, data.training.target])
    return Reply({str(index): tally(columns[index], own) for index, own in enumerate(edges)})
