"""What devices ask for, and when they are there to ask."""

from collections.abc import Iterator

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.randomness import Draws, between
from fedslice.envs.scenario import Scenario


def device_services(scenario: Scenario) -> IntArray:
    """Device i has service type i modulo the number of types."""
    return np.arange(scenario.devices) % len(scenario.services)


def requirements(scenario: Scenario, draws: Draws) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Each slot's demand in Mbit/s and delay budget in ms, both (worlds, devices)."""
    services = device_services(scenario)
    demand_mbps = np.array([service.demand_mbps for service in scenario.services])[services].T
    budget_ms = np.array([service.delay_budget_ms for service in scenario.services])[services].T
    shares = draws.uniform(2, scenario.devices)
    while True:
        yield between(demand_mbps, shares[:, 0]), between(budget_ms, shares[:, 1])
        fresh = draws.uniform(3, scenario.devices)
        shares = np.where(fresh[:, 2:] < scenario.traffic.redraw_probability, fresh[:, :2], shares)


def stays(scenario: Scenario, draws: Draws) -> tuple[FloatArray, FloatArray]:
    """The slot at which each device arrives and the one by which it has left, (worlds, devices).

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
