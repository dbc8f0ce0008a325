"""The loss on every link of an urban channel in one slot.

Inside, devices are the last axis and come a few hundred at a time. So the processor takes many at
once, and all that it works on stays in its cache.
"""

from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, nested, unsigned
from fedslice.envs.radio.antenna import attenuation_db
from fedslice.envs.radio.buildings import Surroundings
from fedslice.envs.radio.geometry import direction_deg, offsets_m, quarter_turns, table_row
from fedslice.envs.radio.shadowing import GroundField, read_field

CLEAR_DB, BLOCKED_DB, SIGHT_MARGIN, DEPRESSION_DEG = range(4)  # the columns of `Place.tables`

_DEVICES_AT_ONCE = 256


class Place(NamedTuple):
    """What is the same for all devices and episodes. Arrays are in single precision."""

    sites_m: FloatArray
    copies_m: FloatArray
    azimuths_deg: FloatArray
    tables: FloatArray  # (floors, `ROW_DISTANCES_M`, columns)
    spreads_db: FloatArray  # of shadowing, with a line of sight and without, (floors, 2)
    sharpness: float  # of the change between the two (7.6-18)
    clear: GroundField
    blocked: GroundField
    sight: GroundField


@compiled
def link_losses_db(
    place: Place,
    position_m: FloatArray,
    read_at_m: FloatArray,
    site: IntArray,
    where: Surroundings,
    own: FloatArray,
    own_db: float,
) -> FloatArray:
    """Return the losses, shape (worlds, devices, links).

    The fields are read at `read_at_m`. `site` and `own`, a device's own standard normal part, have
    the shape (worlds, devices, sites of a device). A site's sectors share all but the antenna.
    """
    (worlds, devices, sites), sectors = site.shape, len(place.azimuths_deg)
    loss_db = np.empty((worlds, devices, sites * sectors), dtype=np.float32)
    for w in range(worlds):
        for first in range(0, devices, _DEVICES_AT_ONCE):
            some = slice(first, first + _DEVICES_AT_ONCE)
            theirs, floor = _transposed(site[w, some]), where.floor[w, some]
            apart_m = offsets_m(position_m[w, some], theirs, place.sites_m, place.copies_m)
            place_db = _by_site(
                place, read_at_m[w, some], theirs, apart_m, floor, where.depth_m[w, some]
            )
            if sectors > 1:
                place_db = _by_sector(place, place_db, apart_m, floor)
            out_db, own_part, wall_db = (
                loss_db[w, some],
                own[w, some],
                where.penetration_db[w, some],
            )
            for link in range(sites * sectors):
                s = unsigned(link // sectors)
                for d in range(len(floor)):
                    out_db[d, link] = (
                        place_db[link, d] + wall_db[d] + np.float32(own_db) * own_part[d, s]
                    )
    return loss_db


@nested
def _transposed(site: IntArray) -> IntArray:
    devices, sites = site.shape
    turned = np.empty((sites, devices), dtype=np.int16)
    for s in range(sites):
        for d in range(devices):
            turned[s, d] = site[d, s]
    return turned


@nested
def _by_site(
    place: Place,
    read_at_m: FloatArray,
    site: IntArray,
    apart_m: tuple[FloatArray, FloatArray],
    floor: IntArray,
    depth_m: FloatArray,
) -> FloatArray:
    """Return the loss up to the building's wall, shape (sites of a device, devices)."""
    (sites, devices), (east_m, north_m), half = site.shape, apart_m, np.float32(0.5)
    clear, blocked = (
        read_field(place.clear, read_at_m, site),
        read_field(place.blocked, read_at_m, site),
    )
    sight, loss_db = read_field(place.sight, read_at_m, site), np.empty(site.shape, np.float32)
    rows, found = np.empty((2, devices), dtype=np.int32), np.empty((3, devices), dtype=np.float32)
    spread_db = np.empty((2, devices), dtype=np.float32)
    for d in range(devices):
        spread_db[0, d], spread_db[1, d] = (
            place.spreads_db[floor[d], 0],
            place.spreads_db[floor[d], 1],
        )
    for s in range(sites):
        for d in range(devices):
            square_m2 = east_m[s, d] ** 2 + north_m[s, d] ** 2
            to_wall_m = max(np.sqrt(square_m2) - depth_m[d], np.float32(0))  # where sight ends
            rows[0, d], rows[1, d] = table_row(square_m2), table_row(to_wall_m * to_wall_m)
        for d in range(devices):
            table, row, wall_row = unsigned(floor[d]), unsigned(rows[0, d]), unsigned(rows[1, d])
            found[CLEAR_DB, d] = place.tables[table, row, CLEAR_DB]
            found[BLOCKED_DB, d] = place.tables[table, row, BLOCKED_DB]
            found[SIGHT_MARGIN, d] = place.tables[table, wall_row, SIGHT_MARGIN]
        for d in range(devices):
            clear_db = found[CLEAR_DB, d] + spread_db[0, d] * clear[s, d]
            blocked_db = found[BLOCKED_DB, d] + spread_db[1, d] * blocked[s, d]
            lead = np.float32(place.sharpness) * (found[SIGHT_MARGIN, d] + sight[s, d])
            softly = half + half * quarter_turns(np.float32(1), lead)  # clause 7.6.3.3
            loss_db[s, d] = blocked_db + softly * (clear_db - blocked_db)
    return loss_db


@nested
def _by_sector(
    place: Place, site_db: FloatArray, apart_m: tuple[FloatArray, FloatArray], floor: IntArray
) -> FloatArray:
    """Add each sector's attenuation to its site's loss, shape (links, devices)."""
    (sites, devices), sectors, (east_m, north_m) = site_db.shape, len(place.azimuths_deg), apart_m
    loss_db = np.empty((sites * sectors, devices), dtype=np.float32)
    down_deg, towards_deg = np.empty(devices, np.float32), np.empty(devices, np.float32)
    for s in range(sites):
        for d in range(devices):
            row = unsigned(table_row(east_m[s, d] ** 2 + north_m[s, d] ** 2))
            down_deg[d] = place.tables[unsigned(floor[d]), row, DEPRESSION_DEG]
        for d in range(devices):
            towards_deg[d] = direction_deg(east_m[s, d], north_m[s, d])
        for sector in range(sectors):
            link, azimuth_deg = unsigned(s * sectors + sector), place.azimuths_deg[sector]
            for d in range(devices):
                apart_deg = abs(towards_deg[d] - azimuth_deg)
                apart_deg = min(apart_deg, abs(np.float32(360) - apart_deg))
                loss_db[link, d] = site_db[s, d] + attenuation_db(apart_deg, down_deg[d])
    return loss_db
