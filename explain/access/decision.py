"""Why one device took its pair in one slot, and not the runner-up or its former pair."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.display import Displayable
from fedslice.common.errors import UserError
from fedslice.common.shapley import coalitions, shapley_values
from fedslice.envs.candidates import NO_PAIR, UNSERVED
from fedslice.envs.causes import CAUSE_WORDS, Cause
from fedslice.envs.randomness import Episode
from fedslice.envs.simulator import Observation, Simulator
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.evaluation import Step, play
from fedslice.policies.policy import Policy

_FEATURES_NAMED = 3


@dataclass(frozen=True)
class Pair:
    slice: int
    station: int
    value: float | None  # the device's Q, or None if the pair was not allowed

    def __str__(self) -> str:
        return (
            "no pair" if self.slice == NO_PAIR else f"slice {self.slice} at station {self.station}"
        )


@dataclass(frozen=True)
class Contrast:
    against: str
    pair: Pair
    value_gap: float  # the chosen pair's Q less this one's
    shapley: dict[str, float]  # each feature's part of that gap


@dataclass(frozen=True)
class Obstacle:
    """What stood between the device and a pair that it valued more, or used to have."""

    pair: Pair
    capacity: str | None  # "bandwidth" (3.2) or "core" (3.1), if one of them was the cause
    reason: str


@dataclass(frozen=True, repr=False)
class Decision(Displayable):
    device: int
    slot: int
    chosen: Pair
    contrasts: list[Contrast]
    obstacles: list[Obstacle]
    asked: Pair
    cause: str  # why it did not get that pair, as in the trace; or "granted"

    def _display(self) -> tuple[str, pd.DataFrame | None]:
        parts = {f"against {contrast.against}": contrast.shapley for contrast in self.contrasts}
        return "\n".join(self.sentences), pd.DataFrame(parts) if parts else None

    @property
    def sentences(self) -> list[str]:
        took = "went unserved" if self.chosen.slice == NO_PAIR else f"took {self.chosen}"
        said = [f"In slot {self.slot}, device {self.device} {took}."]
        if why := CAUSE_WORDS.get(Cause[self.cause.upper()]):
            in_vain = self.asked.slice != NO_PAIR
            said.append(f"It asked for {self.asked}, but {why}." if in_vain else f"I{why[1:]}.")
        for contrast in self.contrasts:
            ranked = sorted(contrast.shapley.items(), key=lambda item: -abs(item[1]))
            parts = ", ".join(
                f"{name} {value:+.2f}"
                for name, value in ranked[:_FEATURES_NAMED]
                if abs(value) >= 0.005
            )
            side = "above" if contrast.value_gap >= 0 else "below"
            said.append(
                f"It valued that {abs(contrast.value_gap):.2f} {side} {contrast.against}, "
                + (f"{contrast.pair}: {parts}." if parts else f"{contrast.pair}.")
            )
        return said + [f"It could not have {each.pair}: {each.reason}." for each in self.obstacles]


def explain_slot(
    policy: Policy, simulator: Simulator, episode: Episode, device: int, slot: int
) -> Decision:
    """Play the episode up to this slot, and explain what the device did in it."""
    if not 0 <= slot < simulator.scenario.slots:
        raise UserError(f"`slot` is {slot}, and an episode has 0 to {simulator.scenario.slots - 1}")
    (step,) = itertools.islice(play(policy, simulator, [episode]), slot, slot + 1)
    return explain_decision(policy, step, device)


def explain_decision(policy: Policy, step: Step, device: int) -> Decision:
    """Explain a step's first world."""
    seen, slot = step.seen, step.truth.slot
    if not isinstance(policy, LearnedPolicy):
        raise UserError("only a trained policy has a network whose values can be explained")
    if not 0 <= device < seen.scenario.devices:
        raise UserError(
            f"`device` is {device}, and the devices are 0 to {seen.scenario.devices - 1}"
        )
    if not seen.conditions.present[0, device]:
        raise UserError(f"device {device} is not in the network in slot {slot}")

    seen, features = policy.view(seen)
    options, asked = seen.candidates, int(step.outcome.asked[0, device])
    values, features = policy.values(seen, features)[0, device], features[0, device]
    slices, stations = options.slice[0, device], options.station[0, device]
    pairs = [
        Pair(int(j), int(k), float(q) if q > -np.inf else None)
        for j, k, q in zip(slices, stations, values, strict=True)
    ]
    got = (slices == step.outcome.slice[0, device]) & (stations == step.outcome.station[0, device])
    chosen = int(got.argmax())
    others = [int(c) for c in np.argsort(-values) if c != chosen and values[c] > -np.inf]
    former = [int(c) for c in np.flatnonzero(options.is_last[0, device]) if c != chosen]
    rivals = dict.fromkeys(others[:1], "the runner-up") | {
        c: "its former pair" for c in former if c in others
    }

    network = policy.networks.sequential(device % policy.networks.shape.owners)
    # The forecasts for single slots count as one feature.
    grouped = pd.Series([name.partition(" in slot")[0] for name in policy.networks.shape.features])
    groups, names = grouped.factorize()
    contrasts = []
    if values[chosen] == -np.inf:  # it was refused, and fell back on a pair that it had ruled out
        rivals = {}
    for rival, against in rivals.items():
        parts = feature_contributions(network, features[chosen], features[rival], groups)
        shapley = dict(zip(names, parts.tolist(), strict=True))
        contrasts.append(Contrast(against, pairs[rival], float(parts.sum()), shapley))
    missed = [c for c in others if values[c] > values[chosen] and c != UNSERVED]
    missed += [c for c in former if c not in others]
    cause = Cause(step.outcome.cause[0, device])
    if cause == Cause.REESTABLISHING:
        missed = []
    obstacles = [
        Obstacle(pairs[c], *_obstacle(step, seen, device, c)) for c in missed if c != asked
    ]
    return Decision(
        device, slot, pairs[chosen], contrasts, obstacles, pairs[asked], cause.name.lower()
    )


