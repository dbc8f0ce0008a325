"""Following which sites are nearest to each device, and what all the others add up to.

A device is linked afresh once it has moved an eighth of the way to its farthest linked site. So
a slot costs about as much for each device in a network of any size.
"""

from collections.abc import Callable

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, unsigned
from fedslice.envs.mobility.model import length_m
from fedslice.envs.radio.geometry import ROW_DISTANCES_M, table_row
from fedslice.envs.radio.links import every_one
from fedslice.envs.sites.layout import Layout

_LEEWAY = 1 / 8
_FARTHEST_M = 1e9  # the tree finds no site for a place whose distance overflows
_COARSER_BITS = 5  # far sites are looked up to about 2% of their distance

#: At these distances a channel gives the mean gain of one site's stations together.
FAR_DISTANCES_M = ROW_DISTANCES_M[2**_COARSER_BITS // 2 :: 2**_COARSER_BITS]


class NearbySites:
    """`site`, `station` and `far_gain` are replaced when they change, and never overwritten."""

    def __init__(
        self, layout: Layout, count: int, kind: IntArray, mean_gains: Callable[[], FloatArray]
    ) -> None:
        """Link `count` sites. `mean_gains` is called only if that leaves some out.

        It has a row for each kind of place, such as a floor, and `kind` is each device's row.
        """
        self.site = every_one(count, *kind.shape)
        self.station = every_one(count * layout.sectors, *kind.shape)
        self.far_gain = np.zeros(kind.shape)
        self._layout, self._kind, self._has_all = layout, kind, count == len(layout.sites_m)
        if not self._has_all:
            self._mean_gain = mean_gains()
            self._linked_at_m, self._leeway_m = np.zeros((*kind.shape, 2)), np.zeros(kind.shape)

    def follow(self, position_m: FloatArray) -> None:
        """Link afresh the devices that have moved far enough."""
        if self._has_all:
            return
        moved = length_m(position_m - self._linked_at_m) >= self._leeway_m
        if not moved.any():
            return
        layout, here_m = self._layout, position_m[moved].clip(-_FARTHEST_M, _FARTHEST_M)
        distance_m, nearest = layout.site_tree.query(here_m, self.site.shape[-1])
        self._linked_at_m[moved], self._leeway_m[moved] = here_m, _LEEWAY * distance_m[:, -1]

        self.site, self.far_gain = self.site.copy(), self.far_gain.copy()
        self.site[moved] = _in_former_places(self.site[moved], nearest, len(layout.sites_m))
        sites_m = layout.sites_m.T.astype(np.float32, order="C")
        self.far_gain[moved] = _summed_beyond(
            nearest, here_m.astype(np.float32), sites_m, self._mean_gain, self._kind[moved]
        )
        sectors = np.arange(layout.sectors, dtype=np.int16)
        self.station = (self.site[..., None] * layout.sectors + sectors).reshape(*moved.shape, -1)


@compiled
def _in_former_places(former: IntArray, nearest: IntArray, sites: int) -> IntArray:
    """Keep each site that is still among the nearest where it was, and fill the gaps."""
    devices, count = former.shape
    placed = former.copy()
    is_near_to, was_near_to = np.full(sites, -1), np.full(sites, -1)
    for d in range(devices):
        for link in range(count):
            is_near_to[nearest[d, link]], was_near_to[former[d, link]] = d, d
        new = 0
        for link in range(count):
            if is_near_to[former[d, link]] != d:
                while was_near_to[nearest[d, new]] == d:
                    new += 1
                placed[d, link], new = nearest[d, new], new + 1
    return placed


@compiled
def _summed_beyond(
    linked: IntArray, here_m: FloatArray, sites_m: FloatArray, gain: FloatArray, kind: IntArray
) -> FloatArray:
    """Return the summed gain of the sites that are not `linked`. `sites_m` is (2, sites)."""
    summed, rows = np.zeros(len(here_m)), np.empty(sites_m.shape[1], dtype=np.uint32)
    farthest = gain.shape[1] - 1  # whose gain is as good as none
    for d in range(len(here_m)):
        x_m, y_m = here_m[d, 0], here_m[d, 1]
        for s in range(len(rows)):
            square_m2 = (x_m - sites_m[0, s]) ** 2 + (y_m - sites_m[1, s]) ** 2
            rows[s] = table_row(square_m2) >> _COARSER_BITS
        for s in linked[d]:
            rows[s] = farthest
        total, own = 0.0, gain[kind[d]]
        for s in range(len(rows)):
            total += float(own[unsigned(rows[s])])
        summed[d] = total
    return summed
