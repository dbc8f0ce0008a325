"""The formats of track files: SUMO's floating-car data, GPX, GeoJSON points and plain tables."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.common.typed_table import Table
from fedslice.envs.mobility.settings import TrackColumns
from fedslice.envs.sites.geojson import parse_geojson_or_table

_XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<[?!\w]")
_SUMO_MOVERS = ("vehicle", "person", "container")
_SUMO_TIME = "timestep_time"
_OWN_NAMES = {"id": ("id",), "time": "time"}  # of the columns in the tables that are made here

_Elements = Iterator[tuple[str, ElementTree.Element]]


class TrackTable(NamedTuple):
    """A row for each point, and the names of its columns as far as they are known."""

    table: Table
    columns: TrackColumns
    from_sumo: bool = False


def parse_tracks(content: bytes, source: str, named: TrackColumns) -> list[TrackTable]:
    """Tell a file's format by its content. A SUMO table gives one for each kind of mover."""
    if _XML_START.match(content):
        return [_parse_xml(content, source, named)]
    table = parse_geojson_or_table(content, source)
    if not match_column(_SUMO_TIME, table.columns):
        return [TrackTable(table, named)]
    movers = [kind for kind in _SUMO_MOVERS if match_column(f"{kind}_id", table.columns)]
    found = [part for kind in movers if len((part := _sumo_rows(table, kind, named)).table)]
    if not found:
        raise UserError(f"{source} holds no vehicle and no person")
    return found


def _sumo_rows(table: Table, kind: str, named: TrackColumns) -> TrackTable:
    """Leave out the other kinds' rows, and those of time steps in which nothing moved."""
    own = [table.find(f"{kind}_{name}") for name in ("id", "x", "y")]
    is_own = pd.concat([table.text(column) != "" for column in own], axis=1).any(axis=1)
    frame = table.frame.loc[is_own, [table.find(_SUMO_TIME), *own]]
    frame.columns = pd.Index(["time", "id", "x", "y"])
    return TrackTable(
        replace(table, frame=frame), named.model_copy(update=_OWN_NAMES), from_sumo=True
    )


def _parse_xml(content: bytes, source: str, named: TrackColumns) -> TrackTable:
    elements = ElementTree.iterparse(io.BytesIO(content), events=("start", "end"))
    try:
        root = _local_name(next(elements)[1])
        if root == "fcd-export":
            frame = pd.DataFrame(_sumo_points(elements), columns=["id", "time", "x", "y"])
        elif root == "gpx":
            frame = pd.DataFrame(_gpx_points(elements), columns=["id", "time", "lon", "lat"])
        else:
            raise UserError(
                f"{source} is XML of the kind <{root}>; of XML, only GPX and SUMO's floating-car "
                "data (<fcd-export>) are read"
            )
    except UserError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two: encodings
        raise UserError(f"{source} is damaged XML: {error}") from None
    if frame.empty:
        raise UserError(f"{source} holds no points of tracks")
    frame.index += 1
    columns = named.model_copy(update=_OWN_NAMES)
    return TrackTable(Table(source, frame), columns, from_sumo=root == "fcd-export")


def _sumo_points(elements: _Elements) -> Iterator[tuple[str | None, ...]]:
    for event, step in elements:
        if event == "end" and step.tag == "timestep":
            for mover in step:
                name = f"{mover.tag} {mover.get('id')}"
                yield name, step.get("time"), mover.get("x"), mover.get("y")
            step.clear()


def _gpx_points(elements: _Elements) -> Iterator[tuple[str | None, ...]]:
    """Each segment is a track of its own, since reception was lost between two of them."""
    segment = 0
    for event, element in elements:
        if event == "start" and _local_name(element) == "trkseg":
            segment += 1
        elif event == "end" and _local_name(element) == "trkpt":
            yield str(segment), element.findtext("{*}time"), element.get("lon"), element.get("lat")
            element.clear()


def _local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
