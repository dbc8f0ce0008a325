"""Results on the paper's scenarios stay comparable only while their episodes stay the same."""

import itertools

import numpy as np
import pytest

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator


# Device 7 in slot 99 of the second test episode, as the first release played it.
@pytest.mark.parametrize(
    ("preset", "settings", "position_m", "sinr_db", "demand_mbps", "first_turns"),
    [
        (
            "paper",
            {},
            [465.6743992168483, 437.25983722994465],
            [-9.62893, -7.47902, -15.69942, 3.41674],
            6.280865252017975,
            [43, 24, 26, 7, 9],
        ),
        (
            "costly-handoff",
            {"mobility.model": "waypoints", "slot_s": 0.3},
            [449.28875167229296, 794.4497005977373],
            [-15.74188, 7.43875, -8.96371, -19.73550],
            5.036691308021545,
            [47, 36, 48, 37, 25],
        ),
    ],
)
def test_episodes_are_those_of_the_first_release(
    preset, settings, position_m, sinr_db, demand_mbps, first_turns
):
    slots = Simulator(load_scenario(preset, settings)).conditions(episodes_for(Purpose.TEST, 2))
    now = next(itertools.islice(slots, 99, None))
    np.testing.assert_allclose(now.position_m[1, 7], position_m, rtol=1e-12)
    # Processors differ in the last digits of single-precision logarithms.
    np.testing.assert_allclose(10 * np.log10(now.sinr[1, 7]), sinr_db, atol=1e-3)
    assert now.demand_mbps[1, 7] == demand_mbps
    assert now.turn_order[1, :5].tolist() == first_turns
