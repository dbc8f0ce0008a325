"""Mobility models for ground with nothing in the way."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.envs.mobility.model import Movement, length_m, reflect
from fedslice.envs.randomness import Draws

_TRIES = 32  # to find a place that is clear of the sites


class StraightLines(Movement):
    """Each device keeps its speed and heading, and is reflected at the border."""

    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        start_m = self.draw_places_m(draws) - self.corner_m
        stride_m = self.draw_strides_m(draws)
        heading = 2 * np.pi * draws.uniform(self.scenario.devices)
        step_m = stride_m * np.stack([np.cos(heading), np.sin(heading)], axis=-1)
        for slot in itertools.count():
            yield self.corner_m + reflect(start_m + slot * step_m, self.size_m)


class RandomWaypoints(Movement):
    """Each device heads for a random point at a random speed, and on arriving draws both again."""

    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        position_m = self.draw_places_m(draws)
        stride_m, target_m = self.draw_strides_m(draws), self.draw_places_m(draws)
        while True:
            yield position_m
            ahead_m = target_m - position_m
            left_m = length_m(ahead_m)[..., None]
            arrives = left_m <= stride_m
            share = np.divide(stride_m, left_m, out=np.ones_like(left_m), where=~arrives)
            position_m = position_m + share * ahead_m
            stride_m = np.where(arrives, self.draw_strides_m(draws), stride_m)
            target_m = np.where(arrives, self.draw_places_m(draws), target_m)


class StandingStill(Movement):
    """Devices are dropped evenly, at least `clearance_m` from every site, and stay there."""

    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        clearance_m = self.scenario.mobility.clearance_m
        sites = KDTree((self.layout.copies_m[:, None] + self.layout.sites_m).reshape(-1, 2))
        position_m = self.draw_places_m(draws)
        too_near = sites.query(position_m)[0] < clearance_m
        for _ in range(_TRIES):
            position_m[too_near] = self.draw_places_m(draws)[too_near]
            too_near[too_near] = sites.query(position_m[too_near])[0] < clearance_m
        if too_near.any():
            raise UserError(f"mobility.clearance_m: too little ground is {clearance_m:g} m clear")
        while True:
            yield position_m.copy()
