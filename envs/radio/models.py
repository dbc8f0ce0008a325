"""The channel models, by the names that `radio.model` takes."""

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
    model = GainsFromFile if scenario.radio.file else CHANNELS[scenario.radio.model]
    return model(scenario, layout)
