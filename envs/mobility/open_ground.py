"""Mobility models for ground with nothing in the way."""

import itertools
from collections.abc import Iterator

import numpy as np
import scipy

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.compiled import compiled, each_index
from fedslice.common.errors import UserError
from fedslice.envs.mobility.model import Movement, reflect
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
            position_m, arrives = _towards(position_m, target_m, stride_m)
            stride_m = np.where(arrives, self.draw_strides_m(draws), stride_m)
            target_m = np.where(arrives, self.draw_places_m(draws), target_m)


@compiled
def _towards(
    position_m: FloatArray, target_m: FloatArray, stride_m: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Return the places after one stride, and whether each is the target."""
    after_m, arrives = np.empty(position_m.shape), np.empty(stride_m.shape, dtype=np.bool_)
    for w, d in each_index(position_m.shape[:2]):
        east_m, north_m = (
            target_m[w, d, 0] - position_m[w, d, 0],
            target_m[w, d, 1] - position_m[w, d, 1],
        )
        left_m = np.sqrt(east_m**2 + north_m**2)
        arrives[w, d, 0] = left_m <= stride_m[w, d, 0]
        share = 1.0 if arrives[w, d, 0] else stride_m[w, d, 0] / left_m
        after_m[w, d, 0] = position_m[w, d, 0] + share * east_m
        after_m[w, d, 1] = position_m[w, d, 1] + share * north_m
    return after_m, arrives


class StandingStill(Movement):
    """Devices are dropped evenly, at least `clearance_m` from every site, and stay there."""

    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        clearance_m = self.scenario.mobility.clearance_m
        sites = scipy.spatial.KDTree(
            (self.layout.copies_m[:, None] + self.layout.sites_m).reshape(-1, 2)
        )
        position_m = self.draw_places_m(draws)
        too_near = sites.query(position_m)[0] < clearance_m
        for _ in range(_TRIES):
            position_m[too_near] = self.draw_places_m(draws)[too_near]
            too_near[too_near] = sites.query(position_m[too_near])[0] < clearance_m
        if too_near.any():
            raise UserError(f"mobility.clearance_m: too little ground is {clearance_m:g} m clear")
        while True:
            yield position_m.copy()
