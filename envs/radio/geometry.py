"""How devices lie from sites, in single precision for the channel's inner loops."""

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import inlined, nested, unsigned

_ARCTAN_BEND = np.float32(0.596227)
_TINY = np.float32(1e-12)

# The leading bits of a float grow with its logarithm. Those of a squared distance make the rows
# of a table that runs from 8 m to 1,000 km, in steps of at most 0.1%.
_DROPPED_BITS = 14
_FIRST_ROW = int(np.float32(2**6).view(np.int32)) >> _DROPPED_BITS
_END_ROW = int(np.float32(2**40).view(np.int32)) >> _DROPPED_BITS
_ROW_MIDDLES = (2 * np.arange(_FIRST_ROW, _END_ROW, dtype=np.int32) + 1) << _DROPPED_BITS - 1
ROW_DISTANCES_M = np.sqrt(_ROW_MIDDLES.view(np.float32), dtype=float)


@inlined
def table_row(square_m2: np.float32) -> int:
    """Return the index in `ROW_DISTANCES_M` that is nearest to a distance, given its square."""
    leading = np.int32(np.float32(square_m2).view(np.int32) >> _DROPPED_BITS)
    return int(min(max(leading, np.int32(_FIRST_ROW)), np.int32(_END_ROW - 1)) - _FIRST_ROW)


@nested
def offsets_m(
    position_m: FloatArray, site: IntArray, sites_m: FloatArray, copies_m: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return how far east and north of their sites' nearest copies (devices, 2) positions lie.

    `site` and the results have the shape (sites of a device, devices).
    """
    count, devices = site.shape
    east_m, north_m = np.empty(site.shape, np.float32), np.empty(site.shape, np.float32)
    for s in range(count):
        for d in range(devices):
            k = unsigned(site[s, d])
            east_m[s, d] = np.float32(position_m[d, 0]) - sites_m[k, 0]
            north_m[s, d] = np.float32(position_m[d, 1]) - sites_m[k, 1]
        if len(copies_m) > 1:
            _wrap_around(east_m[s], north_m[s], copies_m)
    return east_m, north_m


@inlined
def _wrap_around(east_m: FloatArray, north_m: FloatArray, copies_m: FloatArray) -> None:
    for d in range(len(east_m)):
        first_east, first_north = east_m[d], north_m[d]
        for copy in range(len(copies_m)):
            east, north = first_east - copies_m[copy, 0], first_north - copies_m[copy, 1]
            if east**2 + north**2 < east_m[d] ** 2 + north_m[d] ** 2:
                east_m[d], north_m[d] = east, north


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
