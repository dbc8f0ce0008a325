"""Benchmarks of the simulator's step, and of the time that a policy takes to decide."""

import itertools
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fedslice.envs.loading import load_scenario
from fedslice.envs.parallel_env import AccessEnv
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.policies.assessment import evaluate_policy
from fedslice.policies.runs import Run
from fedslice.policies.training import train
from fedslice.scripts.bench.measure import Race, Work, rates_in_turn
from fedslice.scripts.bench.outside import peer_rates

# The size and the radio of mobile-env's `large`: 13 stations, 30 devices, one law of path loss.
LARGE = {"devices": 30, "sites.count": 13, "radio.model": "paper", "area_m": [1500, 1500]}

# As near as our keys come to HandoverLab's card `urban-macro-tr37885-4ghz`.
URBAN_MACRO = {
    "devices": 100,
    "slot_s": 0.01,
    "slots": 12_000,
    "area_m": [2800, 2800],
    "sites.count": 35,
    "sites.sectors": 1,
    "radio.carrier_ghz": 4,
    "radio.bandwidth_mhz": 20,
    "radio.noise_figure_db": 9,
    "mobility.block_m": 350,
    "mobility.speed_mps": [16.7, 16.7],
}
_PLACES = itertools.count()  # as seeds, so that no turn finds its fields in a cache


def stepping(repeats: int, peers: Path, worlds: int = 64) -> list[Race]:
    """Race the PettingZoo view and the batched simulator against mobile-env, on random actions."""
    theirs = peer_rates("mobile", ["mobile-env==2.1.*"], peers, repeats)
    single, batched = rates_in_turn(episodes(load_scenario("city", LARGE), worlds), repeats)
    return [
        Race("PettingZoo step", "device-steps per second", "mobile-env", single, theirs),
        Race("batched simulator", "device-steps per second", "mobile-env", batched, theirs),
    ]


def episodes(scenario: Scenario, worlds: int) -> tuple[Work, Work]:
    """Return an episode through PettingZoo, and `worlds` of them at once, in device-steps."""
    env, simulator, rng = AccessEnv(scenario), Simulator(scenario), np.random.default_rng(0)

    def one_world() -> float:
        env.reset()
        while env.agents:
            env.step(dict(zip(env.agents, rng.integers(5, size=scenario.devices), strict=True)))
        return scenario.devices * scenario.slots

    def many_worlds() -> float:
        simulator.reset(episodes_for(Purpose.TRAINING, worlds))
        while not simulator.finished:
            simulator.step(rng.integers(5, size=simulator.observation.features.shape[:2]))
        return worlds * scenario.devices * scenario.slots

    return one_world, many_worlds


def handing_over(repeats: int, peers: Path) -> list[Race]:
    """Race A3 against HandoverLab's, from a scenario to its metrics."""
    whole, running = (
        peer_rates("handover", ["handoverlab[fast]==2.8.*"], peers, repeats, counted)
        for counted in ("whole", "running")
    )
    works = [a3_evaluation(URBAN_MACRO, 1), a3_evaluation(URBAN_MACRO | {"slots": 3000}, 16)]
    single, batched = rates_in_turn(works, repeats, time.process_time)
    unit = "device-steps per CPU-second"
    return [
        Race("A3 in one world", unit, "HandoverLab", single, whole),
        Race("A3 in 16 worlds", unit, "HandoverLab", batched, whole),
        Race("A3 in one world", unit, "HandoverLab, its world built", single, running),
        Race("A3 in 16 worlds", unit, "HandoverLab, its world built", batched, running),
    ]


def a3_evaluation(settings: Mapping[str, object], worlds: int) -> Work:
    """Return an evaluation of so many episodes, in device-steps. Each is of a new place."""

    def evaluation() -> float:
        scenario = load_scenario("macro", {**settings, "sites.seed": next(_PLACES)})
        evaluate_policy("a3-set1", scenario, worlds)
        return worlds * scenario.devices * scenario.slots

    return evaluation


def deciding(
    repeats: int, devices: int = 50, slots: int = 100, rounds: int | None = None
) -> list[Race]:
    """Race fdrl's decisions against milp's, on `paper`.

    Each plays as `evaluate` has it play: fdrl 16 episodes at once, and milp two.
    """
    scenario = load_scenario("paper", {"devices": devices, "slots": slots})
    ours: list[float] = []
    theirs: list[float] = []
    with TemporaryDirectory() as run:
        train(Run(scenario=scenario), Path(run), rounds)
        for seed in range(repeats):
            for rates, policy, count in ((ours, run, 16), (theirs, "milp", 2)):
                means = evaluate_policy(policy, scenario, count, seed=seed).evaluation.means()
                rates.append(1000 / means["decision_ms"])
    return [Race("fdrl's decision", "slots per second", "milp", ours, theirs)]
