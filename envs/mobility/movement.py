"""How devices move. Each model yields their positions, (worlds, devices, 2), slot after slot."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import naming_key
from fedslice.envs.mobility.tracks import Tracks, read_tracks
from fedslice.envs.randomness import Draws, between
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

Movement = Callable[[Draws], Iterator[FloatArray]]


def movement_of(scenario: Scenario, layout: Layout) -> Movement:
    if scenario.mobility.file:
        with naming_key("mobility.file"):
            tracks = read_tracks(scenario.mobility.file, scenario.slot_s, layout)
        return partial(along_tracks, tracks, scenario, layout.area_m)
    model = straight_lines if scenario.mobility.model == "straight" else random_waypoints
    return partial(model, scenario, layout.area_m)


def length_m(step_m: FloatArray) -> FloatArray:
    """Return the Euclidean length of each vector, several times faster than numpy's `norm`."""
    lengths_m: FloatArray = np.sqrt(step_m[..., 0] ** 2 + step_m[..., 1] ** 2)
    return lengths_m


def reflect(position_m: FloatArray, area_m: FloatArray) -> FloatArray:
    """Fold a position into the area, as if it had bounced off the borders."""
    folded: FloatArray = area_m - np.abs(area_m - position_m % (2 * area_m))
    return folded


def straight_lines(scenario: Scenario, area_m: FloatArray, draws: Draws) -> Iterator[FloatArray]:
    """A constant speed and heading, reflected at the border."""
    start_m = draws.uniform(scenario.devices, 2) * area_m
    stride_m = between(scenario.mobility.speed_mps, draws.uniform(scenario.devices, 1))
    heading = 2 * np.pi * draws.uniform(scenario.devices)
    step_m = scenario.slot_s * stride_m * np.stack([np.cos(heading), np.sin(heading)], axis=-1)
    for slot in itertools.count():
        yield reflect(start_m + slot * step_m, area_m)


def random_waypoints(scenario: Scenario, area_m: FloatArray, draws: Draws) -> Iterator[FloatArray]:
    """Head for a random point at a random speed, and on arriving draw both again."""

    def draw_leg() -> tuple[FloatArray, FloatArray]:
        speed_mps = between(scenario.mobility.speed_mps, draws.uniform(scenario.devices, 1))
        return draws.uniform(scenario.devices, 2) * area_m, speed_mps * scenario.slot_s

    position_m = draws.uniform(scenario.devices, 2) * area_m
    target_m, stride_m = draw_leg()
    while True:
        yield position_m
        ahead_m = target_m - position_m
        left_m = length_m(ahead_m)[..., None]
        arrives = left_m <= stride_m
        share = np.divide(stride_m, left_m, out=np.ones_like(left_m), where=~arrives)
        position_m = position_m + share * ahead_m
        next_target_m, next_stride_m = draw_leg()
        target_m = np.where(arrives, next_target_m, target_m)
        stride_m = np.where(arrives, next_stride_m, stride_m)


def along_tracks(
    tracks: Tracks, scenario: Scenario, area_m: FloatArray, draws: Draws
) -> Iterator[FloatArray]:
    """Each device joins a track at a random time, and turns back at its end.

    No track is used twice before all are used. Those in metres are moved to a random place.
    """
    shuffled = draws.uniform(len(tracks.length)).argsort()
    track = shuffled[:, np.arange(scenario.devices) % len(tracks.length)]
    first, last = tracks.first[track], tracks.length[track] - 1
    joins = (draws.uniform(scenario.devices) * (last + 1)).astype(int)
    shift_m = draws.uniform(scenario.devices, 2) * area_m - tracks.points_m[first + joins]
    for slot in itertools.count():
        point = last - np.abs(last - (joins + slot) % np.maximum(2 * last, 1))
        position_m = tracks.points_m[first + point]
        yield position_m if tracks.on_the_map else reflect(position_m + shift_m, area_m)
