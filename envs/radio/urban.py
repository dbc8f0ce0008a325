"""The urban macro and micro channels of 3GPP TR 38.901, without fast fading."""

import math
from functools import cached_property, partial

import numpy as np
import scipy

from fedslice.common.arrays import FloatArray
from fedslice.envs.radio.antenna import column_gain_db, gain_all_round
from fedslice.envs.radio.buildings import (
    HEIGHTS_M,
    INDOOR_SHADOWING_DB,
    OUTDOORS,
    draw_surroundings,
)
from fedslice.envs.radio.channel import DistanceChannel, SlotLinks
from fedslice.envs.radio.geometry import (
    ROW_DISTANCES_M,
)
from fedslice.envs.radio.links import Links
from fedslice.envs.radio.nearby import FAR_DISTANCES_M, NearbySites
from fedslice.envs.radio.path_loss import LIGHT_MPS, MIN_DISTANCE_M, URBAN_MODELS, mean_gain
from fedslice.envs.radio.shadowing import PathShadowing, ground_field
from fedslice.envs.radio.urban_links import Place, link_losses_db
from fedslice.envs.randomness import Draws, normal_quantiles
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

_SIGHT_DECORRELATION_M = 50.0  # table 7.6.3.1-2
_FAR_M = 1e6


class UrbanChannel(DistanceChannel):
    """A channel that belongs to the place, and a part that is each device's own.

    Shadowing and line of sight are fields over the ground, fixed by `sites.seed` and shared by a
    site's sectors. The loss passes softly from that with a line of sight to that without.
    """

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        super().set_up(scenario, layout)
        self._model = URBAN_MODELS[scenario.radio.model]
        radio = scenario.radio
        self._heights_m = HEIGHTS_M if radio.indoor_share else HEIGHTS_M[: OUTDOORS + 1]
        outdoors = np.arange(len(self._heights_m))[:, None] == OUTDOORS
        spreads_db = np.where(outdoors, self._model.shadowing_db, INDOOR_SHADOWING_DB)
        # The second word keeps these numbers apart from those that place the sites.
        rng, sites = np.random.default_rng([scenario.sites.seed, 1]), len(layout.sites_m)
        sight = ground_field(sites, _SIGHT_DECORRELATION_M, rng, smooth=True)
        clear, blocked = (ground_field(sites, each, rng) for each in self._model.decorrelation_m)
        self._place = Place(
            sites_m=layout.sites_m.astype(np.float32, order="C"),
            copies_m=layout.copies_m.astype(np.float32),
            azimuths_deg=layout.azimuths_deg.astype(np.float32),
            tables=self._tabulate(ROW_DISTANCES_M).astype(np.float32),
            spreads_db=spreads_db.astype(np.float32),
            sharpness=math.sqrt(20 * radio.carrier_ghz * 1e9 / LIGHT_MPS),
            clear=clear,
            blocked=blocked,
            sight=sight,
        )

    def start_nearest(self, sites: int, draws: Draws) -> SlotLinks:
        radio, devices = self.scenario.radio, self.scenario.devices
        # Fields that are read far from here are as good as new ones.
        shift_m = _FAR_M * draws.uniform(1, 2) if radio.redraw_place else None
        where = draw_surroundings(radio, devices, draws)
        let_in = 10 ** (-where.penetration_db.astype(float) / 10)
        own = PathShadowing(
            max(self._model.decorrelation_m), partial(draws.coarse_normal, devices, sites)
        )
        nearby = NearbySites(self.layout, sites, where.floor, lambda: self._mean_gains)

        def links(position_m: FloatArray, moved_m: FloatArray) -> Links:
            nearby.follow(position_m)
            read_at_m = position_m if shift_m is None else position_m + shift_m
            of_device = (where, own.advance(moved_m), float(radio.own_variation_db))
            loss_db = link_losses_db(self._place, position_m, read_at_m, nearby.site, *of_device)
            return Links(nearby.station, loss_db, nearby.far_gain * let_in)

        return links

    def _tabulate(self, distance_m: FloatArray) -> FloatArray:
        """Return a table for each floor, shape (floors, distances, columns)."""
        radio, model, distance_m = self.scenario.radio, self._model, distance_m.clip(MIN_DISTANCE_M)
        tables = []
        for height_m in self._heights_m:
            clear_db, blocked_db = model.path_loss_db(distance_m, radio.carrier_ghz, height_m)
            depression_deg = np.degrees(np.arctan2(model.station_height_m - height_m, distance_m))
            gain_db = np.zeros_like(distance_m)
            if self.layout.sectors > 1:
                gain_db += column_gain_db(depression_deg, radio.antenna_elements, radio.tilt_deg)
            # A standard normal field plus this is positive as often as there is a line of sight.
            margin = scipy.special.ndtri(model.sight_probability(distance_m, height_m)).clip(-8, 8)
            columns = (clear_db - gain_db, blocked_db - gain_db, margin, depression_deg)
            tables.append(np.column_stack(columns))
        return np.array(tables)

    @cached_property
    def _mean_gains(self) -> FloatArray:
        """Average a site's gain over all values of the fields and all directions."""
        tables = self._tabulate(FAR_DISTANCES_M)
        clear_db, blocked_db, margin, _ = np.moveaxis(tables, -1, 0)[..., None]
        sight = 0.5 + np.arctan(self._place.sharpness * (margin + normal_quantiles(1024))) / np.pi
        if_clear_db, if_blocked_db = self._place.spreads_db.T[..., None, None]
        variance_db2 = (sight * if_clear_db) ** 2 + ((1 - sight) * if_blocked_db) ** 2
        variance_db2 += self.scenario.radio.own_variation_db**2
        gain = mean_gain(blocked_db + sight * (clear_db - blocked_db), variance_db2)
        summed: FloatArray = gain.mean(axis=-1) * gain_all_round(self.layout.sectors)
        return summed
