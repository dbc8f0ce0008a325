"""How devices lie from sites, in single precision for the channel's inner loops."""

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled, inlined
from fedslice.envs.sites.layout import Layout

_ARCTAN_BEND = np.float32(0.596227)
_TINY = np.float32(1e-12)


def offsets_m(position_m: FloatArray, layout: Layout) -> tuple[FloatArray, FloatArray]:
    """Return how far east and north of each site's nearest copy these (places, 2) positions lie.

    Both arrays have the shape (places, sites).
    """
    copies_m = (layout.copies_m[:, None] + layout.sites_m).transpose(0, 2, 1)
    return _from_nearest(position_m.astype(np.float32), copies_m.astype(np.float32, order="C"))


@compiled
def _from_nearest(position_m: FloatArray, copies_m: FloatArray) -> tuple[FloatArray, FloatArray]:
    copies, _, sites = copies_m.shape
    east_m = np.empty((len(position_m), sites), dtype=np.float32)
    north_m = np.empty_like(east_m)
    for p in range(len(position_m)):
        x_m, y_m = position_m[p, 0], position_m[p, 1]
        for s in range(sites):
            east_m[p, s], north_m[p, s] = x_m - copies_m[0, 0, s], y_m - copies_m[0, 1, s]
        for copy in range(1, copies):
            for s in range(sites):
                east, north = x_m - copies_m[copy, 0, s], y_m - copies_m[copy, 1, s]
                if east**2 + north**2 < east_m[p, s] ** 2 + north_m[p, s] ** 2:
                    east_m[p, s], north_m[p, s] = east, north
    return east_m, north_m


@inlined
def quarter_turns(along: np.float32, across: np.float32) -> np.float32:
    """Return arctan(across / |along|) in right angles, to within 0.17 degrees.

    This rational form is several times as fast as the exact function.
    """
    mixed = _ARCTAN_BEND * abs(along * across)
    turns = (mixed + across * across) / (along * along + mixed + mixed + across * across + _TINY)
    return turns if across >= 0 else -turns


@inlined
def direction_deg(east_m: np.float32, north_m: np.float32) -> np.float32:
    """Return the angle anticlockwise from the east, between -90 and 270 degrees."""
    angle_deg = np.float32(90) * quarter_turns(east_m, north_m)
    return angle_deg if east_m >= 0 else np.float32(180) - angle_deg
