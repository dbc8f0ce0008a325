"""Coordinates in users' tables, and the map on which they become metres."""

import re
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import Table, name_key

_DEGREES = (("longitude", "lon", "lng", "long"), ("latitude", "lat"))
_METRES = (("xm", "x", "eastingm", "easting"), ("ym", "y", "northingm", "northing"))


@dataclass(frozen=True)
class Points:
    east_north: FloatArray  # (rows, 2): longitude and latitude, or x and y in metres
    in_degrees: bool


def find_column(table: Table, names: tuple[str, ...]) -> str | None:
    """The column with the earliest of these names, whatever its case, punctuation and unit."""
    bare = {column: name_key(re.sub(r"[(\[].*", "", column)) for column in table.columns}
    found = (column for name in names for column in table.columns if bare[column] == name)
    return next(found, None)


def filled(table: Table, column: str, values: FloatArray) -> FloatArray:
    """The column's values, unless one is missing."""
    for row in np.flatnonzero(np.isnan(values)):
        raise UserError(f"{table.locate(int(row), column)} is empty")
    return values


def read_points(table: Table) -> Points:
    for axes in (_DEGREES, _METRES):
        east, north = (find_column(table, names) for names in axes)
        if east and north:
            points = np.column_stack([filled(table, n, table.numbers(n)) for n in (east, north)])
            if axes is _DEGREES:
                _check_degrees(table, points, (east, north))
            elif (unit := table.unit(east)).lower() not in ("", "m", "metres", "meters"):
                raise UserError(f"{table.source}: '{east}' is in {unit}, and must be in metres")
            return Points(points, axes is _DEGREES)
    raise UserError(
        f"{table.source} needs the columns latitude and longitude, or x and y in metres; "
        f"it has {', '.join(table.columns[:30])}"
    )


def _check_degrees(table: Table, points: FloatArray, columns: tuple[str, str]) -> None:
    for row, axis in np.argwhere(np.abs(points) > (180, 90)):
        fits_swapped = (np.abs(points[row]) <= (90, 180)).all()
        raise UserError(
            f"{table.locate(row, columns[axis])}: {points[row, axis]:g} degrees is off the globe"
            + ("; latitude and longitude seem to be swapped" if fits_swapped else "")
        )


@dataclass(frozen=True)
class LocalMap:
    """An azimuthal equidistant projection, which keeps distances true near its centre."""

    centre_degrees: tuple[float, float]  # longitude, latitude
    centre_m: tuple[float, float] = (0, 0)  # where that lies on the map

    def to_metres(self, degrees: FloatArray) -> FloatArray:
        from pyproj import Proj

        longitude, latitude = self.centre_degrees
        project = Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")
        east_m, north_m = project(degrees[:, 0], degrees[:, 1])
        return np.column_stack([east_m + self.centre_m[0], north_m + self.centre_m[1]])
