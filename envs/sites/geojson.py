"""The points of a GeoJSON file (RFC 7946) as a table."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fedslice.common.errors import UserError
from fedslice.common.tables import parse_table
from fedslice.common.typed_table import Table

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_DEGREES = re.compile(r"CRS84|:4326$")


def parse_geojson_or_table(content: bytes, source: str) -> Table:
    """Read a table, or GeoJSON as a row for each point with its place and properties."""
    if not _JSON_START.match(content):
        return parse_table(content, source)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is damaged JSON: {error}") from None
    if document.get("type") not in ("FeatureCollection", "Feature", "MultiPoint", "Point"):
        raise UserError(f"{source} is JSON, but no GeoJSON of points")
    try:
        rows = list(_rows(document, source))
    except (KeyError, IndexError, TypeError, AttributeError):
        raise UserError(f"{source} is damaged GeoJSON") from None
    if not rows:
        raise UserError(f"{source} holds no points")
    return Table(source, pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=object))


def _rows(document: dict[str, Any], source: str) -> Iterator[dict[str, Any]]:
    if (crs := document.get("crs")) and not _DEGREES.search(name := crs["properties"]["name"]):
        raise UserError(f"{source} is in the system {name}; export it in WGS 84 (EPSG:4326)")
    for number, feature in enumerate(document.get("features", [document]), start=1):
        geometry = feature.get("geometry", feature)
        kind = geometry["type"] if geometry else "empty geometry"
        if kind not in ("Point", "MultiPoint"):
            raise UserError(f"{source}, feature {number}: only points are read, and no {kind}")
        for point in [geometry["coordinates"]] if kind == "Point" else geometry["coordinates"]:
            place = {"longitude": point[0], "latitude": point[1]}
            # The geometry comes first among the columns, and wins over a property of its name.
            yield place | (feature.get("properties") or {}) | place
