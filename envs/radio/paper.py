"""The channel of Liu et al., section V."""

from functools import cached_property, partial

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, unsigned
from fedslice.envs.radio.channel import DistanceChannel, SlotLinks
from fedslice.envs.radio.links import Links
from fedslice.envs.radio.nearby import FAR_DISTANCES_M, NearbySites
from fedslice.envs.radio.path_loss import MIN_DISTANCE_M, mean_gain, paper_path_loss_db
from fedslice.envs.radio.shadowing import PathShadowing
from fedslice.envs.randomness import Draws


class PaperChannel(DistanceChannel):
    """One law of distance, and shadowing that is drawn afresh along each device's path."""

    def start_nearest(self, sites: int, draws: Draws) -> SlotLinks:
        radio, devices = self.scenario.radio, self.scenario.devices
        stations_m = self.layout.stations_m.astype(np.float32)
        shadowing = PathShadowing(radio.decorrelation_m, partial(draws.normal, devices, sites))
        all_alike = np.zeros((draws.worlds, devices), dtype=int)
        nearby = NearbySites(self.layout, sites, all_alike, lambda: self._mean_gains)

        def links(position_m: FloatArray, moved_m: FloatArray) -> Links:
            nearby.follow(position_m)
            # Single precision is good to a thousandth of a decibel, and twice as fast.
            distance_m = _distances_m(position_m.astype(np.float32), nearby.station, stations_m)
            shadow_db = radio.shadowing_db * shadowing.advance(moved_m)
            return Links(
                nearby.station, paper_path_loss_db(distance_m) + shadow_db, nearby.far_gain
            )

        return links

    @cached_property
    def _mean_gains(self) -> FloatArray:
        loss_db = paper_path_loss_db(FAR_DISTANCES_M.clip(MIN_DISTANCE_M))
        return mean_gain(loss_db[None], self.scenario.radio.shadowing_db**2)


@compiled
def _distances_m(position_m: FloatArray, station: IntArray, stations_m: FloatArray) -> FloatArray:
    """Return each link's length on the ground."""
    worlds, devices, links = station.shape
    distance_m = np.empty(station.shape, dtype=np.float32)
    for w in range(worlds):
        for d in range(devices):
            x_m, y_m = position_m[w, d, 0], position_m[w, d, 1]
            for link in range(links):
                k = unsigned(station[w, d, link])
                distance_m[w, d, link] = (x_m - stations_m[k, 0]) ** 2 + (
                    y_m - stations_m[k, 1]
                ) ** 2
    flat = distance_m.ravel()
    for link in range(len(flat)):
        flat[link] = max(np.sqrt(flat[link]), np.float32(MIN_DISTANCE_M))
    return distance_m
