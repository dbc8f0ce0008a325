"""What every channel model offers the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.envs.parts import Part, checked
from fedslice.envs.radio.links import Links, every_one, linked_sites
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

#: Called once a slot with the devices' positions, (worlds, devices, 2), and the metres that they
#: moved to get there, (worlds, devices). Returns the loss in dB from each station's transmitter to
#: each receiver, antennas included, as float32 of shape (worlds, devices, stations).
LinkLoss = Callable[[FloatArray, FloatArray], FloatArray]
SlotLinks = Callable[[FloatArray, FloatArray], Links]  # called likewise


class Channel(Part, ABC):
    """The base of every channel model. It needs `start`.

    The built-in ones are named by the key `radio.model`, and your own by `radio.channel`.

    One object serves all episodes of a scenario. So `set_up` prepares what belongs to the place,
    and `start` what belongs to the devices of some episodes.
    """

    #: The channel of `radio.model` or `radio.file`, to which your own may add.
    built_in: "Channel"

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        """Prepare what belongs to the place. An override calls this one first."""
        self.scenario = scenario
        self.layout = layout

    @abstractmethod
    def start(self, draws: Draws) -> LinkLoss:
        """Begin a batch of episodes, whose random numbers must all come from `draws`."""

    def start_links(self, draws: Draws) -> SlotLinks:
        """Begin them as the simulator does. Unless this is overridden, all stations are linked."""
        link_loss, shape = self.start(draws), (draws.worlds, self.scenario.devices)
        station, far_gain = every_one(len(self.layout.stations_m), *shape), np.zeros(shape)

        def links(position_m: FloatArray, moved_m: FloatArray) -> Links:
            given = link_loss(position_m, moved_m)
            loss_db = checked(self, "losses", given, station.shape, np.float32)
            if self.scenario.radio.channel and loss_db.min() < 0:
                raise UserError(f"{type(self).__name__} gave a loss under 0 dB; is it a gain?")
            return Links(station, loss_db, far_gain)

        return links


class DistanceChannel(Channel):
    """A model that knows its mean gain by distance, and so need not link far sites."""

    @abstractmethod
    def start_nearest(self, sites: int, draws: Draws) -> SlotLinks:
        """Begin a batch of episodes in which each device is linked to so many sites."""

    def start(self, draws: Draws) -> LinkLoss:
        links = self.start_nearest(len(self.layout.sites_m), draws)
        return lambda position_m, moved_m: links(position_m, moved_m).loss_db

    def start_links(self, draws: Draws) -> SlotLinks:
        if self.scenario.radio.channel:  # a user's subclass, whose `start` may add to the model
            return super().start_links(draws)
        return self.start_nearest(linked_sites(self.scenario.radio, self.layout), draws)
