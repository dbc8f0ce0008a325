"""Playing a policy on given episodes, and measuring it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.common.progress import Progress
from fedslice.envs.admission import Outcome
from fedslice.envs.conditions import Conditions
from fedslice.envs.randomness import Episode
from fedslice.envs.simulator import Observation, Simulator
from fedslice.policies.evaluation.metrics import Tally
from fedslice.policies.policy import Policy

_LINKS_PER_BATCH = 32_000  # more would outgrow the processor's cache


@dataclass(frozen=True)
class Step:
    episodes: Sequence[Episode]  # one for each world
    seen: Observation
    truth: Conditions
    outcome: Outcome
    decision_s: float  # for all the worlds together
    registering: tuple[IntArray, BoolArray] | None  # as `Registrar.outstanding` gives it


@dataclass(frozen=True)
class Evaluation:
    episodes: pd.DataFrame  # a row for each episode and a column for each metric
    devices: pd.DataFrame = field(default_factory=pd.DataFrame)  # and one for each of its devices

    def means(self) -> dict[str, float]:
        """Return each metric's mean, unless no episode defines it, as for an absent service."""
        return {str(name): float(value) for name, value in self.episodes.mean().dropna().items()}

    def against(self, bounds: FloatArray) -> "Evaluation":
        """Add each episode's bound, and the share of it that the policy reached."""
        share = self.episodes["reward"] / np.where(bounds > 0, bounds, np.nan)
        return replace(self, episodes=self.episodes.assign(bound=bounds, bound_share=share))


def play(policy: Policy, simulator: Simulator, episodes: Sequence[Episode]) -> Iterator[Step]:
    """Play these episodes side by side.

    Parameters
    ----------
    policy
        One that is ready to act, as `open_policy` gives it.
    simulator
        It is reset, so it serves one call at a time.
    episodes
        One for each world, as `episodes_for` gives them.

    Yields
    ------
    Step
        For each slot: what the policy saw, the true conditions, and what each device got.

    Raises
    ------
    UserError
        If the policy's actions are not candidates' indices.
    """
    simulator.reset(episodes, policy.filter_k)
    while not simulator.finished:
        seen, truth, started = simulator.observation, simulator.truth, time.perf_counter()
        actions = policy.act(seen)
        decision_s = time.perf_counter() - started
        outcome = simulator.step(actions)
        policy.take_rewards(simulator.rewards)
        yield Step(episodes, seen, truth, outcome, decision_s, simulator.registering)


def evaluate(
    policy: Policy,
    simulator: Simulator,
    episodes: Sequence[Episode],
    *,
    recorders: Sequence[Callable[[Step], None]] = (),
    progress: Progress | None = None,
) -> Evaluation:
    """Measure each episode. Recorders see every step, one episode after another."""
    scenario = simulator.scenario
    links = scenario.devices * simulator.links
    worlds = 1 if recorders else max(_LINKS_PER_BATCH // links, 1)
    rows, devices, done = [], [], 0
    for first in range(0, len(episodes), worlds):
        batch = episodes[first : first + worlds]
        tally, decision_s = Tally(scenario, len(batch)), []
        for step in play(policy, simulator, batch):
            tally.add(step.truth, step.seen.attachment, step.outcome, policy)
            decision_s.append(step.decision_s)
            for record in recorders:
                record(step)
            done += len(batch)
            if progress:
                progress(done, len(episodes) * scenario.slots)
        # The first slot may have loaded compiled code, which is no part of a decision.
        decision_ms = np.full(len(batch), 1e3 * np.mean(decision_s[1:] or decision_s) / len(batch))
        rows.append(pd.DataFrame(tally.metrics() | {"decision_ms": decision_ms}))
        devices.append(tally.by_device(first))
    by_episode = pd.concat(rows, ignore_index=True).rename_axis("episode")
    return Evaluation(by_episode, pd.concat(devices, ignore_index=True))
