"""Coordinates in users' tables, and the map on which they become metres."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.names import name_key
from fedslice.common.progress import note
from fedslice.common.typed_table import Table
from fedslice.common.units import split_unit
from fedslice.envs.sections import Columns

_LONGITUDE, _LATITUDE = ("longitude", "lon", "lng", "long"), ("latitude", "lat")
_X, _Y = ("x", "xm", "easting"), ("y", "ym", "northing")
_GLOBE_DEGREES, _NEAR_DEGREES = (180, 90), 2
_SHORTEST_SPAN_M, _SHORTEST_STEP_M = 5, 0.01

#: Each simulator reads its scenario's files again, and the user need hear of them only once.
note_once = lru_cache(maxsize=64)(note)


@dataclass(frozen=True)
class Points:
    source: str
    east_north: FloatArray  # (rows, 2): longitude and latitude, or x and y in metres
    in_degrees: bool
    seem_degrees: bool = False  # they came under a bare x and y, and in metres all but coincide


def find_column(table: Table, names: tuple[str, ...]) -> str | None:
    """Return the column with the earliest of these names, in any case, punctuation and unit."""
    bare = {
        column: name_key(split_unit(re.sub(r"[(\[].*", "", column))[0]) for column in table.columns
    }
    found = (column for name in names for column in table.columns if bare[column] == name)
    return next(found, None)


def filled(table: Table, column: str, values: FloatArray) -> FloatArray:
    """Return the column's values, unless one is missing."""
    if (is_empty := np.isnan(values)).any():
        raise UserError(f"{table.locate(int(is_empty.argmax()), column)} is empty")
    return values


def read_points(table: Table, named: Columns, near: tuple[float, ...] | None = None) -> Points:
    """Read each row's place, from the columns that are named or else those with the usual names.

    `near` is the longitude and latitude of the sites, if they have one.
    """
    if named.x and named.y:
        return _in_metres(table, named.x, named.y)
    longitude = named.longitude or find_column(table, _LONGITUDE)
    latitude = named.latitude or find_column(table, _LATITUDE)
    if longitude and latitude:
        return _in_degrees(table, longitude, latitude)
    x, y = find_column(table, _X), find_column(table, _Y)
    if not (x and y):
        raise UserError(
            f"{table.source} needs the columns latitude and longitude, or x and y in metres, or "
            f"their names under the key columns; it has {', '.join(table.columns[:30])}"
        )
    points = _in_metres(table, x, y)
    if (
        name_key(x + y) != "xy"
        or table.unit(x)
        or (np.abs(points.east_north) > max(_GLOBE_DEGREES)).any()
    ):
        return points
    # GIS programs and SUMO also write longitude and latitude under x and y.
    if near and (np.abs(np.median(points.east_north, axis=0) - near) < _NEAR_DEGREES).all():
        return _in_degrees(table, x, y)
    return replace(points, seem_degrees=_are_tiny(points.east_north))


def _in_metres(table: Table, *columns: str) -> Points:
    axes = [filled(table, name, table.numbers(name, unit="m")) for name in columns]
    return Points(table.source, np.column_stack(axes), in_degrees=False)


def _in_degrees(table: Table, *columns: str) -> Points:
    degrees = np.column_stack([filled(table, name, table.numbers(name)) for name in columns])
    if (is_off := np.abs(degrees) > _GLOBE_DEGREES).any():
        row, axis = np.argwhere(is_off)[0]
        fits_swapped = (np.abs(degrees[row, ::-1]) <= _GLOBE_DEGREES).all()
        raise UserError(
            f"{table.locate(row, columns[axis])}: {degrees[row, axis]:g} degrees is off the globe"
            + ("; latitude and longitude seem to be swapped" if fits_swapped else "")
        )
    return Points(table.source, degrees, in_degrees=True)


def _are_tiny(places: FloatArray) -> bool:
    steps = np.hypot(*np.diff(places, axis=0).T)
    if not steps.any() or not (places % 1).any():
        return False
    is_tiny = np.ptp(places, axis=0).max() < _SHORTEST_SPAN_M
    return bool(is_tiny or np.median(steps[steps > 0]) < _SHORTEST_STEP_M)


@dataclass(frozen=True)
class LocalMap:
    """Takes the coordinates of users' files to metres in the area.

    Degrees go through an azimuthal equidistant projection, which is true near its centre.
    """

    centre_degrees: tuple[float, ...] | None = None  # longitude, latitude; None for metres
    shift_m: tuple[float, ...] = (0, 0)

    def to_metres(self, points: Points) -> FloatArray:
        if points.in_degrees != (self.centre_degrees is not None):
            unit = "degrees" if points.in_degrees else "metres"
            raise UserError(f"{points.source} is in {unit}, so sites.file must be as well")
        east, north = points.east_north.T
        if self.centre_degrees:
            from pyproj import Proj

            longitude, latitude = self.centre_degrees
            project = Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")
            east, north = project(east, north)
        return np.column_stack([east + self.shift_m[0], north + self.shift_m[1]])
