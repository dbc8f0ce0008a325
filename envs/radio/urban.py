"""The urban macro and micro channels of 3GPP TR 38.901, without fast fading."""

import math

import numpy as np
from scipy.special import ndtri

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled, inlined, unsigned
from fedslice.envs.radio.antenna import attenuation_db, column_gain_db
from fedslice.envs.radio.buildings import (
    HEIGHTS_M,
    INDOOR_SHADOWING_DB,
    OUTDOORS,
    Surroundings,
    draw_surroundings,
)
from fedslice.envs.radio.channel import Channel, LinkLoss
from fedslice.envs.radio.geometry import direction_deg, offsets_m, quarter_turns
from fedslice.envs.radio.path_loss import LIGHT_MPS, MIN_DISTANCE_M, URBAN_MODELS
from fedslice.envs.radio.shadowing import GroundField, PathShadowing
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

_SIGHT_DECORRELATION_M = 50.0  # table 7.6.3.1-2
_FAR_M = 1e6

# All that depends on distance and height alone is worked out once, since logarithms would take
# most of a slot's time. The rows lie evenly in the root of the distance, which reaches 400 km.
_ROWS, _ROWS_PER_ROOT_M = 10_240, np.float32(16)
_CLEAR_DB, _BLOCKED_DB, _DEPRESSION_DEG, _SIGHT_MARGIN = range(4)


class UrbanChannel(Channel):
    """A channel that belongs to the place, and a part that is each device's own.

    Shadowing and line of sight are fields over the ground, fixed by `sites.seed` and shared by a
    site's sectors. The loss passes softly from that with a line of sight to that without.
    """

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        super().set_up(scenario, layout)
        self._model = URBAN_MODELS[scenario.radio.model]
        heights_m = HEIGHTS_M if scenario.radio.indoor_share else HEIGHTS_M[: OUTDOORS + 1]
        self._by_distance = np.array([self._tabulate(h) for h in heights_m], dtype=np.float32)
        # The second word keeps these numbers apart from those that place the sites.
        rng, sites = np.random.default_rng([scenario.sites.seed, 1]), len(layout.sites_m)
        self._sight = GroundField(sites, _SIGHT_DECORRELATION_M, rng, smooth=True)
        self._clear, self._blocked = (
            GroundField(sites, decorrelation_m, rng)
            for decorrelation_m in self._model.decorrelation_m
        )

    def start(self, draws: Draws) -> LinkLoss:
        radio, devices = self.scenario.radio, self.scenario.devices
        # Fields that are read far from here are as good as new ones.
        shift_m = _FAR_M * draws.uniform(1, 2) if radio.redraw_place else 0
        surroundings = draw_surroundings(radio, devices, draws)
        links = (devices, len(self.layout.sites_m))
        own = PathShadowing(links, max(self._model.decorrelation_m), draws)

        def loss_db(position_m: FloatArray, moved_m: FloatArray) -> FloatArray:
            own_db = radio.own_variation_db * own.advance(moved_m).reshape(-1, links[1])
            in_fields_m = (position_m + shift_m).reshape(-1, 2)
            found_db = self._loss_db(position_m.reshape(-1, 2), in_fields_m, surroundings, own_db)
            return found_db.reshape(*moved_m.shape, -1)

        return loss_db

    def _loss_db(
        self,
        position_m: FloatArray,
        in_fields_m: FloatArray,
        surroundings: Surroundings,
        own_db: FloatArray,
    ) -> FloatArray:
        east_m, north_m = offsets_m(position_m, self.layout)
        clear_db, blocked_db, depression_deg, margin = _look_up(
            self._by_distance, np.sqrt(east_m**2 + north_m**2), surroundings
        )
        outdoors = surroundings.floor == OUTDOORS
        spread_db = np.where(outdoors[:, None], self._model.shadowing_db, INDOOR_SHADOWING_DB)
        spread_db = spread_db.astype(np.float32)
        clear_db += spread_db[:, :1] * self._clear.at(in_fields_m)
        blocked_db += spread_db[:, 1:] * self._blocked.at(in_fields_m)
        wavelength_m = LIGHT_MPS / (self.scenario.radio.carrier_ghz * 1e9)
        sight = _soft_sight(math.sqrt(20 / wavelength_m) * (margin + self._sight.at(in_fields_m)))
        site_db: FloatArray = blocked_db + sight * (clear_db - blocked_db)
        site_db += own_db + surroundings.penetration_db[:, None]
        if self.layout.sectors == 1:
            return site_db
        azimuths_deg = self.layout.azimuths_deg.astype(np.float32)
        return _by_sector(site_db, east_m, north_m, depression_deg, azimuths_deg)

    def _tabulate(self, height_m: float) -> FloatArray:
        radio, model = self.scenario.radio, self._model
        distance_m = ((np.arange(_ROWS) / _ROWS_PER_ROOT_M) ** 2).clip(MIN_DISTANCE_M)
        table = np.empty((_ROWS, 4))
        clear_db, blocked_db = model.path_loss_db(distance_m, radio.carrier_ghz, height_m)
        depression_deg = np.degrees(np.arctan2(model.station_height_m - height_m, distance_m))
        gain_db = np.zeros(_ROWS)
        if self.layout.sectors > 1:
            gain_db += column_gain_db(depression_deg, radio.antenna_elements, radio.tilt_deg)
        table[:, _CLEAR_DB], table[:, _BLOCKED_DB] = clear_db - gain_db, blocked_db - gain_db
        table[:, _DEPRESSION_DEG] = depression_deg
        # A standard normal field plus this margin is positive as often as there is a line of sight.
        table[:, _SIGHT_MARGIN] = ndtri(model.sight_probability(distance_m, height_m)).clip(-8, 8)
        return table


