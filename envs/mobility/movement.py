"""The mobility models, by the names that `mobility.model` takes."""

from fedslice.envs.mobility.model import Movement
from fedslice.envs.mobility.open_ground import RandomWaypoints, StandingStill, StraightLines
from fedslice.envs.mobility.recorded import RecordedTracks
from fedslice.envs.mobility.streets import StreetGrid
from fedslice.envs.parts import build
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.layout import Layout

BUILT_IN: dict[str, type[Movement]] = {
    "straight": StraightLines,
    "waypoints": RandomWaypoints,
    "streets": StreetGrid,
    "still": StandingStill,
}


def movement_of(scenario: Scenario, layout: Layout) -> Movement:
    mobility = scenario.mobility
    movement = RecordedTracks() if mobility.file else build(mobility.model, Movement)
    movement.set_up(scenario, layout)
    return movement
