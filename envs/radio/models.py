"""The channel models, by the names that `radio.model` takes."""

from fedslice.envs.radio.channel import Channel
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
    return CHANNELS[scenario.radio.model](scenario, layout)
