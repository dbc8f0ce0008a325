"""How devices lie from sites, in single precision for the channel's inner loops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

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


@inlined
def of_sites(values: NDArray[Any], site: IntArray, out: NDArray[Any]) -> None:
    """Fill in the value of each device's site. Where all sites are linked, that is one site."""
    differs = False
    for d in range(len(site)):
        differs |= site[d] != site[0]
    if differs:
        for d in range(len(site)):
            out[d] = values[unsigned(site[d])]
    else:
        value = values[site[0]]
        for d in range(len(site)):
            out[d] = value


@nested
def offsets_m(
    position_m: FloatArray, site: IntArray, sites_m: FloatArray, copies_m: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return how far east and north of their sites' nearest copies (devices, 2) positions lie.

    `site` and the results have the shape (sites of a device, devices).
    """
    count, devices = site.shape
    apart_m, own_m = np.empty((2, count, devices), np.float32), np.empty(devices, np.float32)
    for axis in range(2):
        for d in range(devices):
            own_m[d] = position_m[d, axis]
        for s in range(count):
            of_sites(sites_m[:, axis], site[s], apart_m[axis, s])
            for d in range(devices):
                apart_m[axis, s, d] = own_m[d] - apart_m[axis, s, d]
    if len(copies_m) > 1:
        for s in range(count):
            _wrap_around(apart_m[0, s], apart_m[1, s], copies_m)
    return apart_m[0], apart_m[1]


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
