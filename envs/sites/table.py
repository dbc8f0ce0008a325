"""Sites from a user's file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import read_content
from fedslice.envs.sections import Columns
from fedslice.envs.sites import opencellid
from fedslice.envs.sites.geography import LocalMap, Points, find_column, note_once, read_points
from fedslice.envs.sites.geojson import parse_geojson_or_table
from fedslice.envs.sites.settings import MAX_STATIONS, Box, Sites

MARGIN_M = 50.0  # of the area, beyond the outermost sites
_WIDEST_M = 300_000


def read_sites(path: Path, sites: Sites) -> tuple[FloatArray, LocalMap]:
    """Return the sites' positions in metres, in the file's order, and the map on which they lie."""
    table = parse_geojson_or_table(opencellid.with_header(read_content(path)), str(path))
    points = read_points(table, sites.columns)
    if points.seem_degrees:
        note_once(
            f"{path}: x and y are taken as longitude and latitude. If they are metres, name "
            "them in sites.columns.x and sites.columns.y."
        )
        x, y = find_column(table, ("x",)), find_column(table, ("y",))
        points = read_points(table, Columns(longitude=x, latitude=y))
    kept = opencellid.one_network(table, sites, _in_box(points, sites.bbox))
    places = points.east_north[kept]
    places = places[np.sort(np.unique(places, axis=0, return_index=True)[1])]

    middle = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
    centre_degrees = tuple(middle) if points.in_degrees else None
    places_m = LocalMap(centre_degrees).to_metres(replace(points, east_north=places))
    if (width_m := np.ptp(places_m, axis=0).max()) > _WIDEST_M:
        raise UserError(
            f"the sites of {path} span {width_m / 1000:,.0f} km and the limit is "
            f"{_WIDEST_M // 1000} km; look for swapped latitude and longitude, or set sites.bbox"
        )
    mast_m = opencellid.MAST_M if opencellid.lists_cells(table) else 0
    sites_m = _masts_m(places_m, mast_m if sites.mast_m is None else sites.mast_m, path)
    shift_m = MARGIN_M - sites_m.min(axis=0)
    return sites_m + shift_m, LocalMap(centre_degrees, tuple(shift_m))


def _masts_m(places_m: FloatArray, within_m: float, path: Path) -> FloatArray:
    """Join each row with the later ones that lie so near it, at the middle of them all."""
    tree, is_free = scipy.spatial.KDTree(places_m), np.ones(len(places_m), dtype=bool)
    masts_m: list[FloatArray] = []
    while is_free.any():
        if len(masts_m) == MAX_STATIONS:
            raise UserError(
                f"{path} has over the limit of {MAX_STATIONS:,} sites; narrow it with sites.bbox"
            )
        near = np.array(tree.query_ball_point(places_m[is_free.argmax()], within_m))
        masts_m.append(places_m[near[is_free[near]]].mean(axis=0))
        is_free[near] = False
    return np.array(masts_m)


def _in_box(points: Points, box: Box | None) -> BoolArray:
    if box is None:
        return np.ones(len(points.east_north), dtype=bool)
    inside, inside_if_swapped = (
        ((places >= (box.west, box.south)) & (places <= (box.east, box.north))).all(axis=1)
        for places in (points.east_north, points.east_north[:, ::-1])
    )
    if not inside.any():
        hint = "; latitude and longitude seem to be swapped" if inside_if_swapped.any() else ""
        raise UserError(f"no row of {points.source} lies in sites.bbox{hint}")
    return np.asarray(inside)
