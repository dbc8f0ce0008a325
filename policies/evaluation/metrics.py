"""What is measured in an episode.

A figure is a sum over the devices and a mean over the slots, unless it is a share or a ratio.
"""

from collections import defaultdict

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import HANDOFF_KINDS, NO_PAIR, STATION_HANDOFF, Attachment
from fedslice.envs.causes import Cause
from fedslice.envs.conditions import Conditions
from fedslice.envs.scenario import Scenario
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
        self._used_mhz, self._travelled_km = np.zeros(worlds), np.zeros(worlds)
        self._former_station, self._left_at = np.full(shape, NO_PAIR), np.zeros(shape)

    def add(self, now: Conditions, last: Attachment, outcome: Outcome, policy: Policy) -> None:
        """Count one slot, given its true conditions and what the slot before left behind."""
        sums = self._sums
        round_cost = self._scenario.round_cost * policy.rounds_per_slot * now.present
        sums["efficiency"] += outcome.efficiency
        sums["reward"] += outcome.reward
        sums["net_reward"] += outcome.reward - round_cost
        sums["throughput_mbps"] += outcome.delivered_mbps
        sums["handoff_cost"] += outcome.handoff_cost
        for kind in range(1, len(HANDOFF_KINDS)):
            sums[f"handoffs_{HANDOFF_KINDS[kind]}"] += outcome.handoff_kind == kind

        moves = outcome.handoff_kind >= STATION_HANDOFF
        soon = now.slot - self._left_at <= PING_PONG_SLOTS
        sums["ping_pongs"] += moves & soon & (outcome.station == self._former_station)
        self._former_station[moves], self._left_at[moves] = last.station[moves], now.slot

        sums["link_failures"] += outcome.link_failed
        sums["handover_failures"] += outcome.cause == Cause.HANDOVER_FAILED
        sums["drops"] += (last.held_mhz > 0) & now.present & ~outcome.served
        sums["bytes_sent"] += policy.bytes_per_slot * now.present
        self._present += now.present
        self._served += outcome.served
        self._used_mhz += outcome.bandwidth_mhz.sum(axis=1)
        self._travelled_km += (
            (now.speed_mps * now.present).sum(axis=1) * self._scenario.slot_s / 1e3
        )

    def metrics(self) -> dict[str, FloatArray]:
        """Return every metric, with one value for each world."""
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
            delivered_mbps = self._sums["throughput_mbps"]
            metrics["fifth_percentile_mbps"] = np.nanpercentile(delivered_mbps / present, 5, axis=1)
            metrics["spectral_efficiency"] = delivered_mbps.sum(axis=1) / self._used_mhz
        handovers = (self._sums["handoffs_station"] + self._sums["handoffs_both"]).sum(axis=1)
        moved_km = np.where(self._travelled_km > 0, self._travelled_km, np.nan)
        metrics["handovers_per_km"] = handovers / moved_km
        return metrics

    def by_device(self, first_episode: int) -> pd.DataFrame:
        """Return a row for each world and device, with means over the slots of its stay."""
        world, device = np.nonzero(self._present)
        sums = {name: self._sums[name] for name in ("throughput_mbps", "reward", "handoff_cost")}
        means = {
            name: total[world, device] / self._present[world, device]
            for name, total in (sums | {"served_share": self._served}).items()
        }
        service = device_services(self._scenario)[device]
        return pd.DataFrame(
            {"episode": first_episode + world, "device": device, "service": service} | means
        )


def jain_index(shares: FloatArray) -> FloatArray:
    """Return 1 if all devices are served equally often, 1/n if only one is. NaN is no device."""
    count = np.isfinite(shares).sum(axis=1)
    index: FloatArray = np.nansum(shares, axis=1) ** 2 / (count * np.nansum(shares**2, axis=1))
    return index
