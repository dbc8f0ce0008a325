"""Stations from a user's table."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.errors import UserError
from fedslice.common.tables import MAX_BYTES, parse_table
from fedslice.envs.sites.geography import LocalMap, read_points
from fedslice.envs.sites.settings import MAX_STATIONS, Box

MARGIN_M = 50.0  # of the area, beyond the outermost stations
_WIDEST_M = 300_000

# OpenCelliD's exports for single countries come without their header.
_OPENCELLID_STARTS = (b"GSM,", b"UMTS,", b"LTE,", b"NR,", b"CDMA,")
_OPENCELLID_HEADER = (
    b"radio,mcc,net,area,cell,unit,lon,lat,range,samples,changeable,created,updated,averageSignal\n"
)


def read_sites(path: Path, box: Box | None) -> tuple[FloatArray, LocalMap | None]:
    """Positions in metres, in the file's order, and the map if the file is in degrees.

    Rows at the very same place, such as the sectors of one mast, are one station.
    """
    points = read_points(parse_table(_content(path), str(path)))
    places = points.east_north
    if box is not None:
        if not _inside(places, box).any():
            swapped = _inside(places[:, ::-1], box).any()
            hint = "; latitude and longitude seem to be swapped" if swapped else ""
            raise UserError(f"no row of {path} lies in sites.bbox{hint}")
        places = places[_inside(places, box)]
    places = places[np.sort(np.unique(places, axis=0, return_index=True)[1])]
    if len(places) > MAX_STATIONS:
        raise UserError(
            f"{path} has {len(places):,} stations and the limit is {MAX_STATIONS:,}; "
            "narrow it with sites.bbox"
        )

    middle = places[np.abs(places - np.median(places, axis=0)).sum(axis=1).argmin()]
    stations_m = LocalMap(tuple(middle)).to_metres(places) if points.in_degrees else places
    if (width_m := np.ptp(stations_m, axis=0).max()) > _WIDEST_M:
        raise UserError(
            f"the stations of {path} span {width_m / 1000:,.0f} km and the limit is "
            f"{_WIDEST_M // 1000} km; look for swapped latitude and longitude, or set sites.bbox"
        )
    shift_m = MARGIN_M - stations_m.min(axis=0)
    shifted_map = LocalMap(tuple(middle), tuple(shift_m)) if points.in_degrees else None
    return stations_m + shift_m, shifted_map


def _content(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            too_large = path.stat().st_size > MAX_BYTES
            content = b"" if too_large else file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    if too_large or len(content) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB")
    return _OPENCELLID_HEADER + content if content.startswith(_OPENCELLID_STARTS) else content


def _inside(places: FloatArray, box: Box) -> BoolArray:
    within = (places >= (box.west, box.south)) & (places <= (box.east, box.north))
    return np.asarray(within.all(axis=1))
