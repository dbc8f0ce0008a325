"""Coarse scales built from the shared histograms. Whatever a slice reports lies on one of them."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.latency.model.histograms import Histogram


@dataclass(frozen=True)
class Axis:
    cuts: FloatArray  # (bins - 1,); bin i holds the values above cuts[i - 1] and up to cuts[i]
    centres: FloatArray  # (bins,)
    shares: FloatArray  # (bins,), of all slices' rows

    @classmethod
    def of(cls, histogram: Histogram, max_bins: int) -> "Axis":
        """Join the histogram's bins, half by their rows and half by their width.

        By rows alone, the thin tail in which latency climbs would be a single bin.
        """
        middles = np.clip((histogram.lows + histogram.highs) / 2, *histogram.span)
        shares = histogram.counts / histogram.counts.sum()
        groups = np.unique(middles, return_inverse=True)[1]
        if groups[-1] >= max_bins:
            by_width = (middles - middles[0]) / (middles[-1] - middles[0])
            position = (np.cumsum(shares) - shares + by_width) / 2
            position = position[np.searchsorted(middles, middles)]  # stragglers stay with the rim
            groups = np.unique(np.floor(position * max_bins), return_inverse=True)[1]
        last = np.flatnonzero(np.diff(groups))
        totals = np.bincount(groups, shares).astype(float)
        centres = np.bincount(groups, shares / totals[groups] * middles).astype(float)
        return cls(histogram.highs[last], centres, totals)

    @property
    def mean(self) -> float:
        return float(self.shares @ self.centres)

    @property
    def deviation(self) -> float:
        if len(self.centres) == 1:
            return 0.0
        return float(np.sqrt(self.shares @ (self.centres - self.mean) ** 2))

    def bin_of(self, values: FloatArray) -> IntArray:
        return np.searchsorted(self.cuts, values)

    def rounded(self, values: FloatArray) -> FloatArray:
        return self.centres[self.bin_of(values)]
