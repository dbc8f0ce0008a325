"""What every mobility model offers the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.envs.parts import Part
from fedslice.envs.randomness import Draws, between
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout
from fedslice.envs.traffic import device_services


class Movement(Part, ABC):
    """The base of your own mobility model, for the key `mobility.model`. It needs `positions`.

    One object serves all episodes of a scenario. Each device has a rectangle to stay in, from
    `corner_m` and of `size_m`, both (devices, 2): its hotspot, or else the whole area.
    """

    _catalogue = "fedslice.envs.mobility.movement"

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        """Prepare what belongs to the place. An override calls this one first."""
        self.scenario = scenario
        self.layout = layout
        self.corner_m, self.size_m = _rectangles_m(scenario, layout.area_m)
        by_service = [each.speed_mps or scenario.mobility.speed_mps for each in scenario.services]
        self.speeds_mps = np.array(by_service, dtype=float)[device_services(scenario)].T[..., None]

    @abstractmethod
    def positions(self, draws: Draws) -> Iterator[FloatArray]:
        """Yield a new array of positions in metres, (worlds, devices, 2), for each slot, forever.

        All random numbers must come from `draws`, and as many whatever their values.
        """

    def draw_places_m(self, draws: Draws) -> FloatArray:
        """Return a point in each device's rectangle, shape (worlds, devices, 2)."""
        return self.corner_m + draws.uniform(self.scenario.devices, 2) * self.size_m

    def draw_strides_m(self, draws: Draws) -> FloatArray:
        """Return how far each device goes in a slot, shape (worlds, devices, 1)."""
        speed_mps = between(self.speeds_mps, draws.uniform(self.scenario.devices, 1))
        return speed_mps * self.scenario.slot_s


def length_m(step_m: FloatArray) -> FloatArray:
    """Return the Euclidean length of each vector, several times faster than numpy's `norm`."""
    squares_m2 = step_m * step_m
    lengths_m: FloatArray = np.sqrt(squares_m2[..., 0] + squares_m2[..., 1])
    return lengths_m


def reflect(position_m: FloatArray, area_m: FloatArray) -> FloatArray:
    """Fold a position into the area, as if it had bounced off the borders."""
    folded: FloatArray = area_m - np.abs(area_m - position_m % (2 * area_m))
    return folded


def _rectangles_m(scenario: Scenario, area_m: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The first devices go to the first hotspot, and so on, which mixes the services in each."""
    low_m, high_m = np.zeros((scenario.devices, 2)), np.tile(area_m, (scenario.devices, 1))
    taken = 0.0
    for index, hotspot in enumerate(scenario.mobility.hotspots):
        centre_m = np.array(hotspot.centre_m)
        if (centre_m < 0).any() or (centre_m > area_m).any():
            raise UserError(
                f"mobility.hotspots.{index}.centre_m lies outside the area of "
                f"{area_m[0]:g} x {area_m[1]:g} m"
            )
        first, taken = round(taken * scenario.devices), taken + hotspot.share
        members = slice(first, round(taken * scenario.devices))
        low_m[members] = np.maximum(centre_m - hotspot.width_m / 2, 0)
        high_m[members] = np.minimum(centre_m + hotspot.width_m / 2, area_m)
    return low_m, high_m - low_m
