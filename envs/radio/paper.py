"""The channel of Liu et al., section V."""

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled
from fedslice.envs.radio.channel import Channel, LinkLoss
from fedslice.envs.radio.path_loss import MIN_DISTANCE_M, paper_path_loss_db
from fedslice.envs.radio.shadowing import PathShadowing
from fedslice.envs.randomness import Draws


class PaperChannel(Channel):
    """One law of distance, and shadowing that is drawn afresh along each device's path."""

    def start(self, draws: Draws) -> LinkLoss:
        radio = self.scenario.radio
        stations_m = self.layout.stations_m.T.astype(np.float32, order="C")
        links = (self.scenario.devices, stations_m.shape[1])
        shadowing = PathShadowing(links, radio.decorrelation_m, draws)

        def loss_db(position_m: FloatArray, moved_m: FloatArray) -> FloatArray:
            # Single precision is good to a thousandth of a decibel, and twice as fast.
            distance_m = _distances_m(position_m.astype(np.float32), stations_m)
            return paper_path_loss_db(distance_m) + radio.shadowing_db * shadowing.advance(moved_m)

        return loss_db


@compiled
def _distances_m(position_m: FloatArray, stations_m: FloatArray) -> FloatArray:
    """Return each link's length on the ground. `stations_m` has shape (2, stations)."""
    worlds, devices, _ = position_m.shape
    squares = np.empty((worlds, devices, stations_m.shape[1]), dtype=np.float32)
    for w in range(worlds):
        for d in range(devices):
            x_m, y_m = position_m[w, d, 0], position_m[w, d, 1]
            for k in range(stations_m.shape[1]):
                squares[w, d, k] = (x_m - stations_m[0, k]) ** 2 + (y_m - stations_m[1, k]) ** 2
    return np.maximum(np.sqrt(squares), np.float32(MIN_DISTANCE_M))
