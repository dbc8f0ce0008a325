"""The first rounds: how many rows each slice has, and the histograms of all of them together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.histograms import Histogram, discover_histograms, tally
from fedslice.federation.latency.model.schema import LARGEST_VALUE
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.tasks import Reply, SliceData, secret_of


@dataclass(frozen=True)
class RowCounts:
    training: int
    validation: int
    test: int
    incomplete: int

    @property
    def complete(self) -> int:
        return self.training + self.validation + self.test


def count_rows(federation: Federation) -> tuple[dict[str, RowCounts], str]:
    """Return each slice's numbers of rows, and how the slices hold rows out."""
    told = federation.run(_count_rows).open
    _, held_out = next(iter(told.values()))
    return {name: counts for name, (counts, _) in told.items()}, held_out


def fingerprint(federation: Federation) -> int:
    """Return a number that changes if any row does, and that is no one slice's."""
    return round(float(federation.run(_share_fingerprint, limit=2**32).totals["fingerprint"]))


def feature_histograms(
    federation: Federation, features: int, binary_levels: bool = True
) -> tuple[Histogram, ...]:
    """Return each feature's histogram over every slice's training rows, thin bins included."""

    def census(edges: Sequence[FloatArray]) -> list[FloatArray]:
        return list(federation.run(partial(_tally_features, edges)).totals.values())

    return discover_histograms(census, features, binary_levels)


def target_histogram(federation: Federation, levels: Mapping[str, float]) -> Histogram:
    """Return the same of the target, each slice's divided by its level if it has one."""

    def census(edges: Sequence[FloatArray]) -> list[FloatArray]:
        result = federation.run_each(
            lambda name: partial(_tally_target, edges[0], levels.get(name, 1.0))
        )
        return [result.totals["target"]]

    return discover_histograms(census, 1)[0]


def shared_histograms(federation: Federation, features: int) -> tuple[list[Histogram], Histogram]:
    """Return the histograms of the features and of the target, for slices on one level."""
    found = (*feature_histograms(federation, features), target_histogram(federation, {}))
    *of_features, of_target = (each.without_thin_bins() for each in found)
    return of_features, of_target


def _count_rows(data: SliceData) -> Reply[tuple[RowCounts, str]]:
    sizes = len(data.training), len(data.validation), len(data.test)
    return Reply(open=(RowCounts(*sizes, data.incomplete_rows), data.held_out))


def _share_fingerprint(data: SliceData) -> Reply[None]:
    parts = data.training, data.validation, data.test
    own = sum(secret_of(rows, f"fingerprint {index}") for index, rows in enumerate(parts))
    return Reply({"fingerprint": np.array(own % 2**32)})


def _tally_features(edges: Sequence[FloatArray], data: SliceData) -> Reply[None]:
    columns = zip(data.training.features.T, edges, strict=True)
    return Reply({str(index): tally(*each) for index, each in enumerate(columns)})


def _tally_target(edges: FloatArray, level: float, data: SliceData) -> Reply[None]:
    limit = np.nextafter(LARGEST_VALUE, 0)
    return Reply({"target": tally(np.clip(data.training.target / level, -limit, limit), edges)})