def feature_contributions(
    network: torch.nn.Module, chosen: FloatArray, rival: FloatArray, groups: IntArray | None = None
) -> FloatArray:
    """Return exact Shapley values of turning the rival's features into the chosen pair's.

    Features with the same number in `groups` turn together, and have one value.
    """
    groups = np.arange(len(chosen)) if groups is None else groups
    mixes = np.where(coalitions(int(groups.max()) + 1)[:, groups], chosen, rival)
    with torch.inference_mode():
        return shapley_values(network(torch.from_numpy(mixes))[:, 0].double().numpy())


def _obstacle(step: Step, seen: Observation, device: int, candidate: int) -> tuple[str | None, str]:
    """Say what ruled out a pair that the device did not ask for, by the needs that it expected."""
    now, options, network, outcome = seen.conditions, seen.candidates, seen.network, step.outcome
    at = (0, device, candidate)
    j, k = options.slice[at], options.station[at]
    if now.sinr[0, device, k] == 0:
        return None, "the station was down"
    if network.rate_mbps[j] < now.demand_mbps[0, device]:
        return None, f"the slice offers {network.rate_mbps[j]:g} Mbit/s, less than the demand"
    if network.core_delay_ms[j] >= now.delay_budget_ms[0, device]:
        return None, "the slice's core alone takes longer than the delay budget"
    pool_mhz, need_mhz, need_mbps = (
        network.bandwidth_mhz[j, k],
        options.need_mhz[at],
        options.need_mbps[at],
    )
    if not options.allowed[at]:
        return "bandwidth", f"its signal was too weak for even the whole pool of {pool_mhz:g} MHz"

    others = (outcome.slice[0] == j) & (np.arange(len(outcome.slice[0])) != device)
    taken_mhz, stations = outcome.bandwidth_mhz[0, others], outcome.station[0, others]
    free_mhz = pool_mhz - taken_mhz[stations == k].sum()
    free_mbps = (
        network.core_mbps[j] - taken_mhz @ step.truth.spectral_efficiency[0, others, stations]
    )
    if need_mhz > free_mhz:
        return "bandwidth", f"it needed {need_mhz:.2f} MHz, and others left {free_mhz:.2f} free"
    if need_mbps > free_mbps:
        return "core", f"it needed {need_mbps:.2f} Mbit/s of core, and others left {free_mbps:.2f}"
    if step.registering and step.registering[0][0, device] != NO_PAIR:
        return None, f"it was still registering on slice {step.registering[0][0, device]}"
    return None, "there was room in the end, but the choices made did not use it"
