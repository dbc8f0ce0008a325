"""The channel models, by the names that `radio.model` takes."""

from fedslice.envs.parts import build
from fedslice.envs.radio.channel import Channel
from fedslice.envs.radio.gains import GainsFromFile
from fedslice.envs.radio.paper import PaperChannel
from fedslice.envs.radio.urban import UrbanChannel
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

CHANNELS: dict[str, type[Channel]] = {
    "paper": PaperChannel,
    "uma": UrbanChannel,
    "umi": UrbanChannel,
}


def channel_of(scenario: Scenario, layout: Layout) -> Channel:
    radio = scenario.radio
    channel = GainsFromFile() if radio.file else CHANNELS[radio.model]()
    channel.set_up(scenario, layout)
    if radio.channel is None:
        return channel
    own = build(radio.channel, Channel)
    own.built_in = channel
    own.set_up(scenario, layout)
    return own
