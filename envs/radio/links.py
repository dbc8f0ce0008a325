"""A device's links: to every station, or in a large network to those of its nearest sites."""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, inlined, unsigned
from fedslice.common.errors import UserError
from fedslice.envs.radio.settings import Radio
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

NO_LINK = -1
MAX_LINKS = 20_000_000  # of all devices together

_MAX_ALL_LINKED = 128  # sites
_USUAL_LINKED = 64


class Links(NamedTuple):
    """What a channel gives for one slot. Where all stations are linked, link k is to station k."""

    station: IntArray  # (worlds, devices, links). A link keeps its place for as long as it lasts
    loss_db: FloatArray  # likewise
    far_gain: FloatArray  # (worlds, devices): the summed mean gain of the other stations, a ratio


def linked_sites(radio: Radio, layout: Layout) -> int:
    """Return the number of sites to whose stations each device has links."""
    sites = len(layout.sites_m)
    if _links_all(radio, layout):
        return sites
    return min(radio.linked_sites or (sites if sites <= _MAX_ALL_LINKED else _USUAL_LINKED), sites)


def count_links(scenario: Scenario, layout: Layout) -> int:
    """Return how many links each device has, unless there would be too many in all."""
    radio, devices = scenario.radio, scenario.devices
    links = linked_sites(radio, layout) * layout.sectors
    if devices * links > MAX_LINKS:
        remedy = "" if _links_all(radio, layout) else "; lower radio.linked_sites"
        raise UserError(
            f"devices: {devices:,} devices with links to {links:,} stations make more than the "
            f"limit of {MAX_LINKS:,} radio links{remedy}"
        )
    return links


def _links_all(radio: Radio, layout: Layout) -> bool:
    """A file or a user's channel has no mean gain by distance, and a wrapped layout is small."""
    return bool(radio.file or radio.channel or len(layout.copies_m) > 1)


def every_one(count: int, worlds: int, devices: int) -> IntArray:
    """Return the numbers from 0 to `count` for each device."""
    return np.tile(np.arange(count, dtype=np.int16), (worlds, devices, 1))


@inlined
def link_to(linked: IntArray, w: int, d: int, station: int) -> int:
    """Return the place of a station among a device's links, or `NO_LINK`."""
    if 0 <= station < linked.shape[2] and linked[w, d, unsigned(station)] == station:
        return int(station)
    found = np.int16(NO_LINK)
    for link in range(linked.shape[2]):  # with no early exit, all are compared at once
        found = max(found, np.int16(link if linked[w, d, link] == station else NO_LINK))
    return int(found)


@compiled
def at_stations(
    values: FloatArray, linked: IntArray, stations: IntArray, unlinked: float
) -> FloatArray:
    """Return the values of the links to `stations`, whose shape is (worlds, devices, any)."""
    worlds, devices, count = stations.shape
    found = np.empty(stations.shape, dtype=values.dtype)
    for w in range(worlds):
        for d in range(devices):
            for index in range(count):
                link = link_to(linked, w, d, stations[w, d, index])
                found[w, d, index] = unlinked if link == NO_LINK else values[w, d, link]
    return found
