"""What devices ask for, and when they are there to ask."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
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


def requirements(scenario: Scenario, draws: Draws) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield each slot's demand in Mbit/s and delay budget in ms, both (worlds, devices)."""
    services = device_services(scenario)
    demand_mbps = np.array([service.demand_mbps for service in scenario.services])[services].T
    budget_ms = np.array([service.delay_budget_ms for service in scenario.services])[services].T
    shares = draws.uniform(2, scenario.devices)
    while True:
        yield between(demand_mbps, shares[:, 0]), between(budget_ms, shares[:, 1])
        fresh = draws.uniform(3, scenario.devices)
        shares = np.where(fresh[:, 2:] < scenario.traffic.redraw_probability, fresh[:, :2], shares)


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
