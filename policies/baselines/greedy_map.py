"""The radio map with no DDQN: the third party's selection on forecast gains."""

import itertools
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

import numpy as np

from fedslice.common.arrays import IntArray
from fedslice.envs.candidates import gain_weights
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Observation, Simulator
from fedslice.federation.access.forecast import HORIZON
from fedslice.federation.access.map_pooling import map_bytes_per_slot
from fedslice.federation.access.outlook import MapReader
from fedslice.federation.access.radio_map import Grid, RadioMap, can_be_mapped
from fedslice.federation.access.vertical import REPORT_BYTES
from fedslice.policies import defaults
from fedslice.policies.baselines.greedy import JointGreedy
from fedslice.policies.ddqn.hyperparameters import Hyperparameters

_TRAINING = Hyperparameters()


class GreedyWithMap(JointGreedy):
    """Devices report their discounted mean forecast gain, less a share of the handoff cost.

    The map and the forecast are those that a default training of `fdrl` ends with. Where the
    channel does not belong to the place there is nothing to map, and this is `greedy`.
    """

    measured_grid: ClassVar[Mapping[str, Sequence[float]]] = {
        **JointGreedy.measured_grid,
        "cost_share": (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.65, 0.8, 1),
        "discount": (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1),
    }
    starting_points = ({"cost_share": 0.4, "margin_db": -0.5, "filter_k": 4, "discount": 0.8},)

    def __init__(
        self,
        cost_share: float = 0.3,
        margin_db: float = 0,
        filter_k: float | None = None,
        discount: float = 0.7,
    ) -> None:
        super().__init__(cost_share, margin_db, filter_k)
        weights = float(discount) ** np.arange(HORIZON)
        self._slot_weights = (weights / weights.sum()).astype(np.float32)

    def act(self, observation: Observation) -> IntArray:
        scenario = observation.scenario
        if not can_be_mapped(scenario):
            return super().act(observation)
        if observation.conditions.slot == 0:
            self._reader = surveyed(scenario.model_dump_json())
            known, grid, slots = self._reader.known, self._reader.grid, _TRAINING.map_every_slots
            self.bytes_per_slot = REPORT_BYTES + map_bytes_per_slot(
                known, grid, slots, sealed=False
            )
            self.rounds_per_slot = 1 / slots

        outlook = self._reader.outlook(observation)
        options, (efficiency, _) = outlook.seen.candidates, outlook.efficiencies
        # A pair's flow is its spectral efficiency times the share of its rate that is demand.
        demand_mbps = observation.conditions.demand_mbps[..., None]
        flow_share = demand_mbps / np.where(options.need_mbps > 0, options.need_mbps, np.inf)
        change = flow_share * (efficiency @ self._slot_weights - efficiency[..., 0])
        lasting = options._replace(gain=options.gain + gain_weights(scenario)[0] * change)
        return self._select(outlook.seen, lasting.immediate_value(self._cost_share))


@lru_cache(maxsize=1)
def surveyed(scenario_json: str) -> MapReader:
    """Return the shared map of what devices measure in a default training's episodes."""
    simulator = Simulator(scenario := Scenario.model_validate_json(scenario_json))
    grid, worlds = Grid(scenario, simulator.layout), _TRAINING.num_envs_per_env_runner
    slots = defaults.ROUNDS * _TRAINING.slots_per_round
    episodes = episodes_for(Purpose.TRAINING, worlds * -(-slots // scenario.slots))
    course = itertools.chain.from_iterable(
        itertools.islice(simulator.course(episodes[first : first + worlds]), scenario.slots)
        for first in range(0, len(episodes), worlds)
    )
    readings = (grid.readings(taken, now.present) for now, taken in course if taken)
    known = RadioMap.empty(grid, shared=True).with_readings(grid, itertools.islice(readings, slots))
    return MapReader(grid, known, np.zeros(scenario.devices, dtype=int))
