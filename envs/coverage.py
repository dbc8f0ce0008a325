"""How well a scenario's stations reach its devices and its ground, whatever the policy."""

import math
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.mobility.movement import movement_of
from fedslice.envs.radio.links import Links, count_links
from fedslice.envs.radio.models import channel_of
from fedslice.envs.radio.sinr import sinr_of
from fedslice.envs.randomness import Draws, Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

_DEVICES, _EPISODES = 500, 200
_FEWEST_EPISODES = 20
_LINKS_IN_ALL, _LINKS_AT_ONCE = 20_000_000, 1_000_000
_FAINTEST = 1e-30  # so that a device out of all reach still has a number
_PIXELS = 240  # along the longer side of the area


class Reception(NamedTuple):
    """What receivers get from their strongest station, while all stations transmit."""

    station: IntArray
    coupling_loss_db: FloatArray
    sinr_db: FloatArray


def reception_of_devices(scenario: Scenario, layout: Layout, seed: int) -> Reception:
    """Sample devices where the scenario puts them at the start of an episode, indoors or out."""
    scenario = scenario.model_copy(update={"devices": _DEVICES})
    movement, channel = movement_of(scenario, layout), channel_of(scenario, layout)
    size = _DEVICES * count_links(scenario, layout)
    count = min(max(_LINKS_IN_ALL // size, _FEWEST_EPISODES), _EPISODES)
    episodes, at_once = episodes_for(Purpose.TEST, count, seed), max(_LINKS_AT_ONCE // size, 1)
    parts = []
    for first in range(0, count, at_once):
        draws = Draws(episodes[first : first + at_once])
        position_m = next(movement.positions(draws))
        links = channel.start_links(draws)(position_m, np.zeros(position_m.shape[:2]))
        parts.append(_strongest(links, scenario))
    return Reception(*(np.concatenate(part, axis=None) for part in zip(*parts, strict=True)))


def reception_over_ground(scenario: Scenario, layout: Layout, seed: int) -> Reception:
    """Map the area outdoors, without what differs between devices. Rows run from south to north."""
    columns, rows = (math.ceil(_PIXELS * side / layout.area_m.max()) for side in layout.area_m)
    plain = {"indoor_share": 0, "own_variation_db": 0, "shadowing_db": 0}
    radio = scenario.radio.model_copy(update=plain)
    scenario = scenario.model_copy(update={"devices": columns, "radio": radio})
    channel, episode = channel_of(scenario, layout), episodes_for(Purpose.TEST, 1, seed)
    parts = []
    for row in range(rows):
        pixels = np.column_stack([np.arange(columns), np.full(columns, row)])
        position_m = (pixels + 0.5) * layout.area_m / (columns, rows)
        links = channel.start_links(Draws(episode))(position_m[None], np.zeros((1, columns)))
        parts.append(_strongest(links, scenario))
    return Reception(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _strongest(links: Links, scenario: Scenario) -> Reception:
    station, loss_db, far_gain = links
    sinr = sinr_of(loss_db, far_gain, scenario.radio)
    sinr_db = 10 * np.log10(sinr.max(axis=-1).clip(_FAINTEST))
    strongest = np.take_along_axis(station, loss_db.argmin(axis=-1, keepdims=True), axis=-1)
    return Reception(strongest[..., 0], loss_db.min(axis=-1), sinr_db)
