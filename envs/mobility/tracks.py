"""Recorded movement from a table, a folder of tables or a zip of them, resampled to slots."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.common.tables import MAX_BYTES, Table, name_key, parse_table, read_table
from fedslice.envs.sites.geography import filled, find_column, read_points
from fedslice.envs.sites.layout import Layout

MAX_POINTS = 20_000_000  # after resampling

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_TIME_NAMES = ("timestamp", "time", "times", "timems", "timestamps", "timestampms", "datetime", "t")
_ID_NAMES = ("track", "trackid", "trajectory", "trajectoryid", "device", "deviceid", "userid", "id")
_EPOCH_MS_FROM = 1e11  # as seconds it would be the year 5138
_SPREADSHEET_DAYS, _SHORTEST_STEP_S = (20_000, 80_000), 0.01  # the years 1954 to 2119
_NEAR_M = 5000
_FASTEST_MPS, _LONGEST_GLITCH_M = 350, 1000


@dataclass(frozen=True)
class Tracks:
    """All tracks end to end, one point a slot."""

    points_m: FloatArray  # (points, 2)
    first: IntArray  # of each track
    length: IntArray
    on_the_map: bool  # they were in degrees, and keep their place among the stations


def read_tracks(path: Path, slot_s: float, layout: Layout) -> Tracks:
    tracks: list[FloatArray] = []
    kinds, total = set(), 0
    for table in _tables(path):
        points, times_s = read_points(table), _seconds(table)
        kinds.add(points.in_degrees)
        places = points.east_north
        if points.in_degrees:
            if layout.map is None:
                raise UserError(f"{table.source} is in degrees, so sites.file must be as well")
            places = layout.map.to_metres(places)
        for rows in _rows_by_track(table, times_s):
            _check_speeds(table, rows, places, times_s)
            steps = int((times_s[rows[-1]] - times_s[rows[0]]) / slot_s) + 1
            if (total := total + steps) > MAX_POINTS:
                raise UserError(
                    f"{path} makes more than the limit of {MAX_POINTS:,} slots of track"
                )
            at_s = times_s[rows[0]] + slot_s * np.arange(steps)
            tracks.append(
                np.column_stack([np.interp(at_s, times_s[rows], x) for x in places[rows].T])
            )
    if len(kinds) != 1:
        raise UserError(f"{path} {'mixes degrees and metres' if kinds else 'holds no tables'}")

    length = np.array([len(track) for track in tracks])
    found = Tracks(np.concatenate(tracks), length.cumsum() - length, length, kinds.pop())
    near = np.abs(found.points_m - layout.area_m / 2) < layout.area_m / 2 + _NEAR_M
    if found.on_the_map and not near.all(axis=1).any():
        raise UserError(
            f"{path} comes nowhere near the stations; are latitude and longitude swapped?"
        )
    return found


def _check_speeds(table: Table, rows: IntArray, places_m: FloatArray, times_s: FloatArray) -> None:
    """A leap is a lost GPS fix, or two tracks taken for one."""
    moved_m, took_s = (
        np.linalg.norm(np.diff(places_m[rows], axis=0), axis=1),
        np.diff(times_s[rows]),
    )
    for step in np.flatnonzero(moved_m > np.maximum(_FASTEST_MPS * took_s, _LONGEST_GLITCH_M)):
        raise UserError(
            f"{table.locate(rows[step + 1])} leaps {moved_m[step]:,.0f} m at over {_FASTEST_MPS} "
            "m/s; remove the row, or name the column that tells tracks apart `track`"
        )


def _tables(path: Path) -> Iterator[Table]:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if _is_table(file.relative_to(path)))
        yield from map(read_table, files)
    elif path.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise UserError(f"{path} unpacks to over the limit of {MAX_BYTES >> 30} GiB")
                for name in sorted(filter(_is_table, map(PurePath, archive.namelist()))):
                    yield parse_table(archive.read(name.as_posix()), f"{path}/{name}")
        except (OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise UserError(f"cannot read {path}: {error}") from error
    else:
        yield read_table(path)


def _is_table(name: PurePath) -> bool:
    """Not the hidden files that macOS and editors leave, nor the notes that come with data."""
    beside_data = name.stem.lower() in ("readme", "license", "licence")
    hidden = any(part.startswith((".", "__MACOSX")) for part in name.parts)
    return name.suffix.lower() in _TABLE_SUFFIXES and not (hidden or beside_data)


def _seconds(table: Table) -> FloatArray:
    column = find_column(table, _TIME_NAMES)
    if column is None:
        raise UserError(f"{table.source} needs a column `time` or `timestamp`")
    times = filled(table, column, table.times(column))
    if not table.holds_numbers(column):
        return times
    if (unit := table.unit(column).lower()) not in ("", "s", "sec", "seconds", "ms", "utc"):
        raise UserError(f"{table.source}: '{column}' is in {unit}, and must be in s or ms")
    if _SPREADSHEET_DAYS[0] < times.min() < times.max() < _SPREADSHEET_DAYS[1] and (
        np.median(np.diff(np.unique(times))) < _SHORTEST_STEP_S
    ):
        raise UserError(
            f"{table.locate(0, column)}: {times[0]:f} looks like a spreadsheet's day number; "
            "save the times in the form 2024-03-31 14:05:09"
        )
    in_ms = name_key(column).endswith("ms") or times.min() > _EPOCH_MS_FROM
    return times / 1000 if in_ms else times


def _rows_by_track(table: Table, times_s: FloatArray) -> list[IntArray]:
    """Each track's rows in order of time. A table with no id column is one track."""
    column = find_column(table, _ID_NAMES)
    ids = table.text(column).factorize()[0] if column else np.zeros(len(table), dtype=int)
    if ids.max() + 1 == len(table):  # an id for every row numbers points, not tracks
        ids = np.zeros_like(ids)
    order = np.lexsort((times_s, ids))
    same_track = np.diff(ids[order]) == 0
    repeats = same_track & (np.diff(times_s[order]) == 0)
    if 4 * repeats.sum() > len(table):
        raise UserError(
            f"{table.locate(order[repeats.argmax() + 1])} repeats a time, as do many rows; give "
            "times to the second, and name the column that tells tracks apart `track`"
        )
    return np.split(order, np.flatnonzero(~same_track) + 1)
