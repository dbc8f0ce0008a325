"""What a device expects of its candidates in the coming slots, given the radio map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, unsigned
from fedslice.envs.candidates import NO_PAIR, UNSERVED
from fedslice.envs.features import EFFICIENCY_UNIT
from fedslice.envs.measurement import sinr_of_heard
from fedslice.envs.observation import Observation
from fedslice.federation.access.forecast import HORIZON, forecast_loss_db
from fedslice.federation.access.radio_map import Grid, RadioMap

FORECAST_FEATURES = (
    *(f"forecast lead in slot +{ahead}" for ahead in range(1, HORIZON)),
    "trust in the map",
)


@dataclass(frozen=True)
class Outlook:
    """The forecast for one slot's choice. Its first slot is the one that is being decided."""

    seen: Observation  # with needs and gains as forecast for that slot
    sinr: FloatArray  # (worlds, devices, HORIZON, stations)
    mapped: FloatArray  # (worlds, devices): the share of the forecast that rests on the map

    @cached_property
    def efficiencies(self) -> tuple[FloatArray, FloatArray]:
        """The spectral efficiency of each candidate's station, and of the best other station.

        Both have shape (worlds, devices, candidates, HORIZON). `UNSERVED` has the last station's.
        """
        stations = self.seen.candidates.station.copy()
        stations[..., UNSERVED] = self.seen.attachment.station
        return _efficiencies(self.sinr, stations, self.seen.scenario.radio.max_spectral_efficiency)

    def features(self) -> FloatArray:
        """Return `FORECAST_FEATURES` for each candidate, on one more axis."""
        own, rival = self.efficiencies
        features = (own - rival) * np.float32(1 / EFFICIENCY_UNIT)
        features[..., :-1] = features[..., 1:]  # the first slot is among the usual features
        features[..., -1] = self.mapped[..., None]
        return features


@dataclass(frozen=True)
class MapReader:
    """A radio map, as the devices of one scenario read it."""

    grid: Grid
    known: RadioMap
    owners: IntArray  # whose own map each device reads, unless the map is shared

    def outlook(self, seen: Observation) -> Outlook:
        if seen.measurement is None:
            return steady_outlook(seen)
        scenario, filtered_db = seen.scenario, seen.conditions.loss_db
        loss_db, mapped = forecast_loss_db(
            self.known, self.grid, self.owners, seen.measurement, filtered_db, scenario.slot_s
        )
        sinr = sinr_of_heard(loss_db, scenario.radio)
        return Outlook(seen.expecting(sinr[:, :, 0]), sinr, mapped)


def steady_outlook(seen: Observation) -> Outlook:
    """Return the outlook with no map: the channel stays as it is."""
    now = seen.conditions
    return Outlook(seen, now.sinr[:, :, None].repeat(HORIZON, axis=2), np.zeros(now.present.shape))


@compiled
def _efficiencies(
    sinr: FloatArray, stations: IntArray, highest: float
) -> tuple[FloatArray, FloatArray]:
    worlds, devices, count = stations.shape
    own, rival = np.zeros((2, worlds, devices, count, HORIZON), dtype=np.float32)
    for w, d, ahead in each_index(worlds, devices, HORIZON):
        best = second = 0.0
        for k in range(sinr.shape[3]):
            best, second = (
                max(best, sinr[w, d, ahead, k]),
                max(second, min(best, sinr[w, d, ahead, k])),
            )
        of_best = min(np.log2(np.float32(1 + best)), highest)
        of_second = min(np.log2(np.float32(1 + second)), highest)
        described, its_own, its_rival = NO_PAIR, 0.0, 0.0
        for c in range(count):
            if stations[w, d, c] == NO_PAIR:
                continue
            if stations[w, d, c] != described:
                described = stations[w, d, c]
                ratio = sinr[w, d, ahead, unsigned(described)]
                its_own = min(np.log2(np.float32(1 + ratio)), highest)
                its_rival = of_second if ratio == best else of_best
            own[w, d, c, ahead], rival[w, d, c, ahead] = its_own, its_rival
    return own, rival