@compiled
def _look_up(tables: FloatArray, distance_m: FloatArray, where: Surroundings) -> FloatArray:
    """Return the tables' columns for each link, shape (columns, devices, sites)."""
    devices, sites = distance_m.shape
    found = np.empty((tables.shape[2], devices, sites), dtype=np.float32)
    for d in range(devices):
        floor, depth_m = unsigned(where.floor[d]), where.depth_m[d]
        for s in range(sites):
            row, beyond = _row_of(distance_m[d, s])
            for column in range(_SIGHT_MARGIN + 1):
                if column == _SIGHT_MARGIN and depth_m > 0:  # sight ends at the building's wall
                    row, beyond = _row_of(max(distance_m[d, s] - depth_m, np.float32(0)))
                near, far = tables[floor, row, column], tables[floor, unsigned(row + 1), column]
                found[column, d, s] = near + beyond * (far - near)
    return found


@inlined
def _row_of(distance_m: np.float32) -> tuple[int, np.float32]:
    """Return the last row before this distance, and the share of the way to the next."""
    place, last = np.sqrt(distance_m) * _ROWS_PER_ROOT_M, np.float32(_ROWS - 2)
    place = place if place < last else last  # also for NaN, since nothing checks the index
    row = unsigned(place)
    return row, place - np.float32(row)


@compiled
def _soft_sight(lead: FloatArray) -> FloatArray:
    """Return 1/2 + arctan(lead) / pi: from 0 with no line of sight to 1 with one (7.6.3.3)."""
    flat, half = lead.ravel(), np.float32(0.5)
    sight = np.empty_like(flat)
    for link in range(len(flat)):
        sight[link] = half + half * quarter_turns(np.float32(1), flat[link])
    return sight.reshape(lead.shape)


@compiled
def _by_sector(
    site_db: FloatArray,
    east_m: FloatArray,
    north_m: FloatArray,
    depression_deg: FloatArray,
    azimuths_deg: FloatArray,
) -> FloatArray:
    """Add each sector's attenuation to its site's loss, shape (devices, stations)."""
    devices, sites = site_db.shape
    loss_db = np.empty((devices, sites, len(azimuths_deg)), dtype=np.float32)
    for d in range(devices):
        for s in range(sites):
            towards_deg = direction_deg(east_m[d, s], north_m[d, s])
            for sector in range(len(azimuths_deg)):
                apart_deg = abs(towards_deg - azimuths_deg[sector])
                apart_deg = min(apart_deg, abs(np.float32(360) - apart_deg))
                off_axis_db = attenuation_db(apart_deg, depression_deg[d, s])
                loss_db[d, s, sector] = site_db[d, s] + off_axis_db
    return loss_db.reshape(devices, -1)
