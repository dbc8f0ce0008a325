"""What devices ask for, and when they are there to ask."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled, each_index
from fedslice.envs.parts import Part, build
from fedslice.envs.randomness import Draws, between
from fedslice.envs.scenario import Scenario


def device_services(scenario: Scenario) -> IntArray:
    """Return each device's service, dealt out in turn in proportion to the services' shares.

    This is Sainte-Lague's rule for seats. With equal shares, device i has service i modulo their
    number, and a device keeps its service when more devices are added.
    """
    return _dealt(scenario.devices, tuple(service.share for service in scenario.services))


@lru_cache(maxsize=16)
def _dealt(devices: int, shares: tuple[float, ...]) -> IntArray:
    turns = (np.arange(devices)[:, None] + 0.5) / shares
    services = turns.argsort(axis=None, kind="stable")[:devices] % len(shares)
    services.flags.writeable = False
    return services


class TrafficModel(Part, ABC):
    """The base of your own traffic model, for the key `traffic.model`. It needs `requirements`.

    `demand_mbps` and `delay_budget_ms` hold the lowest and the highest value of each device's
    service, shape (2, devices).
    """

    _catalogue = __name__

    def set_up(self, scenario: Scenario) -> None:
        """Prepare what holds for all episodes. An override calls this one first."""
        self.scenario = scenario
        services = [scenario.services[index] for index in device_services(scenario)]
        self.demand_mbps = np.array([each.demand_mbps for each in services]).T
        self.delay_budget_ms = np.array([each.delay_budget_ms for each in services]).T

    @abstractmethod
    def requirements(self, draws: Draws) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each slot's demand in Mbit/s and delay budget in ms, forever.

        Both are positive, with shape (worlds, devices). All random numbers must come from `draws`.
        """


class RedrawnTraffic(TrafficModel):
    """Demand and budget are even over their ranges, and are drawn anew now and then."""

    def requirements(self, draws: Draws) -> Iterator[tuple[FloatArray, FloatArray]]:
        devices, chance = self.scenario.devices, self.scenario.traffic.redraw_probability
        bounds = np.stack([self.demand_mbps, self.delay_budget_ms], axis=1)[:, :, None].copy()
        values = between(bounds, draws.uniform(2, devices).swapaxes(0, 1)).copy()
        while True:
            yield values[0], values[1]
            values = _redrawn(values, bounds, draws.uniform(3, devices), float(chance))


@compiled
def _redrawn(values: FloatArray, bounds: FloatArray, lots: FloatArray, chance: float) -> FloatArray:
    """A device's third lot says whether the first two replace its demand and its budget."""
    values = values.copy()
    for which, w, d in each_index(values.shape):
        if lots[w, 2, d] < chance:
            lowest, highest = bounds[0, which, 0, d], bounds[1, which, 0, d]
            values[which, w, d] = lowest + lots[w, which, d] * (highest - lowest)
    return values


BUILT_IN = {"redrawn": RedrawnTraffic}


def traffic_of(scenario: Scenario) -> TrafficModel:
    traffic = build(scenario.traffic.model, TrafficModel)
    traffic.set_up(scenario)
    return traffic


def stays(scenario: Scenario, draws: Draws) -> tuple[FloatArray, FloatArray]:
    """Return the slots at which each device arrives and has left, both (worlds, devices).

    A device comes at most once, as PettingZoo asks. Device 0 is there throughout, because an
    episode without agents would count as over.
    """
    is_late, is_early, when_in, when_out = draws.uniform(4, scenario.devices).swapaxes(0, 1)
    traffic, slots = scenario.traffic, scenario.slots
    arrival = np.where(is_late < traffic.arriving_share, np.floor(when_in * slots), 0)
    early = arrival + 1 + np.floor(when_out * (slots - arrival))
    departure = np.where(is_early < traffic.leaving_share, early, np.inf)
    arrival[:, 0], departure[:, 0] = 0, np.inf
    return arrival, departure
