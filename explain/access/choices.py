"""One slot as the devices saw it: what each pair was worth to them, and what stood in its way."""

from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.envs.admission import fits
from fedslice.envs.candidates import NO_PAIR, UNSERVED, Candidates, chosen
from fedslice.envs.causes import Cause
from fedslice.envs.conditions import stations_up
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.evaluation import Step
from fedslice.policies.policy import Policy


@dataclass(frozen=True)
class Pair:
    slice: int
    station: int
    value: float | None  # the device's Q, or None if the pair was not allowed

    def __str__(self) -> str:
        if self.slice == NO_PAIR:
            return "going unserved"
        return f"slice {self.slice} at station {self.station}"


@dataclass(frozen=True)
class Hindrance:
    """Why a device could not have a pair that it did not ask for."""

    cause: Cause
    words: str


class SlotChoices:
    """A step's first world. Arrays have a row for each device and a column for each candidate.

    Signals, needs and free capacity are those that the policy went by, margin included. A policy
    with no Q-network is taken to value a pair at its gain less its handoff cost.
    """

    def __init__(self, policy: Policy, step: Step) -> None:
        self.step, self.slot, seen = step, step.truth.slot, step.seen
        self.features: FloatArray | None = None
        self.sees_gains, self.joint = True, False
        self.prices: FloatArray = np.zeros(seen.scenario.devices)  # that each pays for a MHz
        if isinstance(policy, LearnedPolicy):
            seen, features = policy.view(seen)
            self.features, values = features[0], policy.values(seen, features)
            seen = policy.planned(seen)
            self.sees_gains, self.joint = policy.observes != "paper", policy.method.joint
            self.prices = policy.networks.prices(seen.scenario.devices) * policy.method.pays
        else:
            values = np.where(seen.candidates.allowed, seen.candidates.immediate_value(), -np.inf)
        self.seen, self.values = seen, values[0]
        self.options = Candidates(*(field[0] for field in seen.candidates))
        self.asked = step.outcome.asked[0]
        self.got = np.argmax(
            (self.options.slice == step.outcome.slice[0, :, None])
            & (self.options.station == step.outcome.station[0, :, None]),
            axis=1,
        )
        self._free_mhz, self._free_mbps = self._left_free()
        stations = seen.network.bandwidth_mhz.shape[1]
        self._was_up = stations_up(seen.scenario, stations, self.slot - seen.scenario.is_measured)

    def pair(self, device: int, candidate: int) -> Pair:
        at, value = (device, candidate), float(self.values[device, candidate])
        known = value if value > -np.inf else None
        return Pair(int(self.options.slice[at]), int(self.options.station[at]), known)

    def ranked(self, device: int) -> list[int]:
        """Return the allowed candidates, `UNSERVED` among them, the most valued first."""
        values = self.values[device]
        return [int(c) for c in np.argsort(-values, kind="stable") if values[c] > -np.inf]

    def former(self, device: int) -> int | None:
        """Return the candidate that last served the device, if one has and is still in reach."""
        is_last = self.options.is_last[device]
        return int(is_last.argmax()) if is_last.any() else None

    def sinr_db(self, device: int, candidate: int) -> float:
        sinr = self.seen.conditions.sinr_of_device(device, self.options.station[device, candidate])
        return float(10 * np.log10(sinr)) if sinr > 0 else -np.inf

    def hindrance(self, device: int, candidate: int) -> Hindrance | None:
        """Say what ruled out a pair, or None if the device could have had it."""
        at, options = (device, candidate), self.options
        if not options.allowed[at]:
            return self._why_not_allowed(device, candidate)
        j, k = options.slice[at], options.station[at]
        own = (device, self.asked[device])  # which it would have given up
        same_slice = options.slice[own] == j
        same_pool = same_slice and options.station[own] == k
        free_mhz = max(self._free_mhz[j, k] + same_pool * options.need_mhz[own], 0)
        free_mbps = max(self._free_mbps[j] + same_slice * options.need_mbps[own], 0)
        if not fits(options.need_mhz[at], free_mhz):
            words = f"it needed {options.need_mhz[at]:.2f} MHz, and others left {free_mhz:.2f}"
            return Hindrance(Cause.NO_BANDWIDTH, words)
        if not fits(options.need_mbps[at], free_mbps):
            need = f"{options.need_mbps[at]:.2f} Mbit/s of the slice's core"
            return Hindrance(Cause.NO_CORE, f"it needed {need}, and others left {free_mbps:.2f}")
        return None

    def _why_not_allowed(self, device: int, candidate: int) -> Hindrance:
        now, network = self.seen.conditions, self.seen.network
        j, k = self.options.slice[device, candidate], self.options.station[device, candidate]
        demand_mbps, budget_ms = now.demand_mbps[0, device], now.delay_budget_ms[0, device]
        if network.rate_mbps[j] < demand_mbps:
            offer = f"the slice offers {network.rate_mbps[j]:g} Mbit/s"
            return Hindrance(Cause.SLICE_UNFIT, f"{offer}, and it needed {demand_mbps:.2f}")
        if network.core_delay_ms[j] >= budget_ms:
            delay = f"the slice's core takes {network.core_delay_ms[j]:g} ms"
            return Hindrance(Cause.SLICE_UNFIT, f"{delay}, and its budget was {budget_ms:.1f}")
        if not self._was_up[k]:
            return Hindrance(Cause.STATION_DOWN, "the station was down")
        sinr_db = self.sinr_db(device, candidate)
        if sinr_db == -np.inf:
            return Hindrance(Cause.WEAK_SIGNAL, "it could not hear the station")
        pool = f"the whole pool of {network.bandwidth_mhz[j, k]:g} MHz"
        return Hindrance(Cause.WEAK_SIGNAL, f"at {sinr_db:.1f} dB even {pool} was too little")

    def _left_free(self) -> tuple[FloatArray, FloatArray]:
        """Return what the pools and the cores would have left if every request were granted."""
        network, options, asking = self.seen.network, self.options, self.asked != UNSERVED
        j, k, need_mhz, need_mbps = (
            chosen(field, self.asked)[asking]
            for field in (options.slice, options.station, options.need_mhz, options.need_mbps)
        )
        free_mhz, free_mbps = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        np.subtract.at(free_mhz, (j, k), need_mhz)
        np.subtract.at(free_mbps, j, need_mbps)
        return free_mhz, free_mbps
