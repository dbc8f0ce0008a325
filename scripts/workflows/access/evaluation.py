"""Measuring a policy, and explaining one of its decisions. Neither starts Ray."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from fedslice.common.arguments import AnyPath, as_path, as_seed, as_whole_number
from fedslice.common.display import Displayable
from fedslice.common.progress import Progress
from fedslice.envs.loading import ScenarioSource
from fedslice.envs.randomness import Episode, Purpose
from fedslice.envs.simulator import Simulator
from fedslice.policies.assessment import EvaluationReport, evaluate_policy
from fedslice.policies.catalogue import PolicySource, open_policy
from fedslice.scripts.workflows.access.scenarios import Overrides, chosen_scenario

if TYPE_CHECKING:
    from fedslice.explain.access.decision import Decision

MAX_EPISODES = 100_000


class AccessEvaluation(Displayable, Mapping[str, Any]):
    """What `evaluate_access` returns: a mapping with the keys of `access evaluate --json`.

    Attributes
    ----------
    means
        Each metric's mean over the episodes, without the mapping's other keys.
    per_episode
        A DataFrame with a row for each episode and a column for each metric.
    per_device
        One with a row for each episode and device: its throughput, served share and reward.
    """

    def __init__(self, report: EvaluationReport) -> None:
        self.means = report.evaluation.means()
        self.per_episode = report.evaluation.episodes
        self.per_device = report.evaluation.devices
        self._figures: dict[str, Any] = report.as_json()

    def __getitem__(self, key: str) -> Any:
        if key not in self._figures:
            raise KeyError(f"{key!r} is not one of {', '.join(self._figures)}")
        return self._figures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def _display(self) -> tuple[str, pd.DataFrame]:
        text = f"Test episodes: {self['episodes']}. Figures are per slot, unless they are shares."
        text += f"\nProtocol: {self['protocol']}"
        if tuned := ", ".join(f"{name}={value}" for name, value in self["tuned"].items()):
            text += f"\nTuned on validation episodes: {tuned}"
        return text, pd.DataFrame({"mean": self.means})


def evaluate_access(
    policy: PolicySource,
    scenario: ScenarioSource,
    *,
    episodes: int | None = None,
    bound: bool = False,
    trace: AnyPath | None = None,
    kpis: AnyPath | None = None,
    seed: int = 0,
    force: bool = False,
    progress: Progress | None = None,
    overrides: Overrides = None,
    **keys: Any,
) -> AccessEvaluation:
    """Measure a policy on test episodes, which no training or tuning sees.

    Parameters
    ----------
    policy
        What `train_access` returned, a folder with a trained policy, a baseline's name, a `Policy`
        class or its import path, or a `Policy` object. A class is first tuned over its `grid`.
        A checkpoint of one of RLlib's own algorithms works too, and its pickles are then run.
    scenario, overrides, **keys
        The scenario and changes to it, as for `access_scenario`.
    episodes
        How many to play. By default 16, or fewer with many devices.
    bound
        Add `bound`, a reward that no policy can beat, and `bound_share`.
    trace
        A Parquet file to write, with a row for each device and slot.
    kpis
        A folder to write, with a table for each slice that `train_latency` reads.
    seed
        Picks the episodes. With the same scenario and seed, every policy meets the same ones.
    force
        Overwrite `trace` and `kpis`.
    progress
        Called with the work done and in all, of tuning, the episodes and the bound in turn.

    Returns
    -------
    AccessEvaluation
        A mapping from names such as "efficiency" to figures.

    Raises
    ------
    UserError
        If the policy or the scenario is invalid, or an output exists and `force` is not set.

    Examples
    --------
    >>> result = fedslice.evaluate_access("gac", "paper", devices=10, episodes=2)
    >>> result["efficiency"] == result.per_episode["efficiency"].mean()
    np.True_
    """
    report = evaluate_policy(
        policy,
        chosen_scenario(scenario, overrides, keys),
        None if episodes is None else as_whole_number("episodes", episodes, 1, MAX_EPISODES),
        seed=as_seed(seed),
        bound=bound,
        trace=None if trace is None else as_path("trace", trace),
        kpis=None if kpis is None else as_path("kpis", kpis),
        force=force,
        progress=progress,
    )
    return AccessEvaluation(report)


def explain_access(
    policy: PolicySource,
    scenario: ScenarioSource,
    *,
    device: int,
    slot: int,
    episode: int = 0,
    seed: int = 0,
    overrides: Overrides = None,
    **keys: Any,
) -> "Decision":
    """Say why a device took its pair of slice and station, and not the runner-up or its former one.

    Parameters
    ----------
    policy
        What `train_access` returned, or a folder with a trained policy.
    scenario, overrides, **keys
        The scenario and changes to it, as for `access_scenario`.
    device, slot
        Whose decision, and when. Both count from 0.
    episode, seed
        The test episode, numbered as in the trace of `evaluate_access` with this seed.

    Returns
    -------
    Decision
        Its `sentences`, each feature's Shapley value, and what ruled out the better pairs.

    Raises
    ------
    UserError
        If the policy was not trained, or the scenario has no such device or slot.
    """
    from fedslice.explain.access.decision import explain_slot  # importing torch takes seconds

    simulator = Simulator(chosen_scenario(scenario, overrides, keys))
    return explain_slot(
        open_policy(policy, simulator).policy,
        simulator,
        Episode(Purpose.TEST, as_seed(seed), as_whole_number("episode", episode, 0)),
        as_whole_number("device", device, 0),
        as_whole_number("slot", slot, 0),
    )
