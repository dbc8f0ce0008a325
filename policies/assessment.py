"""Measuring one policy on a scenario's test episodes."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedslice.common.errors import UserError
from fedslice.common.progress import Progress
from fedslice.common.storage import refuse_overwrite
from fedslice.envs.loading import ScenarioSource, load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.federation.amf_waits import with_predicted_waits
from fedslice.policies import defaults
from fedslice.policies.catalogue import PolicySource, open_policy
from fedslice.policies.evaluation import Evaluation, evaluate
from fedslice.policies.evaluation.bound import reward_bounds
from fedslice.policies.evaluation.recorders import kpi_recorder, trace_recorder

_DEVICE_EPISODES = 4000


def prepare_scenario(
    source: ScenarioSource, overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Load a scenario, and predict its registration waits if it names a latency model.

    Parameters
    ----------
    source
        A preset's name, a YAML file, a mapping or a `Scenario`.
    overrides
        Values by dotted key, such as ``{"radio.power_dbm": 40}``.

    Returns
    -------
    Scenario
        One that is ready to simulate.

    Raises
    ------
    UserError
        If the source cannot be read, or a key or a value is wrong.
    """
    return with_predicted_waits(load_scenario(source, overrides))


def default_episodes(scenario: Scenario) -> int:
    """Choose the number of test episodes: fewer where each averages over many devices."""
    return min(max(_DEVICE_EPISODES // scenario.devices, 1), defaults.EPISODES)


@dataclass(frozen=True)
class EvaluationReport:
    evaluation: Evaluation
    tuned: dict[str, float]
    simulator: Simulator
    protocol: str

    def as_json(self) -> dict[str, object]:
        scenario, network = self.simulator.scenario, self.simulator.network
        described = {
            "bandwidth_mhz": network.bandwidth_mhz.tolist(),
            "core_mbps": network.core_mbps.tolist(),
            "core_delay_ms": network.core_delay_ms.tolist(),
            "rate_mbps": network.rate_mbps.tolist(),
            "handoff_cost": scenario.handoff_cost.model_dump(),
            "max_spectral_efficiency": scenario.radio.max_spectral_efficiency,
            "interrupted_share": self.simulator.rules.interrupted_share,
            "stations_m": self.simulator.layout.stations_m.tolist(),
        }
        counts = {"episodes": len(self.evaluation.episodes), "tuned": self.tuned}
        return {
            **self.evaluation.means(),
            **counts,
            "protocol": self.protocol,
            "network": described,
        }


def evaluate_policy(
    policy: PolicySource,
    scenario: Scenario,
    episodes: int | None = None,
    *,
    seed: int = 0,
    bound: bool = False,
    trace: str | Path | None = None,
    kpis: str | Path | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> EvaluationReport:
    """Measure a policy on test episodes, which no training or tuning ever sees.

    With the same scenario and seed, every policy meets the same ones.

    Parameters
    ----------
    policy
        Anything that `open_policy` takes.
    scenario
        As `prepare_scenario` gives it.
    episodes
        How many to play. By default 16, and fewer for large networks.
    seed
        Picks the test episodes.
    bound
        Add the reward that no policy can beat, and the share of it that this one reached.
    trace, kpis
        A Parquet file for a row on each device and slot, and a folder for a table on each slice.
    force
        Replace an earlier trace or earlier tables.
    progress
        Follows a rule's tuning, the episodes and the bound, and starts again for each.

    Returns
    -------
    EvaluationReport
        Each episode's metrics, and the settings that tuning chose.

    Raises
    ------
    UserError
        If the policy cannot be opened or does not fit the scenario, or an output exists.
    """
    trace, kpis = (Path(path) if path else None for path in (trace, kpis))
    if trace and trace.is_dir():
        raise UserError(f"`trace` {trace} is a folder; name a .parquet file")
    if trace and trace.suffix.lower() not in ("", ".parquet", ".pq"):
        raise UserError(f"`trace` is written as Parquet; name a .parquet file, not {trace.name}")
    for path in filter(None, (trace, kpis)):
        refuse_overwrite(path, force=force)
    simulator = Simulator(scenario)
    ready = open_policy(policy, simulator, progress)
    tests = episodes_for(Purpose.TEST, episodes or default_episodes(scenario), seed)
    with ExitStack() as stack:
        wanted = ((trace_recorder, trace), (kpi_recorder, kpis))
        recorders = [stack.enter_context(recorder(path)) for recorder, path in wanted if path]
        evaluation = evaluate(
            ready.policy, simulator, tests, recorders=recorders, progress=progress
        )
    if bound:
        evaluation = evaluation.against(reward_bounds(simulator, tests, progress))
    return EvaluationReport(evaluation, ready.tuned, simulator, ready.policy.protocol)
