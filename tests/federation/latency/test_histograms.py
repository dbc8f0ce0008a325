import numpy as np
import pytest

from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.stages.census import shared_histograms
from fedslice.federation.latency.tasks import SliceData

RNG = np.random.default_rng(0)


def histogram_of(values, slices=3):
    parts = np.array_split(np.sort(values), slices)
    held = [SliceData(str(i), Rows(part[:, None], part)) for i, part in enumerate(parts)]
    (histogram,), _ = shared_histograms(Federation.in_process(held), 1)
    return histogram


@pytest.mark.parametrize(
    "values",
    [
        RNG.normal(0, 1, 5000),
        RNG.normal(3_463_400, 70, 5000),
        RNG.lognormal(0, 4, 5000),
        -RNG.uniform(1e-7, 2e-7, 5000),
        np.append(RNG.uniform(0, 25, 5000), [2032, 1e15]),
    ],
    ids=["signed", "far from zero", "heavy tail", "tiny", "outliers"],
)
def test_quantiles_are_right_at_any_scale_and_no_edge_is_a_raw_value(values):
    histogram, shares = histogram_of(values), np.linspace(0.01, 0.99, 50)
    reached = np.searchsorted(np.sort(values), histogram.quantile(shares)) / len(values)
    np.testing.assert_allclose(reached, shares, atol=0.005)
    np.testing.assert_allclose(
        histogram.share_below(np.quantile(values, shares)), shares, atol=0.005
    )
    assert histogram.rows == len(values)
    assert not np.isin(values[:5000], [histogram.lows, histogram.highs]).any()


def test_outliers_do_not_stretch_the_span():
    assert histogram_of(np.append(RNG.uniform(0, 25, 5000), [2032, 1e15])).span[1] == 25


@pytest.mark.parametrize("levels", [[0.1, 0.3, 0.7, 1.5], [256, 768, 3584, 16384], [-97, 0, 4]])
def test_levels_are_found_exactly(levels):
    assert histogram_of(RNG.choice(levels, 500).astype(float)).levels.tolist() == levels


@pytest.mark.parametrize("value", [0.0, 4.0, np.pi, -1e9 / 7])
def test_a_constant_column_is_recognised(value):
    assert histogram_of(np.full(50, value)).constant
    assert not histogram_of(value + RNG.normal(0, 1e-3 * (abs(value) + 1), 50)).constant


def test_limits_in_bytes_are_levels_whether_binary_or_decimal():
    limits = [200 * 2**20, 5e8, 2**29, 3 * 2**30, 2**37]
    assert histogram_of(np.repeat(limits, [400, 300, 2000, 20, 500])).levels.tolist() == limits
    assert histogram_of(np.linspace(2**28, 2**29, 300)).levels is None
