"""What is measured in an episode. Figures are means per slot unless they are shares."""

from collections import defaultdict

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import HANDOFF_KINDS, NO_PAIR
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Observation
from fedslice.envs.traffic import device_services
from fedslice.policies.policy import Policy

PING_PONG_SLOTS = 5  # a return to the former station within this time


class Tally:
    """Running sums over the slots of several worlds."""

    def __init__(self, scenario: Scenario, worlds: int) -> None:
        self._scenario = scenario
        shape = (worlds, scenario.devices)
        self._sums: dict[str, FloatArray] = defaultdict(lambda: np.zeros(shape))
        self._present, self._served = np.zeros(shape), np.zeros(shape)
        self._former_station, self._left_at = np.full(shape, NO_PAIR), np.zeros(shape)

    def add(self, seen: Observation, outcome: Outcome, policy: Policy) -> None:
        now, sums = seen.conditions, self._sums
        round_cost = self._scenario.round_cost * policy.rounds_per_slot * now.present
        sums["efficiency"] += outcome.efficiency
        sums["reward"] += outcome.reward
        sums["net_reward"] += outcome.reward - round_cost
        sums["throughput_mbps"] += now.demand_mbps * outcome.served
        sums["handoff_cost"] += outcome.handoff_cost
        for kind in range(1, len(HANDOFF_KINDS)):
            sums[f"handoffs_{HANDOFF_KINDS[kind]}"] += outcome.handoff_kind == kind

        moves = outcome.handoff_kind >= HANDOFF_KINDS.index("station")
        soon = now.slot - self._left_at <= PING_PONG_SLOTS
        sums["ping_pongs"] += moves & soon & (outcome.station == self._former_station)
        self._former_station[moves], self._left_at[moves] = seen.attachment.station[moves], now.slot

        sums["bytes_sent"] += policy.bytes_per_slot * now.present
        self._present += now.present
        self._served += outcome.served

    def metrics(self) -> dict[str, FloatArray]:
        """Each has one value per world."""
        scenario, served, present = self._scenario, self._served, self._present
        metrics = {name: sums.sum(axis=1) / scenario.slots for name, sums in self._sums.items()}
        services = device_services(scenario)
        with np.errstate(invalid="ignore"):  # a share of no one is NaN
            metrics["served_share"] = served.sum(axis=1) / present.sum(axis=1)
            for index, service in enumerate(scenario.services):
                own = services == index
                share = served[:, own].sum(axis=1) / present[:, own].sum(axis=1)
                metrics[f"served_share_{service.name}"] = share
            metrics["fairness"] = jain_index(served / present)
        return metrics


def jain_index(shares: FloatArray) -> FloatArray:
    """1 when all devices are served equally often, 1/n when only one is. NaN marks the absent."""
    count = np.isfinite(shares).sum(axis=1)
    index: FloatArray = np.nansum(shares, axis=1) ** 2 / (count * np.nansum(shares**2, axis=1))
    return index
