"""Why one device took its pair in one slot: the plain cause, and then each feature's part."""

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
from fedslice.envs.causes import Cause
from fedslice.envs.randomness import Episode
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.choices import Pair, SlotChoices
from fedslice.explain.access.labels import PAPER_FEATURES, feature_label
from fedslice.explain.access.reasons import Reason, find_reason
from fedslice.policies.ddqn.networks import NetworkShape
from fedslice.policies.ddqn.policy import LearnedPolicy
from fedslice.policies.evaluation import Step, play
from fedslice.policies.policy import Policy

_FEATURES_NAMED = 3
_OBSTACLES_NAMED = 3
_MAX_OWN_FEATURES = 4  # each doubles the work of exact Shapley values
_LEAST_PART = 0.005  # less than this rounds to nothing
_CAPACITIES = {
    Cause.WEAK_SIGNAL: "bandwidth",
    Cause.NO_BANDWIDTH: "bandwidth",
    Cause.NO_CORE: "core",
}


@dataclass(frozen=True)
class Contrast:
    against: str
    pair: Pair
    value_gap: float  # the chosen pair's Q less this one's
    shapley: dict[str, float]  # each feature's part of that gap

    @property
    def parts(self) -> list[tuple[str, float]]:
        """The features that matter, as readers know them, the largest part first."""
        ranked = sorted(self.shapley.items(), key=lambda item: -abs(item[1]))
        return [(feature_label(name), part) for name, part in ranked if abs(part) >= _LEAST_PART]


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
    reason: Reason
    contrasts: list[Contrast]
    obstacles: list[Obstacle]
    asked: Pair
    cause: str  # why it did not get that pair, as in the trace; or "granted"
    former: Pair | None  # the last pair that served it

    def _display(self) -> tuple[str, pd.DataFrame | None]:
        parts = {f"against {contrast.against}": contrast.shapley for contrast in self.contrasts}
        return "\n".join(self.sentences), pd.DataFrame(parts) if parts else None

    @property
    def sentences(self) -> list[str]:
        """The plain cause, and then what the Shapley values say."""
        return [*self.plain_sentences, *map(self._valuation, self.contrasts)]

    @property
    def plain_sentences(self) -> list[str]:
        said = [f"In slot {self.slot}, device {self.device} {self._deed()}: {self.reason.words}."]
        others = [each for each in self.obstacles if each.pair != self.reason.pair]
        said += [self.reason.detail] if self.reason.detail else []
        said += [f"On {each.pair}, {each.reason}." for each in others[:_OBSTACLES_NAMED]]
        if (more := len(others) - _OBSTACLES_NAMED) > 0:
            said.append(f"It missed {more} more of the pairs that it valued higher.")
        return said

    def _deed(self) -> str:
        if self.chosen.slice == NO_PAIR:
            return "went unserved"
        if self.former is None:
            return f"took {self.chosen}"
        if self.former == self.chosen:
            return f"kept {self.chosen}"
        return f"moved from {self.former} to {self.chosen}"

    def _valuation(self, contrast: Contrast) -> str:
        side = "more than" if contrast.value_gap >= 0 else "less than"
        gap = f"{abs(contrast.value_gap):.2f} {side} {contrast.against}, {contrast.pair}"
        said = f"It valued {self.chosen} by {gap}."
        # The sides are named, since a sign alone reads as if going unserved had earned a gain.
        pair_is_rival = self.chosen.slice == NO_PAIR
        subject = contrast.pair if pair_is_rival else self.chosen
        for word, in_favour in (("For", True), ("Against", False)):
            parts = [
                f"{name} ({abs(part):.2f})"
                for name, part in contrast.parts[:_FEATURES_NAMED]
                if ((part > 0) != pair_is_rival) == in_favour
            ]
            said += f" {word} {subject}: {', '.join(parts)}." if parts else ""
        return said


def explain_slot(
    policy: Policy, simulator: Simulator, episode: Episode, device: int, slot: int
) -> Decision:
    """Play the episode up to this slot, and explain what the device did in it."""
    if not isinstance(policy, LearnedPolicy):
        raise UserError("only a trained policy has a network whose values can be explained")
    if not 0 <= slot < simulator.scenario.slots:
        raise UserError(f"`slot` is {slot}, and an episode has 0 to {simulator.scenario.slots - 1}")
    (step,) = itertools.islice(play(policy, simulator, [episode]), slot, slot + 1)
    return explain_decision(policy, step, device)


