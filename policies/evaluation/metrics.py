"""What is measured in an episode.

A figure is a sum over the devices and a mean over the slots, unless it is a share or a ratio.
"""

from typing import Any

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import compiled, each_index
from fedslice.envs.admission import Outcome
from fedslice.envs.candidates import HANDOFF_KINDS, NO_PAIR, STATION_HANDOFF, Attachment
from fedslice.envs.causes import Cause
from fedslice.envs.conditions import Conditions
from fedslice.envs.scenario import Scenario
from fedslice.envs.traffic import device_services
from fedslice.policies.policy import Policy

PING_PONG_SLOTS = 5  # a return to the former station within this time

# The sums that are reported as means over slots, and then those that other metrics rest on.
_MEANS = (
    "efficiency",
    "reward",
    "net_reward",
    "throughput_mbps",
    "handoff_cost",
    *(f"handoffs_{kind}" for kind in HANDOFF_KINDS[1:]),
    "ping_pongs",
    "link_failures",
    "handover_failures",
    "drops",
    "bytes_sent",
)
_SUMS = np.dtype(
    [(name, float) for name in (*_MEANS, "present", "served", "used_mhz", "speed_mps")]
)
_LAST_MOVE = np.dtype([("from_station", np.int32), ("slot", np.int32)])


class Tally:
    """Running sums over the slots of several worlds, for each device."""

    def __init__(self, scenario: Scenario, worlds: int) -> None:
        self._scenario = scenario
        self._sums = np.zeros((worlds, scenario.devices), dtype=_SUMS)
        self._last_move = np.zeros((worlds, scenario.devices), dtype=_LAST_MOVE)
        self._last_move["from_station"] = NO_PAIR

    def add(self, now: Conditions, last: Attachment, outcome: Outcome, policy: Policy) -> None:
        """Count one slot, given its true conditions and what the slot before left behind."""
        costs = (
            float(self._scenario.round_cost * policy.rounds_per_slot),
            float(policy.bytes_per_slot),
        )
        _add(self._sums, self._last_move, now, last, outcome, *costs)

    def metrics(self) -> dict[str, FloatArray]:
        """Return every metric, with one value for each world."""
        scenario, served, present = self._scenario, self._sums["served"], self._sums["present"]
        totals = {name: self._sums[name].sum(axis=1) for name in _SUMS.names or ()}
        metrics = {name: totals[name] / scenario.slots for name in _MEANS}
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
            metrics["spectral_efficiency"] = totals["throughput_mbps"] / totals["used_mhz"]
        handovers = totals["handoffs_station"] + totals["handoffs_both"]
        moved_km = np.where(
            totals["speed_mps"] > 0, totals["speed_mps"] * scenario.slot_s / 1e3, np.nan
        )
        metrics["handovers_per_km"] = handovers / moved_km
        return metrics

    def by_device(self, first_episode: int) -> pd.DataFrame:
        """Return a row for each world and device, with means over the slots of its stay."""
        world, device = np.nonzero(self._sums["present"])
        sums = self._sums[world, device]
        means = {
            name: sums[name] / sums["present"]
            for name in ("throughput_mbps", "reward", "handoff_cost")
        }
        means["served_share"] = sums["served"] / sums["present"]
        service = device_services(self._scenario)[device]
        return pd.DataFrame(
            {"episode": first_episode + world, "device": device, "service": service} | means
        )


@compiled
def _add(
    sums: Any,
    last_move: Any,
    now: Conditions,
    last: Attachment,
    got: Outcome,
    round_cost: float,
    bytes_sent: float,
) -> None:
    for w, d in each_index(sums.shape):
        own, present, kind = sums[w, d], now.present[w, d], got.handoff_kind[w, d]
        own.efficiency += got.efficiency[w, d]
        own.reward += got.reward[w, d]
        own.net_reward += got.reward[w, d] - round_cost * present
        own.throughput_mbps += got.delivered_mbps[w, d]
        own.handoff_cost += got.handoff_cost[w, d]
        own.handoffs_slice += kind == STATION_HANDOFF - 1
        own.handoffs_station += kind == STATION_HANDOFF
        own.handoffs_both += kind == STATION_HANDOFF + 1
        if kind >= STATION_HANDOFF:
            move = last_move[w, d]
            is_soon = now.slot - move.slot <= PING_PONG_SLOTS
            own.ping_pongs += is_soon and got.station[w, d] == move.from_station
            move.from_station, move.slot = last.station[w, d], now.slot
        own.link_failures += got.link_failed[w, d]
        own.handover_failures += got.cause[w, d] == Cause.HANDOVER_FAILED.value
        own.drops += last.held_mhz[w, d] > 0 and present and not got.served[w, d]
        own.bytes_sent += bytes_sent * present
        own.present += present
        own.served += got.served[w, d]
        own.used_mhz += got.bandwidth_mhz[w, d]
        own.speed_mps += now.speed_mps[w, d] * present


def jain_index(shares: FloatArray) -> FloatArray:
    """Return 1 if all devices are served equally often, 1/n if only one is. NaN is no device."""
    count = np.isfinite(shares).sum(axis=1)
    index: FloatArray = np.nansum(shares, axis=1) ** 2 / (count * np.nansum(shares**2, axis=1))
    return index
