"""What every channel model offers the simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from fedslice.common.arrays import FloatArray
from fedslice.envs.parts import Part
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

#: Called once a slot with the devices' positions, (worlds, devices, 2), and the metres that they
#: moved to get there, (worlds, devices). Returns the loss in dB from each station's transmitter to
#: each receiver, antennas included, as float32 of shape (worlds, devices, stations).
LinkLoss = Callable[[FloatArray, FloatArray], FloatArray]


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