def explain_decision(policy: Policy, step: Step, device: int) -> Decision:
    """Explain a step's first world."""
    return decision_of(policy, SlotChoices(policy, step), device)


def decision_of(policy: Policy, choices: SlotChoices, device: int) -> Decision:
    """Explain one of a slot's devices. Only a policy with Q-networks has contrasts."""
    step, slot = choices.step, choices.slot
    if not 0 <= device < (devices := step.seen.scenario.devices):
        raise UserError(f"`device` is {device}, and the devices are 0 to {devices - 1}")
    if not step.truth.present[0, device]:
        raise UserError(f"device {device} is not in the network in slot {slot}")
    cause, former = Cause(step.outcome.cause[0, device]), choices.former(device)
    return Decision(
        device=device,
        slot=slot,
        chosen=choices.pair(device, choices.got[device]),
        reason=find_reason(choices, device),
        contrasts=_contrasts(policy, choices, device),
        obstacles=[] if cause == Cause.REESTABLISHING else _obstacles(choices, device),
        asked=choices.pair(device, choices.asked[device]),
        cause=cause.name.lower(),
        former=None if former is None else choices.pair(device, former),
    )


def _contrasts(policy: Policy, choices: SlotChoices, device: int) -> list[Contrast]:
    got, ranked = int(choices.got[device]), choices.ranked(device)
    # A refused device may have fallen back on a pair that it had ruled out, which has no value.
    if not isinstance(policy, LearnedPolicy) or choices.features is None or got not in ranked:
        return []
    others = [c for c in ranked if c != got]
    rivals = dict.fromkeys(others[:1], "the runner-up")
    if (former := choices.former(device)) in others:
        rivals[former] = "its former pair"

    network = policy.networks.module(device % policy.networks.shape.owners)
    groups, names = _feature_groups(policy.networks.shape)
    contrasts, features = [], choices.features[device]
    for rival, against in rivals.items():
        parts = feature_contributions(network, features[got], features[rival], groups)
        shapley = dict(zip(names, parts.tolist(), strict=True))
        if policy.observes == "paper":
            shapley = {
                PAPER_FEATURES.get(name, name): part
                for name, part in shapley.items()
                if part or name in PAPER_FEATURES
            }
        contrasts.append(
            Contrast(against, choices.pair(device, rival), float(parts.sum()), shapley)
        )
    return contrasts


def _feature_groups(shape: NetworkShape) -> tuple[IntArray, list[str]]:
    """Return each feature's group, and the groups' names.

    The forecasts for single slots count as one feature, and so do a user's many own.
    """
    lumped = shape.extra_features if len(shape.extra_features) > _MAX_OWN_FEATURES else ()
    names = ["own features" if n in lumped else n.partition(" in slot")[0] for n in shape.features]
    groups, distinct = pd.Series(names).factorize()
    return groups, list(distinct)


def _obstacles(choices: SlotChoices, device: int) -> list[Obstacle]:
    """List the former pair if it was not allowed, and those valued above the device's own."""
    values, former = choices.values[device], choices.former(device)
    got, asked = choices.got[device], choices.asked[device]
    missed = [former] if former is not None and values[former] == -np.inf else []
    missed += [c for c in choices.ranked(device) if values[c] > values[got]]
    obstacles = []
    for candidate in (c for c in missed if c not in (UNSERVED, got, asked)):
        pair, found = choices.pair(device, candidate), choices.hindrance(device, candidate)
        if found:
            obstacles.append(Obstacle(pair, _CAPACITIES.get(found.cause), found.words))
        else:
            obstacles.append(Obstacle(pair, None, "there was room, but it did not ask"))
    return obstacles


def feature_contributions(
    network: torch.nn.Module, chosen: FloatArray, rival: FloatArray, groups: IntArray | None = None
) -> FloatArray:
    """Return exact Shapley values of turning the rival's features into the chosen pair's.

    Features with the same number in `groups` turn together, and have one value.
    """
    groups = np.arange(len(chosen)) if groups is None else groups
    # A group in which the two agree has no part, and leaving it out halves the work.
    players = np.unique(groups[chosen != rival])
    turned = np.zeros((2 ** len(players), int(groups.max()) + 1), dtype=bool)
    parts = np.zeros(turned.shape[1])
    if len(players):
        turned[:, players] = coalitions(len(players))
        mixes = torch.from_numpy(np.where(turned[:, groups], chosen, rival))
        with torch.inference_mode():
            parts[players] = shapley_values(network(mixes)[:, 0].double().numpy())
    return parts
