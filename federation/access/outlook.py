"""What a device expects of its candidates in the coming slots, given the radio map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index, inlined, unsigned
from fedslice.envs.candidates import NO_PAIR, UNSERVED
from fedslice.envs.features import EFFICIENCY_UNIT
from fedslice.envs.observation import Observation
from fedslice.envs.radio.links import NO_LINK, link_to
from fedslice.envs.radio.sinr import sinr_of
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
    sinr: FloatArray  # (worlds, devices, HORIZON, links)
    mapped: FloatArray  # (worlds, devices): the share of the forecast that rests on the map

    @cached_property
    def efficiencies(self) -> tuple[FloatArray, FloatArray]:
        """The spectral efficiency of each candidate's station, and of the best other station.

        Both have shape (worlds, devices, candidates, HORIZON). `UNSERVED` has the last station's.
        """
        stations = self.seen.candidates.station.copy()
        stations[..., UNSERVED] = self.seen.attachment.station
        now = self.seen.conditions
        return _efficiencies(self.sinr, now.station, stations, now.max_efficiency)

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
        far_gain = seen.measurement.far_gain.repeat(HORIZON, axis=1)
        by_slot_db = loss_db.reshape(*far_gain.shape, -1)
        sinr = sinr_of(by_slot_db, far_gain, scenario.radio).reshape(loss_db.shape)
        return Outlook(seen.expecting(sinr[:, :, 0]), sinr, mapped)


def steady_outlook(seen: Observation) -> Outlook:
    """Return the outlook with no map: the channel stays as it is."""
    now = seen.conditions
    return Outlook(seen, now.sinr[:, :, None].repeat(HORIZON, axis=2), np.zeros(now.present.shape))


@compiled
def _efficiencies(
    sinr: FloatArray, linked: IntArray, stations: IntArray, highest: float
) -> tuple[FloatArray, FloatArray]:
    worlds, devices, count = stations.shape
    own, rival = np.zeros((2, worlds, devices, count, HORIZON), dtype=np.float32)
    best, of_best, of_second = np.empty((3, HORIZON))
    for w, d in each_index(worlds, devices):
        for ahead in range(HORIZON):
            first = second = 0.0
            for link in range(sinr.shape[3]):
                ratio = sinr[w, d, ahead, link]
                first, second = max(first, ratio), max(second, min(first, ratio))
            best[ahead], of_best[ahead] = first, _efficiency(first, highest)
            of_second[ahead] = _efficiency(second, highest)
        for c in range(count):
            if c > 0 and stations[w, d, c] == stations[w, d, c - 1]:
                for ahead in range(HORIZON):
                    own[w, d, c, ahead] = own[w, d, c - 1, ahead]
                    rival[w, d, c, ahead] = rival[w, d, c - 1, ahead]
            elif stations[w, d, c] != NO_PAIR:
                link = link_to(linked, w, d, stations[w, d, c])
                for ahead in range(HORIZON):
                    ratio = 0.0 if link == NO_LINK else sinr[w, d, ahead, unsigned(link)]
                    own[w, d, c, ahead] = _efficiency(ratio, highest)
                    rival[w, d, c, ahead] = (of_second if ratio == best[ahead] else of_best)[ahead]
    return own, rival


@inlined
def _efficiency(sinr: float, highest: float) -> float:
    """Single precision is enough for a forecast, and faster."""
    return float(min(np.log2(np.float32(1 + sinr)), highest))
