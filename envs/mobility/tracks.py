"""Recorded movement from a file, a folder of files or a zip of them, resampled to slots."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from fedslice.common import table_formats
from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.table_limits import check_size
from fedslice.common.tables import read_content
from fedslice.common.typed_table import Table
from fedslice.envs.mobility.formats import TrackTable, parse_tracks
from fedslice.envs.mobility.model import length_m
from fedslice.envs.mobility.points import read_seconds, rows_by_track
from fedslice.envs.mobility.settings import Mobility
from fedslice.envs.sites.geography import LocalMap, Points, note_once, read_points
from fedslice.envs.sites.layout import Layout

MAX_POINTS = 20_000_000  # after resampling

_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xml", ".gpx", ".geojson")
_NEAR_M, _BORDER_M = 5000, 200  # beyond the area
_MAX_SHARE_OUTSIDE = 0.1  # of the points, before the user is told
_FASTEST_MPS, _LONGEST_GLITCH_M = 350, 1000
_TELEPORT_MPS, _FASTEST_U_TURN_MPS = 100, 50


@dataclass(frozen=True)
class Tracks:
    """All tracks end to end, one point a slot."""

    points_m: FloatArray  # (points, 2)
    first: IntArray  # of each track
    length: IntArray
    keep_place: bool  # among the sites


def read_tracks(path: Path, mobility: Mobility, slot_s: float, layout: Layout) -> Tracks:
    tracks: list[FloatArray] = []
    kinds, total, all_seem_degrees = set(), 0, True
    for content, source in _files(path):
        for part in parse_tracks(content, source, mobility.columns):
            points = read_points(part.table, part.columns, layout.map.centre_degrees)
            all_seem_degrees &= points.seem_degrees
            keep_place = mobility.keep_place
            if keep_place is None:
                keep_place = points.in_degrees or part.from_sumo
            kinds.add(keep_place)
            for places_m, times_s in _tracks_of(part, _in_metres(points, layout, keep_place)):
                steps = int((times_s[-1] - times_s[0]) / slot_s + 1e-6) + 1
                if (total := total + steps) > MAX_POINTS:
                    raise UserError(
                        f"{path} makes more than the limit of {MAX_POINTS:,} slots of track"
                    )
                at_s = times_s[0] + slot_s * np.arange(steps)
                tracks.append(np.column_stack([np.interp(at_s, times_s, x) for x in places_m.T]))
    if not kinds:
        raise UserError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}")
    if all_seem_degrees:
        raise UserError(
            f"{path}: x and y seem to be degrees, which need a sites.file of the same place in "
            "degrees. Or name the columns in mobility.columns, as longitude and latitude or as x "
            "and y"
        )
    if len(kinds) > 1:
        raise UserError(f"{path} mixes tracks that keep their place with plain ones in metres")

    length = np.array([len(track) for track in tracks])
    found = Tracks(np.concatenate(tracks), length.cumsum() - length, length, kinds.pop())
    if found.keep_place:
        _check_place(path, found.points_m, layout.area_m)
    return found


def _in_metres(points: Points, layout: Layout, keep_place: bool) -> FloatArray:
    if not keep_place:
        own_map = LocalMap(tuple(points.east_north[0]) if points.in_degrees else None)
        return own_map.to_metres(points)
    try:
        return layout.map.to_metres(points)
    except UserError as error:
        raise UserError(f"{error}, unless mobility.keep_place is false") from None


def _tracks_of(part: TrackTable, places_m: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield each track's places and times. A track ends where SUMO teleports it out of a jam."""
    times_s = read_seconds(part.table, part.columns.time)
    for rows in rows_by_track(part.table, part.columns.id, times_s):
        steps_m, took_s = np.diff(places_m[rows], axis=0), np.diff(times_s[rows])
        if part.from_sumo:
            pieces = np.split(rows, np.flatnonzero(length_m(steps_m) > _TELEPORT_MPS * took_s) + 1)
        else:
            _refuse_leaps(part.table, rows, steps_m, took_s)
            pieces = [rows]
        for piece in pieces:
            yield places_m[piece], times_s[piece]


def _refuse_leaps(table: Table, rows: IntArray, steps_m: FloatArray, took_s: FloatArray) -> None:
    """A leap is a lost GPS fix. Leaps to and fro are two tracks that were taken for one."""
    moved_m = length_m(steps_m)
    remedy = "name the column that tells tracks apart in mobility.columns.id"
    if (leaps := moved_m > np.maximum(_FASTEST_MPS * took_s, _LONGEST_GLITCH_M)).any():
        raise UserError(
            f"{table.locate(rows[leaps.argmax() + 1])} leaps {moved_m[leaps.argmax()]:,.0f} m at "
            f"over {_FASTEST_MPS} m/s; remove the row, or {remedy}"
        )
    is_fast = (moved_m > _FASTEST_U_TURN_MPS * took_s) & (took_s > 0)
    turns_back = is_fast[1:] & is_fast[:-1] & ((steps_m[1:] * steps_m[:-1]).sum(axis=1) < 0)
    if turns_back.sum() > max(1, len(rows) / 4):
        raise UserError(
            f"{table.locate(rows[turns_back.argmax() + 1])} turns back at over "
            f"{_FASTEST_U_TURN_MPS} m/s, as do many rows; {remedy}"
        )


def _check_place(path: Path, points_m: FloatArray, area_m: FloatArray) -> None:
    beyond_m = (np.abs(points_m - area_m / 2) - area_m / 2).max(axis=1)
    if beyond_m.min() > _NEAR_M:
        raise UserError(
            f"{path} comes nowhere near the sites; are its coordinates swapped, or on another map?"
        )
    if (outside := (beyond_m > _BORDER_M).mean()) > _MAX_SHARE_OUTSIDE:
        east_m, north_m = points_m.max(axis=0)
        note_once(
            f"{path}: the tracks spend {outside:.0%} of their time over {_BORDER_M} m outside the "
            f"area of {area_m[0]:.0f} x {area_m[1]:.0f} m. They reach to {east_m:.0f} x "
            f"{north_m:.0f} m."
        )


def _files(path: Path) -> Iterator[tuple[bytes, str]]:
    """Yield each file's content, and its name for messages."""
    if path.is_dir():
        for file in sorted(file for file in path.rglob("*") if _is_data(file.relative_to(path))):
            yield read_content(file), str(file)
    elif path.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                check_size(sum(member.file_size for member in members), str(path))
                for name in sorted(filter(_is_data, map(PurePath, archive.namelist()))):
                    source = f"{path}/{name}"
                    yield table_formats.unpack_gzip(archive.read(name.as_posix()), source), source
        except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"cannot read {path}: {error}") from error
    else:
        yield read_content(path), str(path)


def _is_data(name: PurePath) -> bool:
    """Not the hidden files that macOS and editors leave, nor the notes that come with data."""
    beside_data = name.stem.lower() in ("readme", "license", "licence")
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in name.parts)
    is_read = name.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
    return is_read and not (hidden or beside_data)
