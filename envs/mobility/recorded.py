"""Movement along the tracks of a user's file."""

import itertools
from collections.abc import Iterator

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import naming_key
from fedslice.envs.mobility.model import Movement, reflect
from fedslice.envs.mobility.tracks import read_tracks
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout


class RecordedTracks(Movement):
    """Each device joins a track at a random time, and turns back at its end.

    No track is used twice before all are used. Tracks that do not keep their place are moved to a
    random one.
    """

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        super().set_up(scenario, layout)
        mobility = scenario.mobility
        assert mobility.file
        with naming_key("mobility.file"):
            self._tracks = read_tracks(mobility.file, mobility, scenario.slot_s, layout)

    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        tracks, devices = self._tracks, self.scenario.devices
        shuffled = draws.uniform(len(tracks.length)).argsort()
        track = shuffled[:, np.arange(devices) % len(tracks.length)]
        first, last = tracks.first[track], tracks.length[track] - 1
        joins = (draws.uniform(devices) * (last + 1)).astype(int)
        shift_m = self.draw_places_m(draws) - tracks.points_m[first + joins]
        for slot in itertools.count():
            point = last - np.abs(last - (joins + slot) % np.maximum(2 * last, 1))
            position_m = tracks.points_m[first + point]
            if tracks.keep_place:
                yield position_m
            else:
                yield reflect(position_m + shift_m, self.layout.area_m)
